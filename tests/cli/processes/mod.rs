//! Process Pods, each a line of `sh`. A test waits on a watch, or on what the process says in its log.

mod ending;
mod exec;
mod inputs;
mod probes;
mod running;
mod volumes;

use serde_json::{Value, json};

use crate::api::streams::Lines;
use crate::machine::Up;

const FLAGS: &str = "--port 0 --allow-processes default";

/// Ends at once on SIGTERM, which a shell that waits for a command in the foreground would not.
const IDLE: &str = "sleep 600 & wait";

fn container(name: &str, script: &str, mut more: Value) -> Value {
    (more["name"], more["image"], more["command"]) = (json!(name), json!("none"), json!(["sh", "-c", script]));
    more
}

fn pod(name: &str, policy: &str, main: Value, mut spec: Value) -> Value {
    (spec["runtimeClassName"], spec["restartPolicy"], spec["containers"]) =
        (json!("process"), json!(policy), json!([main]));
    json!({"metadata": {"name": name, "labels": {"app": name}}, "spec": spec})
}

fn simple(name: &str, policy: &str, script: &str) -> Value {
    pod(name, policy, container("main", script, json!({})), json!({}))
}

fn main_status(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}

impl Up {
    async fn log(&self, name: &str, query: &str) -> String {
        let (code, body) = self.api.send("GET", &format!("pods/{name}/log?{query}"), "text/plain", "").await;
        assert_eq!(code, 200, "{body}");
        body
    }

    async fn finished(&self, name: &str) -> Value {
        self.api
            .pod_once(name, |pod| ["Succeeded", "Failed"].iter().any(|phase| pod["status"]["phase"] == *phase))
            .await
    }

    async fn follow(&self, name: &str) -> Lines {
        self.api.pod_once(name, |pod| main_status(pod)["state"]["running"].is_object()).await;
        self.api.lines(&format!("pods/{name}/log?follow=true&container=main")).await
    }
}
