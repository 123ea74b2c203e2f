//! What is measured. Each suite starts what it needs, and adds its rounds to a table.

mod api;
mod bystander;
mod containers;
mod growth;
mod idle;
mod pipeline;
mod proxy;
mod scale;
mod wakeups;

use anyhow::Result;
use clap::ValueEnum;

use crate::Flags;
use crate::report::{Table, Target, Work};

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Suite {
    /// Starting, and doing nothing
    Idle,
    /// Creates, gets, lists and watches
    Api,
    /// From a Pod that turns ready to a connection; needs root, for kube-proxy
    Pipeline,
    /// Traffic through a ClusterIP
    Proxy,
    /// Starting Pods that run an image; needs root, for upstream's kubelet
    Containers,
    /// The same work at one, ten and a hundred times the usual size
    Growth,
    /// 10,000 Services and 150,000 Pods
    Scale,
}

impl Suite {
    pub(crate) async fn measure(self, flags: &Flags, table: &mut Table) -> Result<()> {
        match self {
            Self::Idle => idle::measure(flags, table).await,
            Self::Api => api::measure(flags, table).await,
            Self::Pipeline => pipeline::measure(flags, table).await,
            Self::Proxy => proxy::measure(flags, table).await,
            Self::Containers => containers::measure(flags, table).await,
            Self::Growth => growth::measure(flags, table).await,
            Self::Scale => scale::measure(flags, table).await,
        }
    }
}

/// Adds a round of one unit's cost at three sizes, each ten times the last. A cost that grew with the square of the
/// work would give speed-ups of 0.1, and one that only meets slower memory stays above a half.
fn add_sizes(table: &mut Table, name: &str, sizes: [usize; 3], costs: [f64; 3]) {
    for step in 1..3 {
        let work = Work::cost(name.replace("{}", &sizes[step].to_string()), Target::SpeedUp(0.5)).exactly();
        table.pair(work.against(format!("itself at {}", sizes[step - 1])), (costs[step], costs[step - 1]));
    }
}
