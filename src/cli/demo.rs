//! `kicksled demo`: a first look, with no file and no other program. Every line that it shows comes from a live cluster.

use std::ffi::OsString;
use std::time::Instant;

use clap::Parser;
use kicksled_lessons::get_body;
use kicksled_model::manifest;

use super::launch::Started;
use super::output::{say, wrapped};
use super::{Cli, carry_out, up};
use crate::cluster::{Options, Runtime};
use crate::error::Context;
use crate::{Cluster, Error};

/// The Deployment `web` comes first in it, with three Pods. The tour ends with just that, so the teacher's guide fits.
const CLASSROOM: &str = include_str!("../../examples/classroom.yaml");

const SUGGESTED_COMMANDS: [&str; 3] = [
    "kicksled why svc/prices      # the other mistake",
    "kubectl get pods -o wide     # any Kubernetes client works",
    "kicksled lesson              # failures from Kubernetes' history",
];

pub(super) async fn demo(exits: bool) -> Result<(), Error> {
    let began = Instant::now();
    let mut started = Started::with(Options { runtime: Some(Runtime::Simulated), ..Options::default() }).await?;
    narrate(1, &format!("A Kubernetes 1.34 cluster is ready, after {}. It keeps nothing.", since(began)));
    tour(&started).await?;
    if exits {
        return Ok(());
    }

    narrate(5, "The cluster is yours now. In another terminal, try:");
    let mut lines = vec![up::export_line(&started)];
    lines.extend(SUGGESTED_COMMANDS.map(|command| format!("  {command}")));
    lines.push(String::new());
    lines.extend(up::last_lines(&started));
    if say(lines) {
        started.signals.next().await;
    }
    Ok(())
}

async fn tour(started: &Started) -> Result<(), Error> {
    let documents = manifest::parse(CLASSROOM.as_bytes()).context("cannot read the demo's manifests")?;
    let mut objects = Vec::from_iter(documents.into_iter().map(|document| document.value));
    objects[0]["spec"]["replicas"] = 2.into();
    let cluster = &started.cluster;

    let began = Instant::now();
    cluster.apply(&objects).await?;
    cluster.settled().await?;
    let applied = "Apply three Services. Behind `web` is a Deployment of two Pods, and it carries traffic";
    narrate(2, &format!("{applied} after {}. Here the Pods are simulated: a stand-in answers for each.", since(began)));
    ask_web(cluster, 2).await?;

    objects[0]["spec"]["replicas"] = 3.into();
    cluster.apply(&objects[0]).await?;
    cluster.settled().await?;
    narrate(3, "Scale it to three. Every change has a number in one log, which also says what caused it.");
    show(started, "kicksled trace deploy/web")?;

    narrate(4, "The other two Services each have a mistake. The cluster can say what it is.");
    show(started, "kicksled why svc/ingress")
}

async fn ask_web(cluster: &Cluster, times: usize) -> Result<(), Error> {
    let address = cluster.service_address("default", "web", 8080)?;
    for _ in 0..times {
        let answer = get_body(address).await.context(format!("no answer from the Service web at {address}"))?;
        say([format!("$ curl http://{address}"), answer.trim_end().to_owned()]);
    }
    Ok(())
}

/// Runs one of kicksled's own commands, as the user could.
fn show(started: &Started, line: &str) -> Result<(), Error> {
    say([format!("$ {line}")]);
    let words = line.split(' ').map(OsString::from).chain(["--kubeconfig".into(), started.kubeconfig.clone().into()]);
    carry_out(Cli::try_parse_from(words).context(line)?.command).map(drop)
}

fn narrate(number: u8, text: &str) {
    say((number > 1).then_some(""));
    say(wrapped(&format!("{number}. "), text));
    say((number > 1).then_some(""));
}

fn since(began: Instant) -> String {
    format!("{:.0} ms", began.elapsed().as_secs_f64() * 1000.0)
}
