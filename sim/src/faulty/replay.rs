//! A watch whose delete events carry the object's last revision, not the deletion's. A client that resumes from there
//! is sent old history as if it were news.

use kicksled_apiserver::registry::Event;
use kicksled_store::Revision;

use super::Fault;
use crate::{Guarantee, Parts};

pub const FAULT: Fault =
    Fault { name: "replay", caught_by: Guarantee::Ordered, parts: Parts { revision_of, ..Parts::REAL } };

fn revision_of(event: &Event) -> Revision {
    match event {
        // The bug.
        Event::Deleted(last_version, _) => last_version.revision,
        other => other.revision(),
    }
}
