//! `/metrics` and `/metrics/slis`, in Prometheus' text format and under upstream's names.
//!
//! Only [`requests`] are counted as they happen. Everything else is read when somebody asks for it.

mod process;
mod requests;

use std::fmt::Display;

use axum::http::header;
use axum::response::{IntoResponse, Response};

pub(super) use self::requests::{Observation, RequestMetrics};
use super::watch::MAX_WATCHES;
use super::{State, status};

/// A response in the text format, written one family of samples at a time.
#[derive(Default)]
struct Exposition {
    text: String,
    family: &'static str,
}

impl Exposition {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) -> &mut Self {
        self.text += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        self.family = name;
        self
    }

    fn sample(&mut self, labels: &str, value: impl Display) {
        self.suffixed_sample("", labels, value);
    }

    /// No label's value needs escaping: each is a constant, or a name that has been validated.
    fn suffixed_sample(&mut self, suffix: &str, labels: &str, value: impl Display) {
        let labels = if labels.is_empty() { String::new() } else { format!("{{{labels}}}") };
        self.text += &format!("{}{suffix}{labels} {value}\n", self.family);
    }
}

impl IntoResponse for Exposition {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], self.text).into_response()
    }
}

pub(super) async fn all(shared: State) -> Response {
    let mut out = Exposition::default();
    shared.metrics.write(&mut out);
    out.family("apiserver_longrunning_requests", "gauge", "The watches that are open.")
        .sample(r#"component="apiserver",verb="WATCH""#, MAX_WATCHES - shared.watches.available_permits());
    write_objects(&mut out, &shared);
    write_build(&mut out);
    write_health(&mut out, &shared);
    process::write(&mut out);
    out.into_response()
}

pub(super) async fn slis(shared: State) -> Response {
    let mut out = Exposition::default();
    write_health(&mut out, &shared);
    out.into_response()
}

fn write_objects(out: &mut Exposition, shared: &State) {
    let snapshot = shared.api.store.snapshot();
    let kinds = Vec::from_iter(shared.api.registry.catalog().at(&snapshot).stored_kinds());
    out.family("apiserver_resource_objects", "gauge", "The stored objects of each resource.");
    for kind in &kinds {
        let labels = format!(r#"group="{}",resource="{}""#, kind.resource.group, kind.resource.plural);
        out.sample(&labels, snapshot.count(kind.collection()));
    }
    out.family("apiserver_storage_objects", "gauge", "The older name of apiserver_resource_objects.");
    for kind in &kinds {
        out.sample(&format!(r#"resource="{kind}""#), snapshot.count(kind.collection()));
    }
}

fn write_build(out: &mut Exposition) {
    let version = status::version_info();
    let labels = [
        ("build_date", "buildDate"),
        ("compiler", "compiler"),
        ("git_commit", "gitCommit"),
        ("git_tree_state", "gitTreeState"),
        ("git_version", "gitVersion"),
        ("go_version", "goVersion"),
        ("major", "major"),
        ("minor", "minor"),
        ("platform", "platform"),
    ];
    let labels = labels.map(|(label, field)| format!("{label}={}", version[field])).join(",");
    out.family("kubernetes_build_info", "gauge", "Always 1, with what /version says as labels.").sample(&labels, 1);
}

fn write_health(out: &mut Exposition, shared: &State) {
    out.family("kubernetes_healthcheck", "gauge", "Whether each check of each health probe passes.");
    for (probe, check, passes) in status::check_results(shared.api.store.failure()) {
        out.sample(&format!(r#"name="{check}",type="{probe}""#), u8::from(passes));
    }
}
