//! Plausible mistakes beyond the five incidents, so that each guarantee has at least one that breaks it.

use std::io;
use std::sync::Arc;

use kicksled_apiserver::ApiError;
use kicksled_apiserver::registry::{Action, Event, Page, Paging, ReadAt, Selection, Watch, Write};
use kicksled_controllers::{Controller, Plan};
use kicksled_model::Object;
use kicksled_model::api::Endpoints;
use kicksled_model::patch::Patch;
use kicksled_store::disk::{Batch, Contents, Disk};
use kicksled_store::{Commit, Guard, Key, OutOfRange, Revision, Snapshot, Transaction};
use serde_json::json;

use super::Spoilt;

/// A restart counts on from the newest record that has a value, forgetting the deletions after it.
pub(super) fn head_from_records(Contents { mut records, compacted, .. }: Contents) -> Contents {
    while records.pop_if(|record| record.value.is_none()).is_some() {}
    let head = records.last().map_or(compacted, |record| record.revision.max(compacted));
    Contents { records, head, compacted }
}

/// Small batches are answered without being written.
pub(super) struct NoSync(pub Box<dyn Disk>);

impl Disk for NoSync {
    fn write(&mut self, batch: &Batch<'_>) -> io::Result<()> {
        if batch.append.len() > 1 { self.0.write(batch) } else { Ok(()) }
    }
}

/// A watch passes over deletions, as one would that went on from a compacted log.
pub(super) fn skip_deletes(watch: &mut Watch, snapshot: &Snapshot<Object>) -> Result<Option<Event>, OutOfRange> {
    match watch.next(snapshot) {
        Ok(Some(Event::Deleted(..))) => watch.next(snapshot),
        other => other,
    }
}

/// Each page of a list is read from the newest state.
pub(super) fn page_from_the_newest(of: &Selection, newest: &Snapshot<Object>, at: &Paging) -> Result<Page, ApiError> {
    let mut page = of.page(newest, ReadAt::AtLeast(Revision(0)), at)?;
    page.items = page.items.iter().filter_map(|entry| newest.get(&entry.key)).cloned().collect();
    Ok(page)
}

/// The writer is not told a Service's unique keys.
pub(super) fn drop_unique_keys(write: &mut Commit<Object>) {
    write.value.iter_mut().for_each(|value| value.unique_keys.clear());
}

/// A controller notes on each Endpoints when it last looked, which makes it look again.
pub(super) fn heartbeat(cluster: &Snapshot<Object>, key: &Key, plan: Plan) -> Plan {
    let settled = cluster.get(&key.in_collection(Endpoints::COLLECTION)).filter(|_| plan.writes.is_empty());
    let note = Patch::Merge(json!({"metadata": {"annotations": {"seen": cluster.revision().to_string()}}}));
    settled.map_or(plan, |it| Plan::of([Write::new(it.key.clone(), Action::Patch(note))]))
}

/// A controller's writes land even if their Service has changed since the plan.
pub(super) fn drop_service_guards(write: &mut Commit<Object>) {
    let is_service = |key: &Key| key.collection() == "services";
    if !is_service(&write.key) {
        write.guards.retain(|guard| !matches!(guard, Guard::Absent(key) | Guard::Unchanged(key, _) if is_service(key)));
    }
}

/// Compaction drops every record that has been replaced, though the history still needs it as a previous value.
pub(super) fn lose_predecessors(Contents { records, head, compacted }: Contents) -> Contents {
    let (mut old, recent): (Vec<_>, Vec<_>) = records.into_iter().partition(|record| record.revision <= compacted);
    old.retain(|old| recent.iter().all(|record| record.key != old.key));
    Contents { records: [old, recent].concat(), head, compacted }
}

/// A controller writes its output without comparing first. The registry hides that, at a cost.
pub(super) fn rewrite(cluster: &Snapshot<Object>, key: &Key, plan: Plan) -> Plan {
    let is_settled = plan.writes.is_empty() && cluster.get(key).is_some();
    let settled = cluster.get(&key.in_collection(Endpoints::COLLECTION)).filter(|_| is_settled);
    settled.map_or(plan, |it| Plan::of([Write::new(it.key.clone(), Action::Replace(it.value.view()))]))
}

/// Each write of a transaction is committed by itself.
pub(super) fn split(transaction: Transaction<Object>) -> Vec<Transaction<Object>> {
    transaction.writes.into_iter().map(Transaction::from).collect()
}

/// A power cut loses the last write of a transaction.
pub(super) fn tear_transaction(mut contents: Contents) -> Contents {
    let lost = contents.records.pop_if(|last| &*last.origin.writer == "orders");
    Contents { head: lost.map_or(contents.head, |lost| Revision(lost.revision.0 - 1)), ..contents }
}

/// A limit is checked only against the snapshot that the plan was made from.
pub(super) fn drop_limits(write: &mut Commit<Object>) {
    write.guards.retain(|guard| !matches!(guard, Guard::AtMost(..)));
}

/// A quota's usage is raised from what the request saw, though other requests have raised it since.
pub(super) fn drop_rebase(write: &mut Commit<Object>) {
    write.rebase = None;
}

/// A deleted ServiceCIDR loses its finalizer at once, whatever Services it has.
pub(super) fn release_ranges(real: Arc<dyn Controller>) -> Arc<dyn Controller> {
    let spoil = |cluster: &Snapshot<Object>, key: &Key, plan: Plan| {
        let release = Action::Patch(Patch::Merge(json!({"metadata": {"finalizers": null}})));
        let deleted = cluster.get(key).filter(|range| range.value.is_deleting());
        deleted.map_or(plan, |_| Plan::of([Write::new(key.clone(), release)]))
    };
    if real.name() == "service-cidr" { Arc::new(Spoilt { real, spoil }) } else { real }
}

pub(super) fn each_write(mut all: Transaction<Object>, spoil: fn(&mut Commit<Object>)) -> Vec<Transaction<Object>> {
    all.writes.iter_mut().for_each(spoil);
    vec![all]
}
