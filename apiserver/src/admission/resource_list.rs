//! Arithmetic on lists of resources, and what a Pod needs in all. Amounts keep their notation, since users read them
//! in quotas and in errors.

use std::collections::BTreeMap;

use kicksled_model::Quantity;
use kicksled_model::api::{Container, Pod, ResourceRequirements};

/// Amounts by the resource's name.
pub type ResourceList = BTreeMap<String, Quantity>;

/// Chooses either the requests or the limits.
pub(super) type Side = fn(&ResourceRequirements) -> &ResourceList;

pub(super) const REQUESTS: Side = |resources| &resources.requests;
pub(super) const LIMITS: Side = |resources| &resources.limits;

/// An amount of over 38 digits is not changed by adding a smaller one.
pub fn sum(one: &Quantity, other: &Quantity) -> Quantity {
    one.checked_add(other).filter(|_| !one.is_zero()).unwrap_or_else(|| one.max(other).clone())
}

/// By how much `one` is the larger, which is zero if it is not.
pub fn excess(one: &Quantity, other: &Quantity) -> Quantity {
    if one <= other {
        return Quantity::default();
    }
    format!("-{other}").parse().ok().and_then(|negated| one.checked_add(&negated)).unwrap_or_else(|| one.clone())
}

pub(super) fn whole(count: impl Into<u128>) -> Quantity {
    count.into().to_string().parse().expect("a whole number is a quantity")
}

pub(super) fn add(total: &mut ResourceList, more: &ResourceList) {
    for (name, amount) in more {
        let total = total.entry(name.clone()).or_default();
        *total = sum(total, amount);
    }
}

pub(super) fn raise(highest: &mut ResourceList, other: &ResourceList) {
    for (name, amount) in other {
        if highest.get(name).is_none_or(|highest| amount > highest) {
            highest.insert(name.clone(), amount.clone());
        }
    }
}

/// The most that a Pod has at any one time, given what each container has. An init container runs beside the sidecars
/// before it, and the containers run beside all the sidecars. The Pod's own figures replace the result.
pub(super) fn of_pod(pod: &Pod, side: Side, of_container: impl Fn(&Container) -> ResourceList) -> ResourceList {
    let (mut running, mut peak) = (ResourceList::new(), ResourceList::new());
    for container in &pod.spec.init_containers {
        let mut own = of_container(container);
        if container.is_sidecar() {
            add(&mut running, &own);
        } else {
            for (name, amount) in &mut own {
                *amount = sum(amount, &running.get(name).cloned().unwrap_or_default());
            }
            raise(&mut peak, &own);
        }
    }
    pod.spec.containers.iter().for_each(|container| add(&mut running, &of_container(container)));
    raise(&mut running, &peak);
    running.extend(pod.spec.resources.iter().flat_map(|resources| side(resources).clone()));
    running
}
