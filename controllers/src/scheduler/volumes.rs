//! What a Pod's claims require of its node.
//!
//! A bound claim's volume may be reachable from only some nodes. A claim that waits for its first consumer needs a free
//! volume that the node can reach, or a class that can make one there. That choice is written with the Pod's binding.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use kicksled_apiserver::registry::Write;
use kicksled_model::api::{
    Json, Lookup, NodeSelector, PersistentVolume, PersistentVolumeClaim, Pod, Resource, StorageClass, Stored,
    TopologySelectorTerm,
};
use kicksled_model::index;
use kicksled_model::well_known::{BOUND_BY_CONTROLLER, FOLDER_PROVISIONER, VOLUMES};
use kicksled_store::{Guard, Key, Prefix};

use super::devices;
use crate::framework::references::reference_to;
use crate::framework::writes::edit;
use crate::node::fit::is_selected_by;
use crate::volumes::ephemeral;
use crate::volumes::matching::{FreeVolumes, SELECTED_NODE, node_of};
use crate::{Entry, Snapshot};

const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

/// Why a Pod cannot be given any node yet.
pub(super) struct Obstacle {
    pub message: String,
    /// Whether kicksled is about to remove it, so that it is no cause for a warning.
    pub is_expected: bool,
}

/// What about its claims keeps a Pod from being given any node.
pub fn claim_obstacle(cluster: &Snapshot, pod: &Entry) -> Option<String> {
    let claims = Claims::of(cluster, &Pod::read(&pod.value), &BTreeSet::new(), &mut VolumeCache::default());
    claims.err().map(|obstacle| obstacle.message)
}

/// The names of a Pod's claims, each with whether it is that of an ephemeral volume.
pub(super) fn claim_names(pod: &Pod) -> impl Iterator<Item = (String, bool)> {
    pod.spec.volumes.iter().filter_map(|volume| match &volume.persistent_volume_claim {
        Some(source) => Some((source.claim_name.clone(), false)),
        None => ephemeral::claim_name(pod, volume).map(|name| (name, true)),
    })
}

#[derive(Default)]
pub(super) struct Claims<'a> {
    /// The names of those that only one Pod may use.
    pub exclusive: Vec<&'a str>,
    /// The node affinity of each volume that has been chosen already.
    affinities: Vec<NodeSelector>,
    /// The nodes that can reach the devices of each of its ResourceClaims.
    devices: Vec<NodeSelector>,
    unbound: Vec<Unbound<'a>>,
}

/// A claim that waits for its first consumer.
struct Unbound<'a> {
    claim: Stored<'a, PersistentVolumeClaim>,
    class: StorageClass,
    volumes: Fitting<'a>,
}

/// The free volumes that fit a claim, best first, with their node affinity.
type Fitting<'a> = Rc<[(&'a Entry, Option<Rc<NodeSelector>>)]>;

/// What one plan has read of the free volumes, so that it does not read them again for each waiting Pod.
#[derive(Default)]
pub(super) struct VolumeCache<'a> {
    affinities: BTreeMap<&'a Key, Option<Rc<NodeSelector>>>,
    /// By what a claim asks for.
    fitting: BTreeMap<String, Fitting<'a>>,
    /// How much the plan had given out when those lists were made.
    taken: usize,
}

impl<'a> Claims<'a> {
    /// `taken` has the volumes that the plan has given out.
    pub(super) fn of(
        cluster: &'a Snapshot,
        pod: &Pod,
        taken: &BTreeSet<Key>,
        cache: &mut VolumeCache<'a>,
    ) -> Result<Self, Obstacle> {
        let devices =
            devices::node_selectors(cluster, pod).map_err(|message| Obstacle { message, is_expected: false })?;
        let mut claims = Self { devices, ..Self::default() };
        let fail = |message, is_expected| Err(Obstacle { message, is_expected });
        for (name, is_ephemeral) in BTreeSet::from_iter(claim_names(pod)) {
            let claim = match cluster.find::<PersistentVolumeClaim>(&pod.metadata.namespace, &name) {
                Some(claim) => claim,
                None if is_ephemeral => {
                    let controller = "ephemeral volume controller";
                    return fail(
                        format!("waiting for {controller} to create the persistentvolumeclaim {name:?}"),
                        true,
                    );
                }
                None => return fail(format!("persistentvolumeclaim {name:?} not found"), false),
            };
            if claim.entry.value.is_deleting() {
                return fail(format!("persistentvolumeclaim {name:?} is being deleted"), false);
            } else if is_ephemeral && let Some(why) = ephemeral::not_owned(claim.entry, pod) {
                return fail(why, false);
            }
            let is_exclusive = claim.spec.access_modes.iter().any(|mode| mode == "ReadWriteOncePod");
            claims.exclusive.extend(is_exclusive.then(|| claim.entry.key.name()));

            let class = cluster.find::<StorageClass>("", claim.class()).map(|it| it.object).unwrap_or_default();
            let is_delayed = class.volume_binding_mode == "WaitForFirstConsumer" && claim.spec.volume_name.is_empty();
            if claim.status.phase != "Bound" && !is_delayed {
                let is_expected = class.provisioner == FOLDER_PROVISIONER;
                return fail(format!("pod has unbound immediate PersistentVolumeClaims: {name}"), is_expected);
            }
            match volume_of(cluster, &claim) {
                Some(volume) => claims.affinities.extend(node_affinity(volume)),
                None if is_delayed => {
                    let volumes = cache.fitting(cluster, &claim, taken);
                    claims.unbound.push(Unbound { claim, class, volumes });
                }
                None => {}
            }
        }
        // The smaller claims choose first, so that they leave the larger volumes.
        claims.unbound.sort_by_key(|it| it.claim.spec.resources.requests.get("storage").cloned());
        Ok(claims)
    }

