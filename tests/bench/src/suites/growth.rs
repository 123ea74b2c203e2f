//! The same work at one, ten and a hundred times its usual size, each on a new cluster. The figure is the cost of one
//! unit of the work, until the cluster has settled, so it stays level unless something grows faster than the work does.

use std::io;
use std::time::Instant;

use serde_json::json;

use super::{add_sizes, bystander, proxy};
use crate::Flags;
use crate::client::{Api, Connection};
use crate::contender::Running;
use crate::load::{Until, milliseconds_since};
use crate::manifests::{
    create_config_map, create_node, create_pod, create_service, new_namespace, set_ready, unused_address,
};
use crate::process::cpu_seconds;
use crate::report::{Goal, Table, Work, quantile};
use crate::watchers::{FanOut, Watcher};

/// The largest sizes take a while, and a cost that is ten times too high shows in few rounds.
const MAX_ROUNDS: u32 = 3;

const MAPS_IN_A_NAMESPACE: usize = 10;

pub(super) async fn measure(flags: &Flags, table: &mut Table) -> io::Result<()> {
    let (few, many) = ([50, 500, 5000], [100, 1000, 10_000]);
    for _ in 0..flags.rounds.min(MAX_ROUNDS) {
        let mut at = async |name, sizes: [usize; 3], cost: Cost| {
            let mut costs = [0.0; 3];
            for (size, figure) in sizes.into_iter().zip(&mut costs) {
                let cluster = Running::kicksled(flags)?;
                create_node(&cluster.api).await?;
                *figure = cost.of_one(&cluster, size, table).await? * 1000.0;
            }
            add_sizes(table, name, sizes, costs);
            io::Result::Ok(())
        };
        at("filling one Service with {} Pods (µs a Pod)", few, Cost::Service).await?;
        at("{} watchers of one namespace (µs of CPU an event)", few, Cost::Watchers).await?;
        at("a create beside {} watchers of other names (µs of CPU)", few, Cost::OtherWatchers).await?;
        at("deleting {} namespaces at once (µs each)", [10, 100, 1000], Cost::Namespaces).await?;
        at("a rolling update of {} Pods (µs a Pod)", many, Cost::Rollout).await?;
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Cost {
    Service,
    Watchers,
    OtherWatchers,
    Namespaces,
    Rollout,
}

impl Cost {
    /// In milliseconds.
    async fn of_one(self, cluster: &Running, size: usize, table: &mut Table) -> io::Result<f64> {
        let Running { api, pids, .. } = cluster;
        match self {
            Self::Service => fill_service(api, size, table).await,
            Self::Watchers => {
                let fan_out = FanOut { watchers: size, writers: 1, writes: 50 };
                Ok(1000.0 / fan_out.events_per_cpu_second(cluster, "watched").await?)
            }
            Self::OtherWatchers => create_beside_watchers(api, pids, size).await,
            Self::Namespaces => delete_namespaces(api, size).await,
            Self::Rollout => roll_out(api, size, table).await,
        }
    }
}

async fn fill_service(api: &Api, pods: usize, table: &mut Table) -> io::Result<f64> {
    let (namespace, mut to) = (new_namespace(api, "full").await?, api.connect().await?);
    create_service(&mut to, &namespace, "web", 80).await?;
    let create = async |to: &mut Connection, number| {
        create_pod(to, &namespace, ("web", number), unused_address(number)).await.map(drop)
    };
    let began = Instant::now();
    api.each(pods, create).await?;
    api.settled().await?;
    let elapsed = milliseconds_since(began);

    // A plan reads all of its Service's Pods, so one change alone costs more in a larger Service.
    let toggle = async |to: &mut Connection, number: usize| {
        set_ready(to, &format!("{namespace}/pods/web-{}", number / 2), number % 2 == 1).await?;
        to.get("/kicksled/v1/settle").await.map(drop)
    };
    let times = api.load(1, Until::Count(20), toggle).await?.milliseconds;
    let work = Work::cost(format!("one Pod's readiness in a Service of {pods}, until settled (ms)"), Goal::None);
    table.alone(work, quantile(&times, 0.5));

    let slices = to.get("/apis/discovery.k8s.io/v1/namespaces/full/endpointslices").await?;
    crate::ensure(slices.count(r#""ready":true"#) == pods, || "the slices lack some Pods".to_owned())?;
    Ok(elapsed / pods as f64)
}

async fn create_beside_watchers(api: &Api, pids: &[u32], watchers: usize) -> io::Result<f64> {
    const WRITES: usize = 500;
    let path = new_namespace(api, "watched").await? + "/configmaps";
    let other_names = (0..watchers).map(|number| format!("fieldSelector=metadata.name=c{}", WRITES + number));
    let watching = Watcher::each(api, &path, other_names).await?;
    let before = cpu_seconds(pids)?;
    api.load(1, Until::Count(WRITES), async |to, number| create_config_map(to, &path, number).await).await?;
    let cost = (cpu_seconds(pids)? - before) * 1000.0 / WRITES as f64;

    // They were all there, and the first thing that each hears of is its own.
    let quiet_until = api.connect().await?.get(&format!("{path}?limit=1")).await?.revision()?;
    api.each(watchers, async |to, number| create_config_map(to, &path, WRITES + number).await).await?;
    for watcher in watching {
        crate::ensure(watcher.hear_of_additions(1).await? > quiet_until, || {
            "a watch heard of another name".to_owned()
        })?;
    }
    Ok(cost)
}

async fn delete_namespaces(api: &Api, count: usize) -> io::Result<f64> {
    let path = |number| format!("/api/v1/namespaces/doomed-{number}");
    let furnish = async |to: &mut Connection, number| {
        to.create("/api/v1/namespaces", json!({"metadata": {"name": format!("doomed-{number}")}}).to_string()).await?;
        for map in 0..MAPS_IN_A_NAMESPACE {
            create_config_map(to, &(path(number) + "/configmaps"), map).await?;
        }
        Ok(())
    };
    api.each(count, furnish).await?;
    api.settled().await?;

    let began = Instant::now();
    api.each(count, async |to, number| to.delete(&path(number)).await?.must_hold("Terminating")).await?;
    api.settled().await?;
    let elapsed = milliseconds_since(began);
    let left = api.connect().await?.get("/api/v1/namespaces").await?.count("doomed");
    crate::ensure(left == 0, || "some namespaces are left".to_owned()).map(|()| elapsed / count as f64)
}

/// Creates a Deployment of simulated Pods behind a Service, and then changes its image.
async fn roll_out(api: &Api, pods: usize, table: &mut Table) -> io::Result<f64> {
    const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/rolling/deployments";
    let (service, _) = proxy::serve(api).await?;
    let (namespace, mut to) = (new_namespace(api, "rolling").await?, api.connect().await?);
    create_service(&mut to, &namespace, "web", 80).await?;
    let (labels, path) = (json!({"app": "web"}), format!("{DEPLOYMENTS}/web"));
    let template =
        |image| json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": image}]}});
    let finished = async |began| {
        api.settled().await?;
        let (elapsed, status) =
            (milliseconds_since(began), api.connect().await?.get(&path).await?.json()?["status"].take());
        let is_complete =
            ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|count| status[count] == pods);
        crate::ensure(is_complete, || format!("a rollout of {pods} has stopped at {status}")).map(|()| elapsed)
    };

    let spec = json!({"replicas": pods, "selector": {"matchLabels": labels}, "template": template("nginx:1")});
    let began = Instant::now();
    to.create(DEPLOYMENTS, json!({"metadata": {"name": "web"}, "spec": spec}).to_string()).await?;
    let goal = if pods == 1000 { Goal::AtMost(1000.0) } else { Goal::None };
    table.alone(
        Work::cost(format!("a new Deployment of {pods} Pods, until settled (ms)"), goal),
        finished(began).await?,
    );

    let (began, patch) = (Instant::now(), json!({"spec": {"template": template("nginx:2")}}));
    api.connect().await?.patch(&path, patch.to_string()).await?;
    let elapsed = match pods {
        10_000 => bystander::during("that update of 10,000 Pods", (api, service), table, finished(began)).await,
        _ => finished(began).await,
    };
    Ok(elapsed? / pods as f64)
}
