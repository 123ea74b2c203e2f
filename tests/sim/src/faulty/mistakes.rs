//! Plausible mistakes beyond the five incidents, so that each guarantee has at least one that breaks it.

use std::io;

use kicksled_apiserver::registry::{Action, Event, ReadAt, Write};
use kicksled_controllers::Plan;
use kicksled_model::Object;
use kicksled_model::api::Endpoints;
use kicksled_model::patch::Patch;
use kicksled_store::disk::{Batch, Contents, Disk};
use kicksled_store::{Commit, Guard, Revision, Transaction};
use serde_json::json;

use super::{Fault, spoil_endpoints};
use crate::{Guarantee, Parts};

/// A restart counts on from the newest record that has a value, forgetting the deletions after it.
pub(super) const HEAD_FROM_RECORDS: Fault = Fault {
    name: "head-from-records",
    caught_by: Guarantee::Ordered,
    parts: Parts {
        recover: |Contents { mut records, compacted, .. }| {
            while records.pop_if(|record| record.value.is_none()).is_some() {}
            let head = records.last().map_or(compacted, |record| record.revision.max(compacted));
            Contents { records, head, compacted }
        },
        ..Parts::REAL
    },
};

/// Small batches are answered without being written.
pub(super) const NO_SYNC: Fault = Fault {
    name: "no-sync",
    caught_by: Guarantee::Durable,
    parts: Parts { disk: |real| Box::new(Lazy(real)), ..Parts::REAL },
};

struct Lazy(Box<dyn Disk>);

impl Disk for Lazy {
    fn write(&mut self, batch: &Batch<'_>) -> io::Result<()> {
        if batch.append.len() > 1 { self.0.write(batch) } else { Ok(()) }
    }
}

/// A watch passes over deletions, as one would that went on from a compacted log.
pub(super) const SKIPPED_DELETES: Fault = Fault {
    name: "skipped-deletes",
    caught_by: Guarantee::Complete,
    parts: Parts {
        next_event: |watch, snapshot| match watch.next(snapshot) {
            Ok(Some(Event::Deleted(..))) => watch.next(snapshot),
            other => other,
        },
        ..Parts::REAL
    },
};

/// Each page of a list is read from the newest state.
pub(super) const PAGES_FROM_THE_NEWEST: Fault = Fault {
    name: "pages-from-the-newest",
    caught_by: Guarantee::Consistent,
    parts: Parts {
        page: |selection, snapshot, paging| {
            let mut page = selection.page(snapshot, ReadAt::AtLeast(Revision(0)), paging)?;
            page.items = page.items.iter().filter_map(|entry| snapshot.get(&entry.key)).cloned().collect();
            Ok(page)
        },
        ..Parts::REAL
    },
};

/// The writer is not told a Service's unique keys.
pub(super) const UNCHECKED_UNIQUE_KEYS: Fault = Fault {
    name: "unchecked-claims",
    caught_by: Guarantee::Unique,
    parts: Parts {
        transaction: |it| each_write(it, |write| write.value.iter_mut().for_each(|value| value.unique_keys.clear())),
        ..Parts::REAL
    },
};

/// A controller notes on each Endpoints when it last looked, which makes it look again.
pub(super) const HEARTBEAT: Fault = Fault {
    name: "heartbeat",
    caught_by: Guarantee::Quiet,
    parts: Parts {
        controller: |real| {
            spoil_endpoints(real, |cluster, key, plan| match cluster.get(&key.in_collection(Endpoints::COLLECTION)) {
                Some(endpoints) if plan.writes.is_empty() => {
                    let note = json!({"metadata": {"annotations": {"seen": cluster.revision().to_string()}}});
                    Plan::of([Write::new(endpoints.key.clone(), Action::Patch(Patch::Merge(note)))])
                }
                _ => plan,
            })
        },
        ..Parts::REAL
    },
};

/// A controller's writes land even if their Service has changed since the plan.
pub(super) const UNGUARDED: Fault = Fault {
    name: "unguarded",
    caught_by: Guarantee::Consistent,
    parts: Parts {
        transaction: |it| {
            each_write(it, |write| {
                if write.key.collection() != "services" {
                    write.guards.retain(|guard| {
                    !matches!(guard, Guard::Absent(key) | Guard::Unchanged(key, _) if key.collection() == "services")
                });
                }
            })
        },
        ..Parts::REAL
    },
};

/// Compaction drops every record that has been replaced, though the history still needs it as a previous value.
pub(super) const LOST_PREDECESSORS: Fault = Fault {
    name: "lost-predecessors",
    caught_by: Guarantee::Durable,
    parts: Parts {
        recover: |mut contents| {
            let (old, recent): (Vec<_>, Vec<_>) =
                contents.records.into_iter().partition(|record| record.revision <= contents.compacted);
            contents.records =
                old.into_iter().filter(|old| recent.iter().all(|record| record.key != old.key)).collect();
            contents.records.extend(recent);
            contents
        },
        ..Parts::REAL
    },
};

/// A controller writes its output without comparing first. The registry hides that, at a cost.
pub(super) const REWRITES: Fault = Fault {
    name: "rewrites",
    caught_by: Guarantee::Quiet,
    parts: Parts {
        controller: |real| {
            spoil_endpoints(real, |cluster, key, plan| match cluster.get(&key.in_collection(Endpoints::COLLECTION)) {
                Some(found) if plan.writes.is_empty() && cluster.get(key).is_some() => {
                    let write = Write::new(found.key.clone(), Action::Replace(found.value.view()));
                    Plan::of([write])
                }
                _ => plan,
            })
        },
        ..Parts::REAL
    },
};

/// Each write of a transaction is committed by itself.
pub(super) const SPLIT_TRANSACTIONS: Fault = Fault {
    name: "split-transactions",
    caught_by: Guarantee::Atomic,
    parts: Parts { transaction: |it| it.writes.into_iter().map(Transaction::from).collect(), ..Parts::REAL },
};

/// A power cut loses the last write of a transaction.
pub(super) const TORN_TRANSACTION: Fault = Fault {
    name: "torn-transaction",
    caught_by: Guarantee::Atomic,
    parts: Parts {
        recover: |mut contents| {
            let lost = contents.records.pop_if(|last| &*last.origin.writer == "orders");
            Contents { head: lost.map_or(contents.head, |lost| Revision(lost.revision.0 - 1)), ..contents }
        },
        ..Parts::REAL
    },
};

/// A limit is checked only against the snapshot that the plan was made from.
pub(super) const UNBOUNDED_SUMS: Fault = Fault {
    name: "unbounded-sums",
    caught_by: Guarantee::Bounded,
    parts: Parts {
        transaction: |it| each_write(it, |write| write.guards.retain(|guard| !matches!(guard, Guard::AtMost(..)))),
        ..Parts::REAL
    },
};

fn each_write(mut transaction: Transaction<Object>, spoil: fn(&mut Commit<Object>)) -> Vec<Transaction<Object>> {
    transaction.writes.iter_mut().for_each(spoil);
    vec![transaction]
}
