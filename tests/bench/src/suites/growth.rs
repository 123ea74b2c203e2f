//! The same work at one, ten and a hundred times its usual size, each on a new cluster. The figure is the cost of one
//! unit of the work, until the cluster has settled, so it stays level unless something grows faster than the work does.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{add_sizes, bystander, proxy};
use crate::Flags;
use crate::client::Connection;
use crate::contender::Running;
use crate::load::{Until, milliseconds_since};
use crate::manifests::{
    create_config_map, create_node, create_pod, create_service, new_namespace, set_ready, unused_address,
};
use crate::process::cpu_seconds;
use crate::report::{Table, Target, Work, quantile};
use crate::watchers::{FanOut, Watcher};

/// The largest sizes take a while, and a cost that is ten times too high shows in few rounds.
const MAX_ROUNDS: u32 = 3;

const MAPS_IN_A_NAMESPACE: usize = 10;

pub(super) async fn measure(flags: &Flags, table: &mut Table) -> Result<()> {
    let (few, many) = ([50, 500, 5000], [100, 1000, 10_000]);
    for _ in 0..flags.rounds.min(MAX_ROUNDS) {
        at_sizes(flags, table, "filling one Service with {} Pods (µs a Pod)", few, fill_service).await?;
        at_sizes(flags, table, "{} watchers of one namespace (µs of CPU an event)", few, fan_out).await?;
        at_sizes(flags, table, "a create beside {} watchers of other names (µs of CPU)", few, beside_watchers).await?;
        at_sizes(flags, table, "deleting {} namespaces at once (µs each)", [10, 100, 1000], delete_namespaces).await?;
        at_sizes(flags, table, "a rolling update of {} Pods (µs a Pod)", many, roll_out).await?;
    }
    Ok(())
}

/// `cost` returns the milliseconds that one unit of the work takes.
async fn at_sizes(
    flags: &Flags,
    table: &mut Table,
    name: &str,
    sizes: [usize; 3],
    cost: impl AsyncFn(&Running, usize, &mut Table) -> Result<f64>,
) -> Result<()> {
    let mut costs = [0.0; 3];
    for (size, figure) in sizes.into_iter().zip(&mut costs) {
        let cluster = Running::kicksled(flags)?;
        create_node(&cluster.api).await?;
        *figure = cost(&cluster, size, table).await? * 1000.0;
    }
    add_sizes(table, name, sizes, costs);
    Ok(())
}

async fn fan_out(cluster: &Running, watchers: usize, _: &mut Table) -> Result<f64> {
    Ok(1000.0 / FanOut { watchers, writers: 1, writes: 50 }.events_per_cpu_second(cluster, "watched").await?)
}

async fn fill_service(Running { api, .. }: &Running, pods: usize, table: &mut Table) -> Result<f64> {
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
    let work = Work::cost(format!("one Pod's readiness in a Service of {pods}, until settled (ms)"), Target::None);
    table.alone(work, quantile(&times, 0.5));

    let slices = to.get("/apis/discovery.k8s.io/v1/namespaces/full/endpointslices").await?;
    ensure!(slices.count(r#""ready":true"#) == pods, "the slices lack some Pods");
    Ok(elapsed / pods as f64)
}

async fn beside_watchers(Running { api, pids, .. }: &Running, watchers: usize, _: &mut Table) -> Result<f64> {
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
        ensure!(watcher.hear_of_additions(1).await? > quiet_until, "a watch heard of another name");
    }
    Ok(cost)
}

async fn delete_namespaces(Running { api, .. }: &Running, count: usize, _: &mut Table) -> Result<f64> {
    let path = |number| format!("/api/v1/namespaces/doomed-{number}");
    let fill = async |to: &mut Connection, number| {
        to.create("/api/v1/namespaces", json!({"metadata": {"name": format!("doomed-{number}")}}).to_string()).await?;
        for map in 0..MAPS_IN_A_NAMESPACE {
            create_config_map(to, &(path(number) + "/configmaps"), map).await?;
        }
        Ok(())
    };
    api.each(count, fill).await?;
    api.settled().await?;

    let began = Instant::now();
    api.each(count, async |to, number| to.delete(&path(number)).await?.must_hold("Terminating")).await?;
    api.settled().await?;
    let elapsed = milliseconds_since(began);
    ensure!(api.connect().await?.get("/api/v1/namespaces").await?.count("doomed") == 0, "some namespaces are left");
    Ok(elapsed / count as f64)
}

/// Creates a Deployment of simulated Pods behind a Service, and then changes its image.
async fn roll_out(Running { api, .. }: &Running, pods: usize, table: &mut Table) -> Result<f64> {
    const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/rolling/deployments";
    let (service, _) = proxy::serve(api).await?;
    let (namespace, mut to) = (new_namespace(api, "rolling").await?, api.connect().await?);
    create_service(&mut to, &namespace, "web", 80).await?;
    let (labels, path) = (json!({"app": "web"}), format!("{DEPLOYMENTS}/web"));
    let template =
        |image| json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": image}]}});
    let finished = async |began| {
        api.settled().await?;
        let elapsed = milliseconds_since(began);
        let status = api.connect().await?.get(&path).await?.json()?["status"].take();
        let counts = ["replicas", "updatedReplicas", "availableReplicas"];
        ensure!(counts.iter().all(|count| status[count] == pods), "a rollout of {pods} has stopped at {status}");
        Ok(elapsed)
    };

    let spec = json!({"replicas": pods, "selector": {"matchLabels": labels}, "template": template("nginx:1")});
    let began = Instant::now();
    to.create(DEPLOYMENTS, json!({"metadata": {"name": "web"}, "spec": spec}).to_string()).await?;
    let target = if pods == 1000 { Target::AtMost(1000.0) } else { Target::None };
    let work = Work::cost(format!("a new Deployment of {pods} Pods, until settled (ms)"), target);
    table.alone(work, finished(began).await?);

    let (began, patch) = (Instant::now(), json!({"spec": {"template": template("nginx:2")}}));
    api.connect().await?.patch(&path, patch.to_string()).await?;
    let elapsed = match pods {
        10_000 => bystander::during("that update of 10,000 Pods", (api, service), table, finished(began)).await,
        _ => finished(began).await,
    };
    Ok(elapsed? / pods as f64)
}
