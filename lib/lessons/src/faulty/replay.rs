//! A watch whose delete events carry the object's last revision, not the deletion's. A client that resumes from there
//! is sent old history as if it were news.

use kicksled_apiserver::registry::Event;
use kicksled_store::Revision;

use super::Components;

pub const REPLAY: Components = Components { revision_of, ..Components::REAL };

fn revision_of(event: &Event) -> Revision {
    match event {
        // The bug.
        Event::Deleted(last_version, _) => last_version.revision,
        other => other.revision(),
    }
}
