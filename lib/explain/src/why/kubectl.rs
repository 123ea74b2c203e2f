//! The commands that a fix is made of. Every word that comes from an object is quoted for the shell.

use kicksled_controllers::Edit;
use kicksled_model::api::{Deployment, IntOrString, ServicePort};
use kicksled_model::well_known::SIMULATED_RUNTIME;
use kicksled_store::Key;
use serde_json::{Value, json};

use super::{Candidate, Diagnosis};
use crate::words::labels;
use crate::{Entry, Snapshot, shell_word, workload};

/// `verb` is given as it is typed, as in `set image`.
pub(super) fn on(verb: &str, key: &Key, arguments: &[&str]) -> String {
    let plural = key.collection().split('.').next().unwrap_or_default();
    let kind = plural.strip_suffix('s').filter(|_| plural != "endpoints").unwrap_or(plural);
    within(key.scope(), verb, &[&[&*format!("{kind}/{}", key.name())], arguments].concat())
}

pub(super) fn within(namespace: &str, verb: &str, arguments: &[&str]) -> String {
    let scope = if namespace.is_empty() { String::new() } else { format!("-n {} ", shell_word(namespace)) };
    format!("kubectl {scope}{verb} {}", Vec::from_iter(arguments.iter().map(|word| shell_word(word))).join(" "))
}

pub(super) fn merge(key: &Key, patch: &Value) -> String {
    on("patch", key, &["--type", "merge", "-p", &patch.to_string()])
}

pub(super) fn set(Edit { key, pointer, value }: Edit) -> String {
    on("patch", &key, &["--type", "json", "-p", &json!([{"op": "add", "path": pointer, "value": value}]).to_string()])
}

pub(super) fn create(manifest: &Value) -> String {
    format!("echo {} | kubectl create -f -", shell_word(&manifest.to_string()))
}

/// The container port that a Service's port would find.
pub(super) fn declaration(port: &ServicePort) -> Value {
    match &port.target_port {
        IntOrString::String(name) => json!({"containerPort": port.port, "protocol": port.protocol, "name": name}),
        _ => json!({"containerPort": port.likely_target(), "protocol": port.protocol}),
    }
}

/// The workload whose template a Pod comes from, or the Pod itself. That is where a permanent change must be made.
pub(super) fn source_of<'a>(cluster: &'a Snapshot, pod: &'a Entry) -> &'a Entry {
    let owner_of = |entry: &&'a Entry| {
        let owner = entry.value.owners().iter().find(|owner| owner.controller)?;
        let (_, collection) = workload::KINDS.iter().find(|(kind, _)| *kind == owner.kind)?;
        cluster.get(&Key::new(collection, pod.key.scope(), &owner.name)).map(|found| &**found)
    };
    // No more than a ReplicaSet and its Deployment, since owners may form a cycle.
    std::iter::successors(Some(pod), owner_of).take(3).last().unwrap_or(pod)
}

impl Diagnosis<'_> {
    /// Commands that make a Pod again with another spec, which cannot be changed in place. `patch` is to that.
    pub(super) fn remake(&self, candidate: &Candidate<'_>, patch: Value) -> Vec<String> {
        if source_of(self.cluster, candidate.entry).key == candidate.entry.key {
            return vec![self.run_another(candidate, patch["runtimeClassName"] == SIMULATED_RUNTIME)];
        }
        self.renew(candidate, |source| merge(source, &json!({"spec": {"template": {"spec": patch}}})))
    }

    /// The same, with any command that changes a workload's template. For a Pod that has none, another is started.
    pub(super) fn renew(&self, candidate: &Candidate<'_>, change: impl FnOnce(&Key) -> String) -> Vec<String> {
        let (pod, source) = (&candidate.entry.key, source_of(self.cluster, candidate.entry));
        if source.key == *pod {
            return vec![self.run_another(candidate, false)];
        }
        // Only a Deployment replaces a Pod that is not ready by itself.
        let push = match source.key.collection() {
            Deployment::COLLECTION => workload::is_paused(source).then(|| on("rollout resume", &source.key, &[])),
            _ => Some(on("delete", pod, &["--ignore-not-found"])),
        };
        [change(&source.key)].into_iter().chain(push).collect()
    }

    /// Starts a Pod with the same image. It is simulated if that is asked for, here or by the first Pod.
    pub(super) fn run_another(&self, Candidate { pod, .. }: &Candidate<'_>, is_simulated: bool) -> String {
        let image = pod.spec.containers.first().map_or("IMAGE", |it| &it.image);
        self.run_a_pod(image, is_simulated || pod.spec.runtime_class_name == SIMULATED_RUNTIME)
    }

    /// Starts a Pod that the Service would select and reach.
    pub(super) fn run_a_pod(&self, image: &str, is_simulated: bool) -> String {
        let is_free = |name: &String| self.cluster.get(&Key::new("pods", self.key.scope(), name)).is_none();
        let name = (1..).map(|number| format!("{}-{number}", self.key.name())).find(is_free).unwrap_or_default();
        let (spec, image_flag) = (&self.service.spec, format!("--image={image}"));
        let labels = format!("--labels={}", labels(&spec.selector));
        let ports = Vec::from_iter(spec.ports.iter().map(declaration));
        let mut overrides = json!({"spec": {"containers": [{"name": name, "image": image, "ports": ports}]}});
        let has_named_port = spec.ports.iter().any(|port| matches!(port.target_port, IntOrString::String(_)));
        if is_simulated {
            overrides["spec"]["runtimeClassName"] = SIMULATED_RUNTIME.into();
        }
        let overrides = (has_named_port || is_simulated).then(|| format!("--overrides={overrides}"));
        within(self.key.scope(), "run", &[&[&*name, &image_flag, &labels], overrides.as_deref().as_slice()].concat())
    }
}
