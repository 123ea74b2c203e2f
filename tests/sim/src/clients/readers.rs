//! The simulated clients that read: each has a watch and a paged list under way, and has all that it sees checked.

use std::sync::Arc;

use fastrand::Rng;
use kicksled_apiserver::Catalog;
use kicksled_apiserver::registry::{Event, Paging, Selection, Start, Watch};
use kicksled_model::Object;
use kicksled_store::{Entry, Key, Revision, Snapshot};

use super::{ENDPOINTS, PODS, SERVICES, SLICES, pick};
use crate::checkers::reference_log::ReferenceLog;
use crate::checkers::{Checked, complete, consistent, ordered};
use crate::{Summary, System};

#[derive(Clone, Copy, Debug)]
pub struct Query {
    pub(crate) collection: &'static str,
    /// Empty for all.
    namespace: &'static str,
    /// The value that the label `app` must have.
    app: Option<&'static str>,
}

impl Query {
    pub(crate) fn random(random: &mut Rng) -> Self {
        Self {
            collection: pick(random, &[SERVICES, PODS, ENDPOINTS, SLICES]),
            namespace: pick(random, &["", "default"]),
            app: pick(random, &[None, Some("a")]),
        }
    }

    /// The checkers' own reading of the query: whether it takes what a revision wrote at a key.
    pub(crate) fn wants(&self, log: &ReferenceLog, key: &Key, version: Revision) -> bool {
        key.collection() == self.collection
            && (self.namespace.is_empty() || self.namespace == key.scope())
            && !log.tree(version).is_null()
            && self.app.is_none_or(|app| log.tree(version)["metadata"]["labels"]["app"] == app)
    }

    fn selection(&self, catalog: &Catalog) -> Selection {
        let kind = catalog.by_collection(self.collection).expect("the simulation's kinds are built in");
        let labels = self.app.map(|app| format!("app={app}")).unwrap_or_default();
        Selection::new(kind.clone(), self.namespace, &labels, "").expect("the simulation's selectors are valid")
    }
}

/// What a reader works with.
pub(crate) struct Context<'a> {
    pub system: &'a System,
    pub catalog: &'a Catalog,
    pub snapshot: &'a Snapshot<Object>,
    pub log: &'a ReferenceLog,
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
    resume_at: Revision,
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
    pub(crate) fn watch(&mut self, cx: &mut Context<'_>, query: Query, from: Option<Revision>) -> Checked {
        let start = from.map_or(Start::Existing { at_least: Revision(0), marked: true }, Start::After);
        let from = from.unwrap_or(cx.snapshot.revision());
        self.watching = None;
        match Watch::open(cx.snapshot, query.selection(cx.catalog), start) {
            Ok(watch) => {
                let initial = matches!(start, Start::Existing { .. }).then(Vec::new);
                self.watching = Some(Watching { query, watch, initial, resume_at: from, seen: from });
                Ok(())
            }
            Err(_) => expired(cx, from),
        }
    }

    pub(crate) fn resume(&mut self, cx: &mut Context<'_>) -> Checked {
        let Some(Watching { query, initial, resume_at, seen, .. }) = self.watching.take() else { return Ok(()) };
        self.watch(cx, query, initial.is_none().then_some(resume_at))?;
        if let Some(watching) = self.watching.as_mut().filter(|_| initial.is_none()) {
            watching.seen = seen;
        }
        Ok(())
    }

    pub(crate) fn read(&mut self, cx: &mut Context<'_>, most: usize) -> Checked {
        let Some(Watching { query, watch, initial, resume_at, seen }) = &mut self.watching else { return Ok(()) };
        for _ in 0..most {
            match ((cx.system.next_event)(watch, cx.snapshot), &mut *initial) {
                (Ok(Some(Event::Added(entry))), Some(entries)) => entries.push(entry),
                (Ok(Some(Event::InitialEventsEnd(revision))), Some(entries)) => {
                    consistent::list(cx.log, query, revision, entries)?;
                    *initial = None;
                }
                (Ok(Some(event)), _) => {
                    *seen = complete::event(cx.log, query, *seen, &event)?;
                    let revision = (cx.system.revision_of)(&event);
                    ordered::event(*seen, revision)?;
                    *resume_at = revision;
                }
                // As after a bookmark.
                (Ok(None), _) => {
                    complete::caught_up(cx.log, query, *seen, watch.position())?;
                    (*seen, *resume_at) = (watch.position(), watch.position());
                    break;
                }
                (Err(_), _) => {
                    let checked = complete::overtaken(cx.log, query, *seen, cx.snapshot.compacted());
                    cx.summary.expired_reads += 1;
                    self.watching = None;
                    return checked;
                }
            }
        }
        Ok(())
    }

    pub(crate) fn list(&mut self, cx: &mut Context<'_>, query: Query, limit: usize) -> Checked {
        let paging = Paging { limit: Some(limit), resume: None };
        self.listing = Some(Listing { query, paging, revision: None, items: Vec::new() });
        self.next_page(cx)
    }

    pub(crate) fn next_page(&mut self, cx: &mut Context<'_>) -> Checked {
        let Some(mut listing) = self.listing.take() else { return Ok(()) };
        let Ok(page) = (cx.system.page)(&listing.query.selection(cx.catalog), cx.snapshot, &listing.paging) else {
            return expired(cx, listing.revision.unwrap_or(cx.snapshot.revision()));
        };
        let revision = *listing.revision.get_or_insert(page.revision);
        listing.items.extend(page.items);
        if page.resume.is_none() {
            return consistent::list(cx.log, &listing.query, revision, &listing.items);
        }
        listing.paging.resume = page.resume;
        self.listing = Some(listing);
        Ok(())
    }
}

fn expired(cx: &mut Context<'_>, asked: Revision) -> Checked {
    cx.summary.expired_reads += 1;
    complete::expiry(cx.snapshot, asked)
}
