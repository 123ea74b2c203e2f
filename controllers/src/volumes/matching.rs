//! Which free volume a claim gets: of those that fit, the one with the fewest access modes, and then the smallest.
//!
//! Claims that are planned from one snapshot would all choose the same volume, and only one could win. So each class
//! also has a [plan](bind_class) of its own, which serves all of its waiting claims at once.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kicksled_apiserver::registry::Write;
use kicksled_model::api::{Json, Node, PersistentVolume, PersistentVolumeClaim, Pod, Resource};
use kicksled_model::index;
use kicksled_model::index::storage::{self, MODE_SETS, access_modes, free_group, size};
use kicksled_model::selector::LabelSelector;
use kicksled_model::well_known::{STORAGE_CLASSES, VOLUMES};
use kicksled_store::{Key, Prefix};

use super::claim::{Claim, is_unused, waits_for_consumer};
use crate::node::fit::is_selected_by;
use crate::{Entry, Snapshot};

/// The annotation by which the scheduler tells a claim's provisioner where the volume is needed.
pub(crate) const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

/// If no more volumes than this have a label that a claim selects, it looks only at those.
const MAX_RARELY_LABELLED: usize = 16;

/// The key under which a volume's or a claim's class is planned. The StorageClass need not exist.
pub(super) fn class_key(class: &str) -> Key {
    Key::new(STORAGE_CLASSES, "", class)
}

/// Gives the waiting claims of a class a free volume each, smallest claim first, for as long as there are any.
pub(super) fn bind_class(cluster: &Snapshot, class: &Key, now: Timestamp) -> Vec<Write> {
    let (mut free, mut writes) = (FreeVolumes::new(cluster), Vec::new());
    let needs_consumer = waits_for_consumer(cluster, class.name());
    // This is advanced once for each volume that is taken, to see whether any is left.
    let mut remaining = cluster.with_terms(&storage::free_in_class(class.name()), None);
    let mut is_any_left = remaining.next().is_some();
    for (_, entry) in cluster.with_terms(&storage::waiting_group(class.name()), None) {
        if !is_any_left {
            break;
        }
        if needs_consumer && is_unused(cluster, &entry.key) {
            continue;
        }
        if let Some(write) = Claim::new(cluster, entry, now).take_unless_reserved(&mut free) {
            writes.push(write);
            is_any_left = remaining.next().is_some();
        }
    }
    writes
}

/// The free volumes of a snapshot, without those that one plan has given out. It must be asked for the smaller claims
/// first.
pub(crate) struct FreeVolumes<'a> {
    cluster: &'a Snapshot,
    taken: BTreeSet<&'a Key>,
    /// By group, and by selector and node, the last volume that was taken. No later claim can use one that comes before it.
    positions: BTreeMap<(String, String), (&'a str, &'a Key)>,
}

/// A volume that fits, and its place in the index.
struct Candidate<'a> {
    group: String,
    term: &'a str,
    volume: &'a Entry,
}

impl<'a> FreeVolumes<'a> {
    pub(crate) fn new(cluster: &'a Snapshot) -> Self {
        Self { cluster, taken: BTreeSet::new(), positions: BTreeMap::new() }
    }

    pub(crate) fn take_best(&mut self, claim: &PersistentVolumeClaim) -> Option<&'a Entry> {
        let (cluster, spec, selector) = (self.cluster, &claim.spec, claim.spec.selector.to_json());
        let node = node_of(cluster, claim);
        let selector_text = format!("{selector} {}", node.map_or("", |node| node.key.name()));
        let least = size(&spec.resources.requests);
        let selector = LabelSelector::from_field(&selector).unwrap_or_default();
        let is_usable = |volume: &Entry| {
            selector.matches(|key| volume.value.label(key))
                && !self.taken.contains(&volume.key)
                && node.is_none_or(|node| is_reachable(volume, node))
        };
        let labelled = |(key, value)| cluster.with(&Prefix::collection(VOLUMES), &index::labelled(key, value));
        let rare = selector.equalities().find(|label| labelled(*label).nth(MAX_RARELY_LABELLED).is_none());

        let smallest_in = |group: String| {
            let (lowest, no_key) = (group.clone() + &least, Key::new("", "", ""));
            let (term, volume) = match rare {
                Some(label) => labelled(label)
                    .filter_map(|volume| Some((volume.terms().find(|term| term.starts_with(&group))?, volume)))
                    .filter(|(term, volume)| **term >= *lowest && is_usable(volume))
                    .min_by_key(|(term, _)| *term)?,
                None => {
                    let last = self.positions.get(&(group.clone(), selector_text.clone())).copied();
                    let after = last.max(Some((&lowest, &no_key)));
                    cluster.with_terms(&group, after).find(|(_, volume)| is_usable(volume))?
                }
            };
            Some(Candidate { group, term, volume })
        };
        let (class, wanted) = (claim.class(), access_modes(&spec.access_modes));
        let (_, best) = MODE_SETS
            .filter(|modes| modes & wanted == wanted)
            .filter_map(|modes| Some((modes, smallest_in(free_group(class, &spec.volume_mode, modes))?)))
            .min_by_key(|(modes, found)| (modes.count_ones(), &found.term[found.group.len()..], &found.volume.key))?;
        self.taken.insert(&best.volume.key);
        self.positions.insert((best.group, selector_text), (best.term, &best.volume.key));
        Some(best.volume)
    }
}

/// The node on which a claim is needed, if one has been chosen for it or for a Pod that uses it.
pub(crate) fn node_of<'a>(cluster: &'a Snapshot, claim: &PersistentVolumeClaim) -> Option<&'a Entry> {
    let pods = Prefix::scope(Pod::COLLECTION, &claim.metadata.namespace);
    let of_pod = || Some(&*cluster.with(&pods, &index::using_claim(&claim.metadata.name)).next()?.value.pod().node);
    let name = claim.metadata.annotations.get(SELECTED_NODE).map(String::as_str).or_else(of_pod)?;
    cluster.get(&Key::new(Node::COLLECTION, "", name)).map(|node| &**node)
}

fn is_reachable(volume: &Entry, node: &Entry) -> bool {
    let affinity = PersistentVolume::read(&volume.value).spec.node_affinity.required;
    affinity.is_none_or(|selector| is_selected_by(&selector, node))
}
