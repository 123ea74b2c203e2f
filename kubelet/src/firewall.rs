//! Hands the rules that the proxy derives from NetworkPolicies to the node process, which owns the hub.

use std::io;

use futures_util::future::BoxFuture;
use kicksled_proxy::policy::{Firewall, PacketFilter, Rule, Verdict};
use kicksled_proxy::{NodeAddress, Protocol};
use kicksled_sandbox::{Error, NodeProcess, net};

use crate::context::Context;

pub(crate) async fn start(context: &Context, process: NodeProcess) {
    let nodes = context.nodes.list.iter().map(|node| NodeAddress { name: node.name.clone(), address: node.address });
    context.dialer.enforce_policies_in(Box::new(Hub(process)), &context.api.store, nodes.collect()).await;
}

struct Hub(NodeProcess);

impl PacketFilter for Hub {
    fn apply(&self, Firewall { egress, ingress }: Firewall) -> BoxFuture<'_, io::Result<()>> {
        let lists = [egress, ingress].map(|rules| rules.into_iter().map(convert).collect());
        Box::pin(async move {
            match self.0.set_firewall(lists.into()).await {
                // Its containers have ended with it, and the next node process is given the rules afresh.
                Err(Error::Ended) if self.0.has_ended() => Ok(()),
                applied => applied.map_err(io::Error::other),
            }
        })
    }
}

fn convert(Rule { traffic, verdict }: Rule) -> net::Rule {
    let number = |protocol| match protocol {
        Protocol::Tcp => 6,
        Protocol::Udp => 17,
        Protocol::Sctp => 132,
    };
    net::Rule {
        sources: traffic.clients.ranges().collect(),
        destinations: traffic.servers.ranges().collect(),
        ports: traffic.ports.map(|(protocol, ports)| (number(protocol), ports)),
        is_allowed: verdict == Verdict::Pass,
    }
}
