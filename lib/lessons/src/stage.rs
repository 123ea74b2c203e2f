//! Plays a lesson's acts on a cluster that lasts as long as the lesson.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use jiff::Timestamp;
use kicksled_apiserver::registry::{self, DeleteOptions, Request, Subresource, Write};
use kicksled_explain::history::Line;
use kicksled_explain::stepping::Targets;
use kicksled_explain::{Explainer, proxy_nodes};
use kicksled_model::api::{EndpointSlice, Endpoints, Lookup, Pod, Service};
use kicksled_model::json::text;
use kicksled_model::patch::Patch;
use kicksled_model::{manifest, yaml};
use kicksled_store::{Key, Origin, Revision};

use super::{Lesson, Scene};
use crate::Error;
use crate::faulty::Shadow;

const TIMEOUT: Duration = Duration::from_secs(30);
const PIPELINE: [&str; 4] = [Service::COLLECTION, Pod::COLLECTION, Endpoints::COLLECTION, EndpointSlice::COLLECTION];

pub(super) struct File {
    pub name: &'static str,
    pub text: &'static str,
}

pub(super) enum Action {
    Apply(File),
    /// A core kind in the singular, and a name.
    Delete(&'static str, &'static str),
    /// Sets the status of a Pod.
    SetStatus(&'static str, File),
    PauseEndpoints,
    ResumeEndpoints,
}

pub(super) struct Stage<'a> {
    pub live: &'a Explainer,
    pub shadow: Shadow,
    /// The revision before the first act.
    pub start: Revision,
    /// The ClusterIP of each Service that has existed, since a deleted one can still be asked for.
    pub addresses: BTreeMap<String, Ipv4Addr>,
    is_paused: bool,
}

pub(super) async fn play(lesson: &Lesson, live: &Explainer) -> Result<Vec<Scene>, Error> {
    let first = live.api.store.snapshot();
    let node = proxy_nodes(&live.nodes).into_iter().next().ok_or("the cluster has no node")?;
    let (start, shadow) = (first.revision(), Shadow::new(lesson.faulty, node, first));
    let mut stage = Stage { live, shadow, start, addresses: BTreeMap::new(), is_paused: false };
    let mut scenes = Vec::new();

    for act in lesson.acts {
        let before = live.api.store.snapshot().revision();
        for action in act.actions {
            stage.perform(action).await?;
            stage.follow().await?;
        }
        let mut observations = Vec::new();
        for (question, right) in act.questions {
            observations.push(stage.ask(question, right).await?);
        }
        let after = live.api.store.snapshot();
        let changes = after.history().filter(|it| it.revision > before && PIPELINE.contains(&it.key.collection()));
        scenes.push(Scene {
            narration: act.narration,
            commands: act.actions.iter().map(Action::as_typed).collect(),
            lines: changes.map(|change| Line::of(&live.api.catalog(), change, false)).collect(),
            picture: live.picture(None, ""),
            observations,
        });
    }
    Ok(scenes)
}

impl Action {
    fn as_typed(&self) -> (String, Option<&'static str>) {
        match self {
            Self::Apply(File { name, text }) => (format!("kubectl apply -f {name}"), Some(text)),
            Self::Delete(kind @ "pod", name) => (format!("kubectl delete {kind} {name} --force"), None),
            Self::Delete(kind, name) => (format!("kubectl delete {kind} {name}"), None),
            Self::SetStatus(pod, File { name, text }) => {
                (format!("kubectl patch pod {pod} --subresource status --patch-file {name}"), Some(text))
            }
            Self::PauseEndpoints => ("kicksled pause endpoints".to_owned(), None),
            Self::ResumeEndpoints => ("kicksled resume endpoints".to_owned(), None),
        }
    }
}

impl Stage<'_> {
    async fn perform(&mut self, action: &Action) -> Result<(), Error> {
        let key = |collection: &str, name| Key::new(collection, "default", name);
        match action {
            Action::Apply(file) => {
                let documents = manifest::parse(file.text.as_bytes()).map_err(|why| format!("{}: {why}", file.name))?;
                for manifest::Document { value, .. } in documents {
                    let kind = self.live.api.catalog().by_type(text(&value["apiVersion"]), text(&value["kind"]));
                    let kind = kind.ok_or(format!("{} has an unknown kind", file.name))?;
                    let key = kind.key("default", text(&value["metadata"]["name"]));
                    self.write(Write::new(key, registry::Action::Apply { config: value, force: true })).await?;
                }
                Ok(())
            }
            Action::Delete(kind, name) => {
                let at_once = DeleteOptions { grace_period_seconds: Some(0), ..DeleteOptions::default() };
                self.write(Write::new(key(&format!("{kind}s"), name), registry::Action::Delete(at_once))).await
            }
            Action::SetStatus(name, file) => {
                let status = yaml::parse(file.text.as_bytes()).map_err(|why| format!("{}: {why}", file.name))?.value;
                let patch = registry::Action::Patch(Patch::Merge(status));
                self.write(Write::new(key(Pod::COLLECTION, name), patch).to(Subresource::Status)).await
            }
            Action::PauseEndpoints | Action::ResumeEndpoints => {
                self.is_paused = matches!(action, Action::PauseEndpoints);
                let endpoints = Targets { names: vec!["endpoints"], alone: false };
                Ok(self.live.set_paused(&endpoints, self.is_paused).await.map(drop)?)
            }
        }
    }

    async fn write(&self, write: Write) -> Result<(), Error> {
        let api = &self.live.api;
        let kind = api.catalog().by_collection(write.key.collection()).ok_or(format!("{} is of no kind", write.key))?;
        Ok(api.write(&Request::new(kind, write, Origin::new("lesson"))).await.map(drop)?)
    }

    /// Lets the cluster react, and then the faulty part. Its controller sleeps for as long as the real one does.
    async fn follow(&mut self) -> Result<(), Error> {
        self.live.api.store.at_rest(TIMEOUT).await?;
        let cluster = self.live.api.store.snapshot();
        self.shadow.follow(&cluster)?;
        if !self.is_paused {
            self.shadow.reconcile(&self.live.api.registry, Timestamp::now());
        }
        for service in cluster.list::<Service>(Some("default")) {
            self.addresses.extend(service.cluster_ip().map(|ip| (service.metadata.name.clone(), ip)));
        }
        Ok(())
    }
}
