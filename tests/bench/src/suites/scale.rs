//! A cluster at upstream's published limits: 10,000 Services, each with 15 ready Pods, in 100 namespaces. Its
//! controllers and its proxy run, so each Service has its Endpoints, its slice and its listener.

use std::ops::Range;

use anyhow::{Result, ensure};
use hyper::Method;

use super::{add_sizes, bystander, proxy};
use crate::Flags;
use crate::client::{Api, Connection, read_until};
use crate::contender::Running;
use crate::load::Until;
use crate::manifests::{
    create_config_map, create_node, create_pod, create_service, new_namespace, set_ready, unused_address,
};
use crate::process::resident_mebibytes;
use crate::report::{Table, Target, Work, quantile};

const STAGES: [usize; 3] = [100, 1000, 10_000];
const PODS_OF_A_SERVICE: usize = 15;
const SERVICES_IN_A_NAMESPACE: usize = 100;
const PODS: usize = STAGES[2] * PODS_OF_A_SERVICE;

const CALLERS: usize = 4;
const CALLS: Until = Until::Count(1000);

/// Each takes a copy of the data directory.
const MAX_RESTARTS: u32 = 3;

pub(super) async fn measure(flags: &Flags, table: &mut Table) -> Result<()> {
    let mut cluster = Running::kicksled(flags)?;
    let api = &cluster.api;
    create_node(api).await?;
    let mut selective = vec![[0.0; 3]; flags.rounds as usize];
    for (stage, services) in STAGES.into_iter().enumerate() {
        fill(api, stage.checked_sub(1).map_or(0, |last| STAGES[last])..services).await?;
        for round in &mut selective {
            round[stage] = list_one_app(api).await?;
        }
    }
    for costs in selective {
        add_sizes(table, "listing 15 Pods by label among {} (ms)", STAGES.map(|it| it * PODS_OF_A_SERVICE), costs);
    }

    let json = json_mebibytes(api).await?;
    let memory = |name| Work::cost(name, Target::SpeedUp(0.5)).against("its objects' JSON").exactly();
    table.pair(memory("memory with 150,000 Pods (MiB)"), (resident_mebibytes(&cluster.pids)?, json));

    let (service, _) = proxy::serve(api).await?;
    for round in 0..flags.rounds {
        single_calls(api, round, table).await?;
        bystander::during("lists and scans of 150,000 Pods", (api, service), table, read_all_pods(api)).await?;
    }
    api.settled().await?;
    let json = json_mebibytes(api).await?;
    for _ in 0..flags.rounds.min(MAX_RESTARTS) {
        cluster = cluster.restarted(flags)?;
        let restart = Work::cost("a restart with 150,000 Pods, until settled (s)", Target::AtMost(3.0));
        table.alone(restart.with_floor(Target::AtMost(9.0)), cluster.time_to_ready.as_secs_f64());
        table.pair(memory("memory after it (MiB)"), (resident_mebibytes(&cluster.pids)?, json));
        // The revision in each list's head may have gained a digit, but the smallest object is far more than that.
        ensure!((json_mebibytes(&cluster.api).await? - json).abs() < 1e-4, "a restart has changed the objects");
    }
    Ok(())
}

fn namespace_of(service: usize) -> String {
    format!("/api/v1/namespaces/team-{}", service / SERVICES_IN_A_NAMESPACE)
}

async fn fill(api: &Api, services: Range<usize>) -> Result<()> {
    for service in services.clone().step_by(SERVICES_IN_A_NAMESPACE) {
        new_namespace(api, &format!("team-{}", service / SERVICES_IN_A_NAMESPACE)).await?;
    }
    let create = async |to: &mut Connection, number| {
        let service = services.start + number;
        let (namespace, app) = (namespace_of(service), format!("app-{service}"));
        for pod in 0..PODS_OF_A_SERVICE {
            create_pod(to, &namespace, (&app, pod), unused_address(service * PODS_OF_A_SERVICE + pod)).await?;
        }
        create_service(to, &namespace, &app, 80).await.map(drop)
    };
    api.each(services.len(), create).await?;
    api.settled().await
}

async fn list_one_app(api: &Api) -> Result<f64> {
    let list = async |to: &mut Connection, number: usize| {
        to.must_list(&format!("/api/v1/pods?labelSelector=app=app-{number}"), PODS_OF_A_SERVICE).await
    };
    Ok(quantile(&api.load(1, Until::Count(STAGES[0]), list).await?.milliseconds, 0.5))
}

async fn single_calls(api: &Api, round: u32, table: &mut Table) -> Result<()> {
    // A prime stride, to leap about the cluster.
    let pod = |number: usize| {
        let service = number * 7919 % STAGES[2];
        format!("{}/pods/app-{service}-{}", namespace_of(service), round as usize % PODS_OF_A_SERVICE)
    };
    let maps = namespace_of(0) + "/configmaps";
    let delete =
        async |to: &mut Connection, number| to.delete(&format!("{maps}/c{number}")).await?.must_hold("Success");
    let calls = [
        ("get", api.load(CALLERS, CALLS, async |to, number| to.get(&pod(number)).await?.must_hold("Running")).await?),
        ("patch", api.load(CALLERS, CALLS, async |to, number| set_ready(to, &pod(number), false).await).await?),
        ("create", api.load(CALLERS, CALLS, async |to, number| create_config_map(to, &maps, number).await).await?),
        ("delete", api.load(CALLERS, CALLS, delete).await?),
    ];
    for (verb, done) in calls {
        let work = Work::cost(format!("a {verb} among 150,000 Pods: p99 (ms)"), Target::AtMost(10.0));
        let work = if verb == "patch" { work.with_floor(Target::AtMost(25.0)) } else { work };
        table.alone(work, quantile(&done.milliseconds, 0.99));
    }
    Ok(())
}

/// Two at once, which is one for each core: a whole list, and a field selector that no index can help.
async fn read_all_pods(api: &Api) -> Result<()> {
    let one_pod = format!("/api/v1/pods?fieldSelector=status.podIP={}", unused_address(7));
    let scan = async { api.connect().await?.must_list(&one_pod, 1).await };
    let (bytes, ()) = tokio::try_join!(length_of(api, "/api/v1/pods"), scan)?;
    ensure!(bytes > PODS * 1000, "a list of {PODS} Pods has only {bytes} bytes");
    Ok(())
}

async fn json_mebibytes(api: &Api) -> Result<f64> {
    let mut bytes = 0;
    for path in ["/api/v1/pods", "/api/v1/services", "/api/v1/endpoints", "/apis/discovery.k8s.io/v1/endpointslices"] {
        bytes += length_of(api, path).await?;
    }
    Ok(bytes as f64 / f64::from(1 << 20))
}

async fn length_of(api: &Api, path: &str) -> Result<usize> {
    let (body, mut length) = (api.connect().await?.open(Method::GET, path, String::new()).await?, 0);
    let count = |piece: &[u8]| {
        length += piece.len();
        Ok(false)
    };
    read_until(body, count).await.map(|_| length)
}
