//! What reads, lists and watches of a custom kind must do before they show an object: give it today's defaults and the
//! version that was asked for, and only then match it against a field selector.

use std::sync::Arc;

use kicksled_model::Object;
use kicksled_store::{Entry, Snapshot};

use crate::api::WebhookRetries;
use crate::registry::{Event, Selection};
use crate::{Api, ApiError, Kind};

impl Api {
    /// Puts what a client of this kind should see in the place of each entry whose stored bytes are not that.
    pub(crate) async fn serve<'a>(
        &self,
        kind: &Kind,
        entries: impl IntoIterator<Item = &'a mut Arc<Entry<Object>>>,
    ) -> Result<(), ApiError> {
        let Some(custom) = kind.as_custom() else { return Ok(()) };
        let mut others = Vec::from_iter(entries.into_iter().filter(|entry| !custom.serves_as_stored(entry)));
        for some in others.chunks_mut(500) {
            let objects = Vec::from_iter(some.iter().map(|entry| &entry.value));
            let trees = WebhookRetries::on(self).until_answered(|replies| custom.read(&objects, replies)).await?;
            for (entry, tree) in some.iter_mut().zip(trees) {
                let object = Object::in_version(tree, &kind.api_version).map_err(ApiError::internal)?;
                **entry = Arc::new(entry.with_value(object));
            }
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

/// `snapshot` is the one that the events were read from.
pub(super) async fn events(
    api: &Api,
    selection: &Selection,
    snapshot: &Snapshot<Object>,
    events: Vec<Event>,
) -> Result<Vec<Event>, ApiError> {
    if selection.kind.as_custom().is_none() {
        return Ok(events);
    }
    let before = |event: &Event| match event {
        Event::Modified(after) if selection.reads_fields() => snapshot.change(after.revision)?.before.clone(),
        _ => None,
    };
    let mut pairs = Vec::from_iter(events.into_iter().map(|event| (before(&event), event)));
    let entries =
        Vec::from_iter(pairs.iter_mut().flat_map(|(before, event)| before.as_mut().into_iter().chain(entry_of(event))));
    api.serve(&selection.kind, entries).await?;

    let selected = pairs.into_iter().filter_map(|(before, mut event)| {
        let is_selected = entry_of(&mut event).is_none_or(|entry| selection.has_fields(entry));
        match (before, event) {
            // A change may bring an object into the selection, or take it out.
            (Some(before), Event::Modified(after)) => {
                let (revision, before) = (after.revision, selection.has_fields(&before).then_some(before));
                Event::between(before, is_selected.then_some(after), revision)
            }
            (_, event) => is_selected.then_some(event),
        }
    });
    Ok(selected.collect())
}

pub(super) fn entry_of(event: &mut Event) -> Option<&mut Arc<Entry<Object>>> {
    match event {
        Event::Added(entry) | Event::Modified(entry) | Event::Deleted(entry, _) => Some(entry),
        Event::InitialEventsEnd(_) => None,
    }
}
