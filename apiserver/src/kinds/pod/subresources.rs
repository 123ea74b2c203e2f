//! The two ways to change a running Pod's containers: adding one to debug with, and resizing those that it has.

use std::collections::HashMap;

use serde_json::Value;

use super::{defaults, is_sidecar, spec, status};
use crate::cursor::{Cursor, Edit};
use crate::kinds::strategy::SubresourceStrategy;

pub(super) const STRATEGIES: &[SubresourceStrategy] = &[
    SubresourceStrategy { name: "ephemeralcontainers", take: take_ephemeral, validate: validate_ephemeral },
    SubresourceStrategy { name: "resize", take: take_sizes, validate: validate_sizes },
];

const RESIZABLE_LISTS: [&str; 2] = ["containers", "initContainers"];

/// A mirror Pod only shows what a node runs from a file of its own.
fn refuse_mirror(pod: Cursor) {
    let is_mirror = pod.at("metadata").at("annotations").at("kubernetes.io/config.mirror").is_set();
    pod.only_if(!is_mirror, "a static Pod cannot be changed through the API");
}

fn take_ephemeral(mut pod: Edit, sent: Cursor) {
    pod.at("spec").copy("ephemeralContainers", sent.at("spec"));
    defaults::drop_disabled(pod.at("spec"));
}

fn validate_ephemeral(pod: Cursor, old: Cursor) {
    spec::validate(pod, &[]);
    refuse_mirror(pod);
    let list = pod.at("spec").at("ephemeralContainers");
    let by_name: HashMap<_, _> = list.items().map(|container| (container.at("name").str(), container)).collect();
    for before in old.at("spec").at("ephemeralContainers").items() {
        let name = before.at("name").str();
        if !by_name.get(name).is_some_and(|container| container.equals(before)) {
            list.forbidden(format_args!("the ephemeral container {name:?} may not be changed or removed"));
        }
    }
}

fn names(list: Cursor<'_>) -> impl Iterator<Item = &str> {
    list.items().map(|container| container.at("name").str())
}

fn take_sizes(mut pod: Edit, sent: Cursor) {
    let (mut spec, sent) = (pod.at("spec"), sent.at("spec"));
    for list in RESIZABLE_LISTS {
        if !names(spec.get(list)).eq(names(sent.at(list))) {
            // Left for validation to refuse.
            spec.copy(list, sent);
        }
        for (mut container, sent) in spec.each(list).zip(sent.at(list).items()) {
            container.copy("resources", sent).copy("resizePolicy", sent);
        }
    }
}

fn validate_sizes(pod: Cursor, old_pod: Cursor) {
    let (spec, old) = (pod.at("spec"), old_pod.at("spec"));
    spec::validate(pod, &[]);
    refuse_mirror(pod);
    spec.only_if(spec.at("os").at("name").str() != "windows", "a Windows Pod cannot be resized");
    spec.only_if(!spec.at("resources").is_set(), "a Pod whose containers share resources cannot be resized");
    spec.must(status::qos_class(spec) == status::qos_class(old), "a resize may not change the Pod's QoS class");
    // A node that can resize a container reports its present size.
    let running = old_pod.at("status").at("containerStatuses").items().find(|it| it.at("state").at("running").is_set());
    spec.only_if(running.is_none_or(|it| it.at("resources").is_set()), "the Pod's node cannot resize containers");

    for list in RESIZABLE_LISTS {
        if !names(spec.at(list)).eq(names(old.at(list))) {
            spec.at(list).forbidden("a resize may not add, remove, rename or reorder containers");
            continue;
        }
        for (container, before) in spec.at(list).items().zip(old.at(list).items()) {
            let (now, was) = (container.at("resources"), before.at("resources"));
            if list == "initContainers" && !is_sidecar(container) {
                spec.only_if(container.equals(before), "of the init containers, only sidecars can be resized");
                continue;
            }
            spec.only_if(fixed_resources(now) == fixed_resources(was), "only cpu and memory can be resized");
            for side in ["requests", "limits"] {
                if was.at(side).entries().any(|(name, _)| !now.at(side).at(name).is_set()) {
                    now.at(side).forbidden("an amount may be changed, but not removed");
                }
            }
        }
    }
}

fn fixed_resources(resources: Cursor<'_>) -> ([HashMap<&str, &str>; 2], &Value) {
    let others = |side| {
        let amounts = resources.at(side).entries().filter(|(name, _)| !matches!(*name, "cpu" | "memory"));
        amounts.map(|(name, amount)| (name, amount.str())).collect()
    };
    (["requests", "limits"].map(others), resources.at("claims").value())
}
