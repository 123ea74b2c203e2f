//! When a swap is in place and its program still gets less than all of the port's traffic.

use std::sync::Arc;

use futures_util::{Stream, stream};
use kicksled_model::Object;
use kicksled_model::api::{EndpointSlice, Resource, Service};
use kicksled_proxy::OTHER_PROXY_LABEL;
use kicksled_store::{Interest, Key, Snapshot, Store};

use crate::kubelet::Kubelet;

/// Each caveat as it arises, for as long as the stream is read.
pub(super) fn follow(kubelet: Arc<Kubelet>, service: Key, slice: Key) -> impl Stream<Item = &'static str> {
    let signals = [&service, &slice].map(|key| kubelet.context.api.store.signal(Interest::Only(key.clone())));
    stream::unfold((signals, None), move |(mut signals, mut last)| {
        let (store, service, slice) = (kubelet.context.api.store.clone(), service.clone(), slice.clone());
        async move {
            loop {
                let [_, (cluster, _)] = signals.each_mut().map(|signal| signal.look());
                let caveat = of_objects(&cluster, &service, &slice).or_else(|| of_proxy(&store));
                drop(cluster);
                if let Some(new) = caveat.filter(|_| caveat != last) {
                    return Some((new, (signals, caveat)));
                }
                last = caveat;
                tokio::select! {
                    () = signals[0].changed() => {}
                    () = signals[1].changed() => {}
                }
            }
        }
    })
}

fn of_objects(cluster: &Snapshot<Object>, service: &Key, slice: &Key) -> Option<&'static str> {
    let Some(slice) = cluster.get(slice).map(|entry| EndpointSlice::read(&entry.value)) else {
        return Some("the command gets no traffic, since the swap's EndpointSlice was deleted; swap again");
    };
    let Some(entry) = cluster.get(service) else {
        return Some("the command gets no traffic until the Service, which was deleted, is made again");
    };
    let service = Service::read(&entry.value);
    let has_port = service.spec.ports.iter().any(|port| slice.ports.iter().any(|swapped| port.pairs_with(swapped)));
    if !has_port || service.spec.r#type == "ExternalName" {
        Some("the command gets no traffic, since the Service's port was renamed or removed; swap again")
    } else if service.is_headless() {
        Some("the Service is headless, so only the gateway and webhooks reach the command; DNS still names the Pods")
    } else if entry.value.label(OTHER_PROXY_LABEL).is_some() {
        Some("the Service is labelled for another proxy, so only the gateway and webhooks reach the command")
    } else {
        None
    }
}

fn of_proxy(store: &Store<Object>) -> Option<&'static str> {
    match store.subscriber_statuses().into_iter().find(|subscriber| subscriber.name == "proxy") {
        None => Some("the proxy is switched off by --controllers, so only webhooks and the API reach the command"),
        Some(proxy) if proxy.pause_gate.is_on() => {
            Some("the proxy is paused, so the Service's own addresses reach the command only after `kicksled resume`")
        }
        Some(_) => None,
    }
}
