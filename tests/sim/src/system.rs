//! The system under test. Each field is a place where a bug can be put in.

use std::sync::Arc;

use kicksled_apiserver::ApiError;
use kicksled_apiserver::registry::{Event, Page, Paging, ReadAt, Selection, Watch};
use kicksled_controllers::Controller;
use kicksled_lessons::faulty::{Components, Proxy};
use kicksled_model::Object;
use kicksled_proxy::NodeAddress;
use kicksled_store::disk::{Contents, Disk};
use kicksled_store::{OutOfRange, Revision, Snapshot, Transaction};

/// What a history runs: [`System::REAL`], or that of a [`Fault`](crate::faulty::Fault).
#[derive(Clone, Copy)]
pub struct System {
    /// Wraps each controller.
    pub(crate) controller: fn(Arc<dyn Controller>) -> Arc<dyn Controller>,
    pub(crate) proxy: fn(Vec<NodeAddress>) -> Box<dyn Proxy>,
    pub(crate) next_event: fn(&mut Watch, &Snapshot<Object>) -> Result<Option<Event>, OutOfRange>,
    /// The revision that a watcher reads in an event.
    pub(crate) revision_of: fn(&Event) -> Revision,
    pub(crate) page: fn(&Selection, &Snapshot<Object>, &Paging) -> Result<Page, ApiError>,
    /// Sees each transaction on its way to the writer.
    pub(crate) transaction: fn(Transaction<Object>) -> Vec<Transaction<Object>>,
    /// Wraps the disk.
    pub(crate) disk: fn(Box<dyn Disk>) -> Box<dyn Disk>,
    /// Sees what is read from the disk at a start.
    pub(crate) recover: fn(Contents) -> Contents,
}

impl System {
    pub const REAL: Self = Self::with(Components::REAL);

    /// The real system, but for the components that a lesson replaces.
    pub(crate) const fn with(Components { controller, proxy, revision_of }: Components) -> Self {
        Self {
            controller,
            proxy,
            revision_of,
            next_event: Watch::next,
            page: |selection, snapshot, paging| selection.page(snapshot, ReadAt::AtLeast(Revision(0)), paging),
            transaction: |transaction| vec![transaction],
            disk: |disk| disk,
            recover: |contents| contents,
        }
    }
}
