//! The time from creating a Deployment of 1,000 simulated Pods until its status says that all are available.
//!
//! It includes the start of the kubectl that sends the request. Upstream has no node to run the Pods, and no figure.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use crate::contender::Running;
use crate::report::{Judged, Measurement};

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const MANIFEST: &str = r#"{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {
    "replicas": 1000, "selector": {"matchLabels": {"app": "web"}},
    "template": {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "web", "image": "nginx"}]}}}}"#;
const AVAILABLE: &str = r#""availableReplicas":1000,"#;

pub(crate) const MEASUREMENT: Measurement = Measurement {
    name: "A Deployment of 1,000 Pods to available (ms)",
    take: |running: &Running| running.kubeconfig.as_deref().map_or(Ok(f64::NAN), roll_out),
    target: "median at most 1,000",
    judged: Judged::Figure,
    meets_target: |spread| spread.median <= 1000.0,
};

fn roll_out(kubeconfig: &Path) -> io::Result<f64> {
    // The watch opens with a bookmark, which shows that it is in place before the clock starts.
    let options =
        "sendInitialEvents=true&allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan&timeoutSeconds=120";
    let mut watch = kubectl(kubeconfig, &["get", "--raw", &format!("{DEPLOYMENTS}?watch=true&{options}")])?;
    let elapsed = time(kubeconfig, &mut watch);
    watch.kill().and_then(|()| watch.wait())?;
    elapsed
}

fn time(kubeconfig: &Path, watch: &mut Child) -> io::Result<f64> {
    let ended = || io::Error::other("the watch ended before the Deployment was available");
    let mut events = BufReader::new(watch.stdout.take().ok_or_else(ended)?).lines();
    events.next().ok_or_else(ended)??;

    let began = Instant::now();
    let mut create = kubectl(kubeconfig, &["create", "--raw", DEPLOYMENTS, "--filename", "-"])?;
    create.stdin.take().map_or(Ok(()), |mut input| input.write_all(MANIFEST.as_bytes()))?;
    if !create.wait_with_output()?.status.success() {
        return Err(io::Error::other("kubectl could not create the Deployment"));
    }
    while !events.next().ok_or_else(ended)??.contains(AVAILABLE) {}
    Ok(began.elapsed().as_secs_f64() * 1000.0)
}

fn kubectl(kubeconfig: &Path, arguments: &[&str]) -> io::Result<Child> {
    let mut command = Command::new("kubectl");
    command.env("KUBECONFIG", kubeconfig).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
    command.spawn().map_err(crate::failed("run", Path::new("kubectl")))
}
