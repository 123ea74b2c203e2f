//! Tells a mutating webhook's harmless changes from those that would make a controller write without end.
//!
//! What the webhooks have made of a write is compared with what the registry makes of it without them. A write is of no
//! use, and is not made, if
//!
//! - it creates an object that the controller would not recognize, and so would create again; or
//! - it updates one, and none of the changes that it asks for is left.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use jiff::Timestamp;
use kicksled_apiserver::Api;
use kicksled_apiserver::registry::{Action, Request, Subresource};
use kicksled_model::Object;
use kicksled_model::json::text;
use kicksled_model::well_known::MUTATING_WEBHOOKS;
use kicksled_store::{Key, Prefix, Transaction};
use serde_json::Value;

use crate::{Controller, Entry, Snapshot};

/// A message names no more fields than this, and no more webhook configurations.
const MAX_NAMED: usize = 3;

/// The server sets these with any change.
const SERVER_FIELDS: [&str; 2] = [".metadata.managedFields", ".metadata.generation"];

pub(super) fn is_possible(cluster: &Snapshot) -> bool {
    cluster.count(MUTATING_WEBHOOKS) > 0
}

/// A message that says what a webhook does, and where to look for it.
pub(super) fn explain(cluster: &Snapshot, what: &str) -> String {
    let configurations = cluster.under(&Prefix::collection(MUTATING_WEBHOOKS)).take(MAX_NAMED);
    let names = Vec::from_iter(configurations.map(|it| it.key.name())).join(", ");
    let more = if cluster.count(MUTATING_WEBHOOKS) > MAX_NAMED { ", ..." } else { "" };
    format!("a mutating webhook {what}; check the MutatingWebhookConfigurations ({names}{more})")
}

/// What to commit for one request of the plan for `key`, or why the transaction that was `admitted` is of no use.
pub(super) fn check(
    controller: &dyn Controller,
    api: &Api,
    key: &Key,
    request: &Request,
    admitted: Option<Transaction<Object>>,
) -> Result<Option<Transaction<Object>>, String> {
    let (cluster, write) = (api.store.snapshot(), &request.write);
    if !is_possible(&cluster) || matches!(write.action, Action::Delete(_)) {
        return Ok(admitted);
    }
    let mut unreviewed = request.clone();
    unreviewed.write = unreviewed.write.without_webhooks();
    // If this is refused, another write came first, or only the webhooks make the object valid.
    let prepared = api.registry.prepare(&cluster, &unreviewed, Timestamp::now(), &mut Rng::new());
    let Some(asked) = prepared.ok().and_then(|prepared| prepared.transaction) else { return Ok(admitted) };

    if let (Action::Create(body), Subresource::None) = (&write.action, write.subresource) {
        let entries = rehearse(&cluster, asked).zip(admitted.clone().and_then(|it| rehearse(&cluster, it)));
        let Some((asked, made)) = entries else { return Ok(admitted) };
        let watches = controller.watches();
        let maps_to_key = |entry| watches.keys_for(&cluster, entry).contains(key);
        let harm = if !text(&body["metadata"]["name"]).is_empty() && made.key != asked.key {
            Some("the name".to_owned())
        } else if maps_to_key(&asked) && !maps_to_key(&made) {
            Some("the labels or references".to_owned())
        } else {
            controller.harmful_mutation(&cluster, key, &asked, &made)
        };
        let Some(harm) = harm else { return Ok(admitted) };
        let collection = write.key.collection();
        return Err(explain(&cluster, &format!("changes {harm} of new {collection}, so each would be created again")));
    }

    let tree = |it: &Transaction<Object>| it.writes[0].value.as_ref().map_or(Value::Null, |it| it.value.view());
    let current: Value = cluster.get(&write.key).map(|entry| entry.value.view()).unwrap_or_default();
    let mut changes = Changes::default();
    changes.compare("", &current, &tree(&asked), admitted.as_ref().map(tree).as_ref().unwrap_or(&current));
    match &changes.undone[..] {
        _ if changes.is_any_kept => Ok(admitted),
        [] if changes.is_addition_kept => Ok(None),
        [] => Ok(admitted),
        undone => {
            let fields = undone[..undone.len().min(MAX_NAMED)].join(", ");
            Err(explain(&cluster, &format!("undoes the change to {fields} of {}", write.key)))
        }
    }
}

/// The object that the request's own write would store.
fn rehearse(cluster: &Snapshot, transaction: Transaction<Object>) -> Option<Arc<Entry>> {
    cluster.clone().rehearse(transaction).ok()?.first()?.after.clone()
}

/// What has become of the changes that an update asks for.
#[derive(Default)]
struct Changes {
    /// The times in a status do not count, since a controller may write a new one with each try.
    is_any_kept: bool,
    /// Whether a label or an annotation stays that was to go. A webhook that adds one does no harm.
    is_addition_kept: bool,
    /// The paths of the other fields that do not get the value that was asked for.
    undone: Vec<String>,
}

impl Changes {
    fn compare(&mut self, path: &str, current: &Value, asked: &Value, admitted: &Value) {
        if current == asked || SERVER_FIELDS.contains(&path) {
            return;
        }
        let names =
            BTreeSet::from_iter([current, asked].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys()));
        let length = [current, asked].into_iter().filter_map(Value::as_array).map(Vec::len).max().unwrap_or(0);
        for name in &names {
            self.compare(&format!("{path}.{name}"), &current[name], &asked[name], &admitted[name]);
        }
        for index in 0..length {
            self.compare(&format!("{path}[{index}]"), &current[index], &asked[index], &admitted[index]);
        }
        if !names.is_empty() || length > 0 {
            return;
        }
        if admitted == asked {
            let is_time = path.starts_with(".status.") && text(asked).parse::<Timestamp>().is_ok();
            self.is_any_kept |= !is_time;
        } else if asked.is_null()
            && [".metadata.labels.", ".metadata.annotations."].iter().any(|it| path.starts_with(it))
        {
            self.is_addition_kept = true;
        } else {
            self.undone.push(path.trim_start_matches('.').to_owned());
        }
    }
}
