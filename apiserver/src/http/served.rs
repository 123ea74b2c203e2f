//! What lists and watches of a custom kind must do before they show an object: give it today's defaults and the
//! version that was asked for, and only then hold it against a field selector.

use std::sync::Arc;

use kicksled_model::Object;
use kicksled_store::{Entry, Snapshot};

use crate::registry::{Event, Page, Selection};
use crate::{Api, ApiError};

pub(super) async fn page(api: &Api, selection: &Selection, mut page: Page) -> Result<Page, ApiError> {
    if selection.kind.as_custom().is_some() {
        api.serve(&selection.kind, &mut page.items).await?;
        page.items.retain(|entry| selection.has_fields(entry));
    }
    Ok(page)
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
        match (before.map(|before| selection.has_fields(&before).then_some(before)), event) {
            (Some(Some(before)), Event::Modified(after)) if !is_selected => {
                Some(Event::Deleted(before, after.revision))
            }
            (Some(None), Event::Modified(after)) => is_selected.then_some(Event::Added(after)),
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
