//! The optional plugins that change or refuse Pods.

use std::collections::BTreeSet;

use kicksled_model::json::{items, text};
use serde_json::{Value, json};

use crate::admission::CONTAINER_LISTS;
use crate::admission::fields::{add_once, set_if_absent};
use crate::admission::is_extended;
use crate::admission::{Attributes, Context, Operation, Plugin, Stop};

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    CONTAINER_LISTS.iter().flat_map(|list| items(&pod["spec"][list]))
}

/// Makes a Pod pull its images, so that it cannot use one that another Pod's credentials have pulled.
pub(in crate::admission) struct AlwaysPullImages;

impl Plugin for AlwaysPullImages {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.saves("pods")
    }

    fn mutate(&self, request: &Attributes<'_>, pod: &mut Value, _: &mut Context<'_>) -> Result<(), Stop> {
        if has_new_image(pod, request.old) {
            for list in CONTAINER_LISTS {
                let containers = pod["spec"][list].as_array_mut().into_iter().flatten();
                containers.for_each(|container| container["imagePullPolicy"] = "Always".into());
            }
        }
        Ok(())
    }

    fn validate(&self, request: &Attributes<'_>, pod: &Value, _: &mut Context<'_>) -> Result<(), Stop> {
        if has_new_image(pod, request.old) && containers(pod).any(|it| it["imagePullPolicy"] != "Always") {
            return Err(request.forbid(pod, "each container's imagePullPolicy must be Always"));
        }
        Ok(())
    }
}

fn has_new_image(pod: &Value, old: &Value) -> bool {
    let known = BTreeSet::from_iter(containers(old).map(|container| text(&container["image"])));
    containers(pod).any(|container| !known.contains(text(&container["image"])))
}

/// Lets a Pod that asks for a device tolerate the taint that has the device's name.
pub(in crate::admission) struct ExtendedResourceToleration;

impl Plugin for ExtendedResourceToleration {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.saves("pods")
    }

    fn mutate(&self, _: &Attributes<'_>, pod: &mut Value, _: &mut Context<'_>) -> Result<(), Stop> {
        let requests = containers(pod).filter_map(|container| container["resources"]["requests"].as_object());
        let names = requests.flat_map(|requests| requests.keys()).filter(|name| is_extended(name));
        for name in BTreeSet::from_iter(names.cloned()) {
            add_once(
                &mut pod["spec"]["tolerations"],
                json!({"key": name, "operator": "Exists", "effect": "NoSchedule"}),
            );
        }
        Ok(())
    }
}

/// Keeps one Pod from claiming more than a node for itself.
pub(in crate::admission) struct LimitPodHardAntiAffinityTopology;

impl Plugin for LimitPodHardAntiAffinityTopology {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.saves("pods")
    }

    fn validate(&self, request: &Attributes<'_>, pod: &Value, _: &mut Context<'_>) -> Result<(), Stop> {
        const ALLOWED: &str = "kubernetes.io/hostname";
        let terms = &pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        items(terms).map(|term| text(&term["topologyKey"])).find(|key| *key != ALLOWED).map_or(Ok(()), |key| {
            let field = "affinity.PodAntiAffinity.RequiredDuringScheduling";
            Err(request.forbid(pod, &format!("{field} has TopologyKey {key} but only key {ALLOWED} is allowed")))
        })
    }
}

/// Gives a Pod the node selector in its namespace's annotation.
pub(in crate::admission) struct PodNodeSelector;

impl Plugin for PodNodeSelector {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.is(Operation::Create, "pods")
    }

    fn mutate(&self, request: &Attributes<'_>, pod: &mut Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        const ANNOTATION: &str = "scheduler.alpha.kubernetes.io/node-selector";
        let selector = cx.namespace(request)?.and_then(|it| it.field(&["metadata", "annotations", ANNOTATION]));
        for pair in selector.iter().flat_map(|selector| selector.split_terminator(',')) {
            let Some((label, value)) = pair.split_once('=').map(|(label, value)| (label.trim(), value.trim())) else {
                return Err(request.forbid(pod, &format!("the namespace's {ANNOTATION} must be a list of LABEL=VALUE")));
            };
            set_if_absent(&mut pod["spec"]["nodeSelector"][label], value.into());
            if pod["spec"]["nodeSelector"][label] != value {
                return Err(
                    request.forbid(pod, "pod node label selector conflicts with its namespace node label selector")
                );
            }
        }
        Ok(())
    }
}
