//! The simulated clients that read: each has a watch and a paged list under way, and has all that it sees checked.

use std::sync::Arc;

use fastrand::Rng;
use kicksled_apiserver::Catalog;
use kicksled_apiserver::registry::{Event, Paging, Selection, Start, Watch};
use kicksled_model::Object;
use kicksled_store::{Entry, Key, Revision, Snapshot};

use super::{Kind, pick};
use crate::checkers::reference_log::ReferenceLog;
use crate::checkers::{Checked, complete, consistent, ordered};
use crate::{Parts, Summary};

#[derive(Clone, Copy, Debug)]
pub struct Query {
    kind: Kind,
    /// Empty for all.
    namespace: &'static str,
    /// The value that the label `app` must have.
    app: Option<&'static str>,
}

impl Query {
    pub(crate) fn random(random: &mut Rng) -> Self {
        Self {
            kind: pick(random, &[Kind::Service, Kind::Pod, Kind::Endpoints, Kind::EndpointSlice]),
            namespace: pick(random, &["", "default"]),
            app: pick(random, &[None, Some("a")]),
        }
    }

    pub(crate) fn collection(&self) -> &'static str {
        self.kind.collection()
    }

    /// The checkers' own reading of the query: whether it takes what a revision wrote at a key.
    pub(crate) fn wants(&self, reference_log: &ReferenceLog, key: &Key, version: Revision) -> bool {
        key.collection() == self.kind.collection()
            && (self.namespace.is_empty() || self.namespace == key.scope())
            && !reference_log.tree(version).is_null()
            && self.app.is_none_or(|app| reference_log.tree(version)["metadata"]["labels"]["app"] == app)
    }

    fn selection(&self, catalog: &Catalog) -> Selection {
        let kind = catalog.by_collection(self.kind.collection()).expect("the simulation's kinds are built in");
        let labels = self.app.map(|app| format!("app={app}")).unwrap_or_default();
        Selection::new(kind.clone(), self.namespace, &labels, "").expect("the simulation's selectors are valid")
    }
}

/// What a reader works with.
pub(crate) struct Context<'a> {
    pub parts: &'a Parts,
    pub catalog: &'a Catalog,
    pub snapshot: &'a Snapshot<Object>,
    pub reference_log: &'a ReferenceLog,
    pub summary: &'a mut Summary,
}

#[derive(Default)]
pub(crate) struct Reader {
    watching: Option<Watching>,
    listing: Option<Listing>,
}

struct Watching {
    query: Query,
    watch: Watch,
    /// The existing objects, until the end of them has been marked.
    initial: Option<Vec<Arc<Entry<Object>>>>,
    /// Where the client would resume.
    told: Revision,
    /// How far the events have really come.
    seen: Revision,
}

struct Listing {
    query: Query,
    paging: Paging,
    /// That of the first page.
    revision: Option<Revision>,
    items: Vec<Arc<Entry<Object>>>,
}

impl Reader {
    /// From a revision, or with what exists.
    pub(crate) fn watch(&mut self, context: &mut Context<'_>, query: Query, from: Option<Revision>) -> Checked {
        let start = from.map_or(Start::Existing { at_least: Revision(0), marked: true }, Start::After);
        let from = from.unwrap_or(context.snapshot.revision());
        self.watching = None;
        match Watch::open(context.snapshot, query.selection(context.catalog), start) {
            Ok(watch) => {
                let initial = matches!(start, Start::Existing { .. }).then(Vec::new);
                self.watching = Some(Watching { query, watch, initial, told: from, seen: from });
                Ok(())
            }
            Err(_) => expired(context, from),
        }
    }

    pub(crate) fn resume(&mut self, context: &mut Context<'_>) -> Checked {
        let Some(Watching { query, initial, told, seen, .. }) = self.watching.take() else { return Ok(()) };
        self.watch(context, query, initial.is_none().then_some(told))?;
        if let Some(watching) = self.watching.as_mut().filter(|_| initial.is_none()) {
            watching.seen = seen;
        }
        Ok(())
    }

    pub(crate) fn read(&mut self, context: &mut Context<'_>, most: usize) -> Checked {
        let Some(Watching { query, watch, initial, told, seen }) = &mut self.watching else { return Ok(()) };
        for _ in 0..most {
            match ((context.parts.next_event)(watch, context.snapshot), &mut *initial) {
                (Ok(Some(Event::Added(entry))), Some(entries)) => entries.push(entry),
                (Ok(Some(Event::InitialEventsEnd(revision))), Some(entries)) => {
                    consistent::list(context.reference_log, query, revision, entries)?;
                    *initial = None;
                }
                (Ok(Some(event)), _) => {
                    *seen = complete::event(context.reference_log, query, *seen, &event)?;
                    let revision = (context.parts.revision_of)(&event);
                    ordered::event(*seen, revision)?;
                    *told = revision;
                }
                // As after a bookmark.
                (Ok(None), _) => {
                    (*seen, *told) =
                        (complete::caught_up(context.reference_log, query, *seen, watch.position())?, watch.position());
                    break;
                }
                (Err(_), _) => {
                    let checked =
                        complete::overtaken(context.reference_log, query, *seen, context.snapshot.compacted());
                    context.summary.expired_reads += 1;
                    self.watching = None;
                    return checked;
                }
            }
        }
        Ok(())
    }

    pub(crate) fn list(&mut self, context: &mut Context<'_>, query: Query, limit: usize) -> Checked {
        let paging = Paging { limit: Some(limit), resume: None };
        self.listing = Some(Listing { query, paging, revision: None, items: Vec::new() });
        self.next_page(context)
    }

    pub(crate) fn next_page(&mut self, context: &mut Context<'_>) -> Checked {
        let Some(mut listing) = self.listing.take() else { return Ok(()) };
        let Ok(page) =
            (context.parts.page)(&listing.query.selection(context.catalog), context.snapshot, &listing.paging)
        else {
            return expired(context, listing.revision.unwrap_or(context.snapshot.revision()));
        };
        let revision = *listing.revision.get_or_insert(page.revision);
        listing.items.extend(page.items);
        if page.resume.is_none() {
            return consistent::list(context.reference_log, &listing.query, revision, &listing.items);
        }
        listing.paging.resume = page.resume;
        self.listing = Some(listing);
        Ok(())
    }
}

fn expired(context: &mut Context<'_>, asked: Revision) -> Checked {
    context.summary.expired_reads += 1;
    complete::expiry(context.snapshot, asked)
}
