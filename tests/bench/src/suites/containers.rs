//! Starting Pods that run an image, which is present: the first of a new cluster, one more, and fifty at once.
//!
//! Upstream needs its kubelet, containerd and runc. So each round runs this program again through `with-kubelet`, in
//! namespaces of its own, where it prints upstream's figures.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::{self, Command};
use std::time::{Duration, Instant, SystemTime};
use std::{env, thread};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use hyper::Method;
use kicksled_model::json::text;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::Flags;
use crate::client::{Api, Connection, read_until};
use crate::contender::Running;
use crate::load::{Until, drive, milliseconds_since, paired};
use crate::manifests::create_service;
use crate::process::{Status, number, output_of, resident_mebibytes, with_descendants};
use crate::report::{Table, Target, Work, quantile};

const NAMESPACE: &str = "/api/v1/namespaces/default";
const SERVER: &str = "httpd";
const TIMEOUT: Duration = Duration::from_secs(120);

/// Between the first answer and reading the memory.
const IDLE_DELAY: Duration = Duration::from_secs(3);

/// How many Pods are started one after another, and how many at once.
const SINGLE_PODS: usize = 9;
const MANY_PODS: usize = 50;

pub(super) async fn measure(flags: &Flags, table: &mut Table) -> Result<()> {
    if let Some(upstream) = flags.upstream_beside()? {
        let started = SystemTime::UNIX_EPOCH + Duration::from_secs_f64(number(&env::var("STARTED")?)?);
        // `with-kubelet` is the first process of its PID namespace.
        println!("{}", json!(figures(&upstream, Instant::now() - started.elapsed()?, 1).await?));
        return Ok(());
    }
    let cache = TempDir::with_prefix_in("bench-", std::path::absolute(&flags.scratch)?)?;
    let mut load = Command::new(&flags.kicksled);
    output_of(load.args(["image", "load"]).arg(&flags.image).env("XDG_CACHE_HOME", cache.path()))?;

    let works = [
        Work::cost("from no cluster to a container's answer through a Service (ms)", Target::AtMost(100.0)),
        Work::cost("memory of all processes, with one Pod (MiB)", Target::NeverOver(30.0)),
        Work::cost("a Pod, from POST to Ready (ms)", Target::SpeedUp(40.0)),
        Work::cost(format!("{MANY_PODS} Pods at once (ms)"), Target::SpeedUp(15.0)),
    ];
    for round in 0..flags.rounds {
        let (ours, theirs) = paired(round, of_kicksled(flags, cache.path()), async { of_upstream(flags) }).await?;
        for (work, pair) in works.iter().zip(ours.into_iter().zip(theirs)) {
            table.pair(work.clone(), pair);
        }
    }
    Ok(())
}

async fn of_kicksled(flags: &Flags, cache: &Path) -> Result<[f64; 4]> {
    let began = Instant::now();
    let running = Running::kicksled_by_default(flags, Some(cache))?;
    figures(&running.api, began, running.pids[0]).await
}

fn of_upstream(flags: &Flags) -> Result<[f64; 4]> {
    let mut command = Command::new(flags.reference.with_file_name("with-kubelet"));
    flags.pass_to(command.arg(&flags.image).arg("--"), "containers")?;
    Ok(serde_json::from_str(&output_of(&mut command)?)?)
}

/// For a cluster whose start `began` then, and whose processes all descend from `first_pid`.
async fn figures(api: &Api, began: Instant, first_pid: u32) -> Result<[f64; 4]> {
    let mut to = api.connect().await?;
    create_pod(&mut to, "web", 0).await?;
    let first_answer = until_answered(create_service(&mut to, NAMESPACE, "web", 80).await?, began)?;

    tokio::time::sleep(IDLE_DELAY).await;
    let memory = memory_besides_the_container(first_pid)?;

    let mut times = Vec::new();
    for turn in 0..SINGLE_PODS {
        times.push(until_ready(api, &format!("single-{turn}"), 1).await?);
    }
    Ok([first_answer, memory, quantile(&times, 0.5), until_ready(api, "many", MANY_PODS).await?])
}

async fn create_pod(to: &mut Connection, app: &str, number: usize) -> Result<()> {
    let command = [SERVER, "-f", "-h", "/etc"];
    let container = json!({"name": "main", "image": "busybox", "imagePullPolicy": "Never", "command": command});
    let metadata = json!({"name": format!("{app}-{number}"), "labels": {"app": app}});
    let pod = json!({"metadata": metadata, "spec": {"containers": [container], "terminationGracePeriodSeconds": 0}});
    to.create(&format!("{NAMESPACE}/pods"), pod.to_string()).await.map(drop)
}

/// Returns the milliseconds since `began`. Only the container has the file that is asked for.
fn until_answered(service: SocketAddr, began: Instant) -> Result<f64> {
    let ask = || {
        let (mut connection, mut page) = (TcpStream::connect_timeout(&service, Duration::from_millis(50))?, Vec::new());
        connection.set_read_timeout(Some(Duration::from_secs(1)))?;
        connection.write_all(b"GET /hostname HTTP/1.0\r\n\r\n")?;
        connection.read_to_end(&mut page).map(|_| page)
    };
    while !ask().is_ok_and(|page| page.trim_ascii_end().ends_with(b"\r\n\r\nweb-0")) {
        ensure!(began.elapsed() < TIMEOUT, "no container has answered at {service} in {TIMEOUT:?}");
        thread::sleep(began.elapsed() / 100);
    }
    Ok(milliseconds_since(began))
}

fn memory_besides_the_container(first_pid: u32) -> Result<f64> {
    let mut pids = Vec::new();
    for pid in with_descendants(first_pid)? {
        let is_server = Status::read(&Path::new("/proc").join(pid.to_string()))?.text("Name")? == SERVER;
        if !is_server && pid != process::id() && pid != 1 {
            pids.push(pid);
        }
    }
    resident_mebibytes(&pids)
}

/// Creates so many Pods at once. Returns the milliseconds from the first request until a watch has seen all ready.
async fn until_ready(api: &Api, app: &str, count: usize) -> Result<f64> {
    let path = format!("{NAMESPACE}/pods?watch=true&resourceVersion=0&labelSelector=app%3D{app}");
    let watch = api.connect().await?.open(Method::GET, &path, String::new()).await?;
    let (mut ready, mut unread) = (BTreeSet::new(), Vec::new());
    let read = |piece: &[u8]| {
        unread.extend_from_slice(piece);
        while let Some(end) = memchr::memchr(b'\n', &unread) {
            let event: Value = serde_json::from_slice(unread.drain(..=end).as_slice())?;
            let mut conditions = event["object"]["status"]["conditions"].as_array().into_iter().flatten();
            if conditions.any(|it| it["type"] == "Ready" && it["status"] == "True") {
                ready.insert(text(&event["object"]["metadata"]["name"]).to_owned());
            }
        }
        Ok(ready.len() == count)
    };
    let mut connections = try_join_all((0..count).map(|_| api.connect())).await?;
    let create = async |to: &mut Connection, number| create_pod(to, app, number).await;

    let began = Instant::now();
    let (_, are_ready) =
        tokio::try_join!(drive(&mut connections, Until::Count(count), create), read_until(watch, read))?;
    ensure!(are_ready, "the watch ended before the Pods of {app} were ready");
    Ok(milliseconds_since(began))
}
