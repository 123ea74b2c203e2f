//! Tries every manifest on a private copy of the snapshot, before the cluster starts.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use futures_util::FutureExt;
use jiff::Timestamp;
use kicksled_apiserver::registry::{
    Action, Answer, NAMESPACES, Registry, Request, SYSTEM_NAMESPACES, Subresource, Write,
};
use kicksled_apiserver::{Catalog, Stop, establish};
use kicksled_model::Object;
use kicksled_model::well_known::SYSTEM_PRIORITIES;
use kicksled_store::{Key, Snapshot, Transaction};
use serde_json::{Value, json};

use super::apply::{Target, apply, identity, request};
use super::deferred::Deferred;
use super::order::{is_prerequisite, is_webhook_configuration, rank};
use super::{Manifest, refuse};

/// What a start is to write.
pub struct Plan {
    /// They give the cluster its built-in objects and the manifests' objects, if made next.
    pub commits: Vec<Transaction<Object>>,
    pub deferred: Deferred,
}

pub fn plan(registry: &Registry, snapshot: Snapshot<Object>, mut manifests: Vec<Manifest>) -> Result<Plan, String> {
    let mut dry_run = DryRun { registry, snapshot, commits: Vec::new(), warnings: BTreeSet::new() };
    for (key, object) in built_in() {
        if let (None, Some(kind)) = (dry_run.snapshot.get(&key), registry.catalog().by_collection(key.collection())) {
            let create = Write::new(key, Action::Create(object)).without_webhooks();
            dry_run.try_write(&request(&kind, create)).map_err(|why| why.to_string())?;
        }
    }
    dry_run.warnings.extend(manifests.iter().filter_map(Manifest::duplicates_warning));
    let last: BTreeMap<_, usize> = manifests.iter().map(|manifest| identity(&manifest.value)).zip(0..).collect();
    for (index, manifest) in manifests.iter_mut().enumerate() {
        manifest.is_superseded = last.get(&identity(&manifest.value)) != Some(&index);
    }
    // Nothing moves past a webhook's configuration, which is to hear of what follows it and of nothing before it. What
    // then comes before something that it needs is tried again.
    let is_split = manifests.iter().any(|manifest| is_webhook_configuration(&manifest.value));
    for part in manifests.split_mut(|manifest| is_webhook_configuration(&manifest.value)) {
        part.sort_by_key(|manifest| rank(&manifest.value));
    }
    let mut failures = dry_run.apply_all(manifests);
    if is_split {
        failures.sort_by_key(|(manifest, _)| rank(&manifest.value));
        failures = dry_run.apply_all(failures.into_iter().map(|(manifest, _)| manifest).collect());
    }

    // What is refused for want of a Namespace or a definition that waits for a webhook must wait too.
    let all_wait = failures.iter().any(|(manifest, why)| why.needs_webhooks() && is_prerequisite(&manifest.value));
    let (waiting, refused): (Vec<_>, Vec<_>) =
        failures.into_iter().partition(|(_, why)| all_wait || why.needs_webhooks());
    refuse(refused.iter().map(|(manifest, why)| format!("{}: {why}", manifest.location)).collect())?;
    dry_run.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let deferred = Deferred(waiting.into_iter().map(|(manifest, _)| manifest).collect());
    Ok(Plan { commits: dry_run.commits, deferred })
}

struct DryRun<'a> {
    registry: &'a Registry,
    snapshot: Snapshot<Object>,
    commits: Vec<Transaction<Object>>,
    warnings: BTreeSet<String>,
}

impl DryRun<'_> {
    /// Returns the manifests that could not be applied. They have changed nothing.
    fn apply_all(&mut self, manifests: Vec<Manifest>) -> Vec<(Manifest, Stop)> {
        let failure = |manifest: Manifest| {
            let (snapshot, commits) = (self.snapshot.clone(), self.commits.len());
            let why = apply(self, &manifest).now_or_never().expect("a dry run waits for nothing").err()?;
            self.snapshot = snapshot;
            self.commits.truncate(commits);
            Some((manifest, why))
        };
        manifests.into_iter().filter_map(failure).collect()
    }

    fn try_write(&mut self, attempt: &Request) -> Result<(), Stop> {
        let prepared = self.registry.prepare(&self.snapshot, attempt, Timestamp::now(), &mut Rng::new())?;
        let Answer { key, warnings, .. } = prepared.answer;
        self.warnings.extend(warnings);
        if let Some(transaction) = prepared.transaction {
            self.snapshot.rehearse(transaction.clone())?;
            self.commits.push(transaction);
        }
        let follow_up = establish(self.registry.catalog(), &self.snapshot, &key, Timestamp::now());
        let follow_up = follow_up.filter(|_| attempt.write.subresource == Subresource::None);
        follow_up.map_or(Ok(()), |write| self.try_write(&request(&attempt.kind, write)))
    }
}

impl Target for DryRun<'_> {
    fn now(&self) -> (Snapshot<Object>, Catalog) {
        (self.snapshot.clone(), self.registry.catalog().at(&self.snapshot))
    }

    async fn write(&mut self, request: &Request) -> Result<(), Stop> {
        self.try_write(request)
    }
}

/// What every cluster has from its first moment.
fn built_in() -> impl Iterator<Item = (Key, Value)> {
    let namespaces =
        SYSTEM_NAMESPACES.map(|name| (Key::new(NAMESPACES, "", name), json!({"metadata": {"name": name}})));
    let classes = SYSTEM_PRIORITIES.map(|(name, value)| {
        (Key::new("priorityclasses.scheduling.k8s.io", "", name), json!({"metadata": {"name": name}, "value": value}))
    });
    namespaces.into_iter().chain(classes).chain(kicksled_apiserver::default_roles())
}
