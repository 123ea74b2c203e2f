//! Which controllers run, as `--controllers` says it.

use std::collections::BTreeMap;
use std::str::FromStr;

/// Each name, with the controllers that follow it unless they are named themselves.
const NAMES: &[(&str, &[&str])] = &[
    ("clusterrole-aggregation", &[]),
    ("cronjob", &[]),
    ("csrsigning", &[]),
    ("daemonset", &[]),
    ("deployment", &[]),
    ("disruption", &[]),
    ("endpoints", &["endpointslice", "endpointslicemirroring", "service-warnings"]),
    ("event-ttl", &[]),
    ("garbagecollector", &[]),
    ("ingress", &[]),
    ("job", &["job-tracking"]),
    ("kubernetes-service", &[]),
    ("loadbalancer", &[]),
    ("namespace", &[]),
    ("node", &["scheduler", "kubelet"]),
    ("persistentvolume-binder", &["default-storage-class"]),
    ("proxy", &[]),
    ("pv-protection", &[]),
    ("pvc-protection", &[]),
    ("replicaset", &[]),
    ("replicationcontroller", &[]),
    ("root-ca-cert-publisher", &[]),
    ("serviceaccount", &[]),
    ("statefulset", &[]),
    ("ttl-after-finished", &[]),
];

/// The name that a controller follows, which for most is their own.
pub(super) fn leader(name: &str) -> &str {
    NAMES.iter().find(|(_, followers)| followers.contains(&name)).map_or(name, |(leader, _)| leader)
}

/// Whether each name that was given, `*` included, is on.
#[derive(Clone, Debug)]
pub(crate) struct Switches(BTreeMap<String, bool>);

impl Switches {
    pub(super) fn is_on(&self, name: &str) -> bool {
        [name, leader(name), "*"].into_iter().find_map(|name| self.0.get(name)).copied().unwrap_or(false)
    }
}

impl FromStr for Switches {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let known = || NAMES.iter().flat_map(|(leader, followers)| [leader].into_iter().chain(*followers)).copied();
        let mut switches = BTreeMap::new();
        if list.trim() == "none" {
            return Ok(Self(switches));
        }
        for item in list.split(',').map(str::trim) {
            let (name, is_on) = item.strip_prefix('-').map_or((item, true), |name| (name, false));
            if item != "*" && !known().any(|known| known == name) {
                let known = known().collect::<Vec<_>>().join(", ");
                return Err(format!("there is no controller {name:?}; give `*`, `none`, or some of {known}"));
            }
            // As upstream, the first mention of a name decides.
            switches.entry(name.to_owned()).or_insert(is_on);
        }
        Ok(Self(switches))
    }
}
