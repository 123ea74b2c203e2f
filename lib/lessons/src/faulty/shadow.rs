//! A faulty part, following the log of a live cluster without being a part of it.
//!
//! It is handed snapshots, and nothing else. Its proxy has a map in place of sockets, and its Endpoints controller
//! writes to a private copy of the snapshot, which has every change of the real log but the real controller's.

use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use jiff::Timestamp;
use kicksled_apiserver::registry::{Registry, decode_stored};
use kicksled_controllers::Runner;
use kicksled_model::Object;
use kicksled_model::api::Endpoints;
use kicksled_proxy::NodeAddress;
use kicksled_store::{Commit, Revision, Snapshot};

use super::{Components, Proxy};
use crate::Error;

pub(crate) struct Shadow {
    pub components: Components,
    pub proxy: Box<dyn Proxy>,
    /// The cluster as it would be, with this Endpoints controller.
    pub own: Snapshot<Object>,
    runner: Runner,
    /// How far the real log has been read.
    read: Revision,
}

impl Shadow {
    /// Starts with the cluster as it is.
    pub(crate) fn new(components: Components, node: NodeAddress, cluster: Snapshot<Object>) -> Self {
        let runner = Runner::new((components.controller)(Arc::new(kicksled_controllers::EndpointsController)));
        Self { components, proxy: (components.proxy)(vec![node]), runner, read: cluster.revision(), own: cluster }
    }

    /// Reads the real log on. The proxy sees each revision of it.
    pub(crate) fn follow(&mut self, cluster: &Snapshot<Object>) -> Result<(), Error> {
        for change in cluster.changes_after(self.read)? {
            self.proxy.follow(&cluster.at(change.revision)?);
            if change.key.collection() != Endpoints::COLLECTION {
                let bytes = change.after.as_ref().map(|after| Bytes::copy_from_slice(after.value.as_ref()));
                let value = bytes.map(|bytes| decode_stored(&change.key, bytes)).transpose()?;
                let copy = Commit {
                    key: change.key.clone(),
                    value,
                    guards: Vec::new(),
                    origin: change.origin.clone(),
                    rebase: None,
                };
                self.own.rehearse(copy)?;
            }
        }
        self.read = cluster.revision();
        Ok(())
    }

    /// Lets the Endpoints controller work until it has nothing more to do.
    pub(crate) fn reconcile(&mut self, registry: &Registry, now: Timestamp) {
        loop {
            self.runner.observe(&self.own, now);
            let Some((attempt, commits)) = self.runner.plan(registry, &self.own, now, &mut Rng::new()) else { return };
            // This controller's transactions have one write each.
            let outcomes = Vec::from_iter(commits.into_iter().map(|commit| Ok(self.own.rehearse(commit)?.remove(0))));
            self.runner.finish(vec![attempt], &outcomes, now);
        }
    }
}
