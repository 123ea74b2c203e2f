//! An Endpoints controller with a cache that lags. When a Service is deleted and created again, the cache
//! still shows the Endpoints that the controller has just deleted. It sees nothing to do, and is never asked again.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use kicksled_controllers::{Controller, Plan};

use super::{Components, spoil_endpoints};

pub const RECREATE: Components = Components { controller, ..Components::REAL };

fn controller(real: Arc<dyn Controller>) -> Arc<dyn Controller> {
    // The Services whose Endpoints it has deleted, which the cache has yet to hear of.
    let stale = Mutex::new(BTreeSet::new());
    spoil_endpoints(real, move |cluster, key, plan| {
        let mut stale = kicksled_store::lock(&stale);
        if cluster.get(key).is_none() {
            stale.extend((!plan.writes.is_empty()).then(|| key.clone()));
            return plan;
        }
        // The bug: the Service is back, and the cache is believed about its Endpoints.
        if stale.remove(key) { Plan::nothing() } else { plan }
    })
}
