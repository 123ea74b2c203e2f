//! The write that marks the expiry of a continue token in a cluster where nothing else is written.
//!
//! A client whose token has expired reads the rest of its list at a newer revision. Upstream always has one, since its
//! compactor writes a record of its own every five minutes. Here no timer runs, so that record is written only when a
//! token is refused: the Lease `kube-system/compaction`. Whatever clients send, that happens once in five minutes at most.

use jiff::Timestamp;
use kicksled_model::Object;
use kicksled_store::{Origin, Snapshot};
use serde_json::json;

use super::list::CONTINUE_TIMEOUT;
use super::{Action, Request, Write};
use crate::Catalog;

/// The Lease's namespace and name.
pub(crate) const EXPIRY_LEASE: (&str, &str) = ("kube-system", "compaction");

/// `None` if anything has been written within a token's lifetime, since no expired token can name the newest revision.
pub(crate) fn record_of_expiry(catalog: &Catalog, snapshot: &Snapshot<Object>, now: Timestamp) -> Option<Request> {
    let written = snapshot.history().next_back().and_then(|change| Timestamp::try_from(change.time).ok());
    if written.is_some_and(|written| now.duration_since(written) < CONTINUE_TIMEOUT) {
        return None;
    }
    let kind = catalog.by_collection("leases.coordination.k8s.io")?;
    let (namespace, name) = EXPIRY_LEASE;
    let config = json!({
        "apiVersion": kind.api_version,
        "kind": kind.resource.kind,
        "metadata": {"name": name},
        "spec": {"renewTime": format!("{now:.6}")},
    });
    let write = Write::new(kind.key(namespace, name), Action::Apply { config, force: true });
    Some(Request::new(kind, write.without_webhooks(), Origin::new(name)))
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use kicksled_store::disk::{Contents, NullDisk};
    use kicksled_store::{Retention, Writer};

    use super::*;
    use crate::registry::{Registry, decode_stored};

    #[test]
    fn an_idle_cluster_gets_one_new_revision_in_each_lifetime_of_a_token() {
        let mut writer =
            Writer::load(Box::new(NullDisk), Contents::default(), decode_stored, Retention::default()).unwrap();
        let registry = Registry::new("10.96.0.0/16".parse().unwrap());
        let registry = registry.without_admission_plugins(&["NamespaceLifecycle".to_owned()]);
        let revisions = [0, 1, 299, 300, 301].map(|second| {
            let now = Timestamp::from_second(second).unwrap();
            if let Some(request) = record_of_expiry(registry.catalog(), writer.snapshot(), now) {
                let prepared = registry.prepare(writer.snapshot(), &request, now, &mut fastrand::Rng::with_seed(0));
                let time = UNIX_EPOCH + Duration::from_secs(second.unsigned_abs());
                writer.commit(vec![prepared.unwrap().transaction.unwrap()], time);
            }
            writer.snapshot().revision().0
        });
        assert_eq!(revisions.map(|revision| revision - revisions[0]), [0, 0, 0, 1, 1]);
    }
}