    /// The keys of the claims that are still to get a volume.
    pub(super) fn unbound(&self) -> impl Iterator<Item = &'a Key> {
        self.unbound.iter().map(|it| &it.claim.entry.key)
    }

    /// The volume that each unbound claim would get on this node, or `None` where one would be provisioned.
    pub(super) fn volumes_on(&self, node: &Entry) -> Result<Vec<Option<&'a Entry>>, &'static str> {
        if !self.affinities.iter().all(|affinity| is_selected_by(affinity, node)) {
            return Err("node(s) didn't match PersistentVolume's node affinity");
        } else if !self.devices.iter().all(|selector| is_selected_by(selector, node)) {
            return Err("resourceclaim not available on the node");
        }
        let mut chosen: Vec<Option<&Entry>> = Vec::new();
        for unbound in &self.unbound {
            let free = unbound.volumes.iter().find(|(volume, affinity)| {
                affinity.as_ref().is_none_or(|it| is_selected_by(it, node))
                    && !chosen.iter().flatten().any(|other| other.key == volume.key)
            });
            if free.is_none() && !unbound.can_be_provisioned_on(node) {
                return Err("node(s) didn't find available persistent volumes to bind");
            }
            chosen.push(free.map(|(volume, _)| *volume));
        }
        Ok(chosen)
    }

    /// Gives each unbound claim its volume, or tells its provisioner the node.
    pub(super) fn writes(&self, node: &Entry) -> Vec<Write> {
        let choices = self.unbound.iter().zip(self.volumes_on(node).unwrap_or_default());
        let writes = choices.filter_map(|(Unbound { claim, .. }, volume)| match volume {
            Some(volume) => {
                let write = edit(volume, |volume: &mut PersistentVolume| {
                    volume.spec.claim_ref = Some(reference_to::<PersistentVolumeClaim>(claim.entry));
                    volume.metadata.annotations.insert(BOUND_BY_CONTROLLER.into(), "yes".into());
                });
                let held = index::storage::held_by(claim.entry.value.uid());
                let holds_none = Guard::NothingWith(Prefix::collection(VOLUMES), held);
                Some(write.guarded(Guard::unchanged(claim.entry)).guarded(holds_none))
            }
            None if claim.metadata.annotations.contains_key(SELECTED_NODE) => None,
            None => Some(edit(claim.entry, |claim: &mut PersistentVolumeClaim| {
                claim.metadata.annotations.insert(SELECTED_NODE.into(), node.key.name().into());
            })),
        });
        writes.collect()
    }
}

impl<'a> VolumeCache<'a> {
    fn fitting(&mut self, cluster: &'a Snapshot, claim: &PersistentVolumeClaim, taken: &BTreeSet<Key>) -> Fitting<'a> {
        // A Pod has few claims, so this many volumes that every node can reach are enough for all of them.
        const MAX_UNRESTRICTED: usize = 16;
        if claim.metadata.annotations.contains_key(SELECTED_NODE) {
            return Fitting::default();
        }
        if std::mem::replace(&mut self.taken, taken.len()) != taken.len() {
            self.fitting.clear();
        }
        let node = node_of(cluster, claim).map_or("", |node| node.key.name());
        let list = || {
            let (mut free, mut volumes, mut unrestricted) = (FreeVolumes::new(cluster), Vec::new(), 0);
            while unrestricted < MAX_UNRESTRICTED
                && let Some(volume) = free.take_best(claim)
            {
                if !taken.contains(&volume.key) {
                    let parse = || node_affinity(PersistentVolume::read(&volume.value)).map(Rc::new);
                    let affinity = self.affinities.entry(&volume.key).or_insert_with(parse).clone();
                    unrestricted += usize::from(affinity.is_none());
                    volumes.push((volume, affinity));
                }
            }
            volumes.into()
        };
        let needs = format!("{} {node} {}", claim.class(), claim.spec.to_json());
        self.fitting.entry(needs).or_insert_with(list).clone()
    }
}

impl Unbound<'_> {
    fn can_be_provisioned_on(&self, node: &Entry) -> bool {
        let allows = |term: &TopologySelectorTerm| {
            let mut wanted = term.match_label_expressions.iter();
            wanted.all(|it| it.values.iter().any(|value| node.value.label(&it.key) == Some(value)))
        };
        self.class.provisioner != NO_PROVISIONER
            && self.claim.metadata.annotations.get(SELECTED_NODE).is_none_or(|name| name == node.key.name())
            && (self.class.allowed_topologies.is_empty() || self.class.allowed_topologies.iter().any(allows))
    }
}

/// The volume that a claim names, or else one that names the claim.
fn volume_of(cluster: &Snapshot, claim: &Stored<PersistentVolumeClaim>) -> Option<PersistentVolume> {
    if !claim.spec.volume_name.is_empty() {
        return cluster.find("", &claim.spec.volume_name).map(|volume| volume.object);
    }
    let reserved = index::reserved_for(&claim.metadata.namespace, &claim.metadata.name);
    let is_for_it = |uid: &str| uid.is_empty() || uid == claim.metadata.uid;
    let mut volumes = cluster.with(&Prefix::collection(VOLUMES), &reserved).map(|it| PersistentVolume::read(&it.value));
    volumes.find(|volume| volume.spec.claim_ref.iter().all(|it| is_for_it(&it.uid)))
}

fn node_affinity(volume: PersistentVolume) -> Option<NodeSelector> {
    volume.spec.node_affinity.required
}
