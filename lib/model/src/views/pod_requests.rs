//! What a Pod asks of its node, as whole numbers: thousandths of a core for `cpu`, and units for the rest.

use std::collections::BTreeMap;

use crate::Quantity;

/// A list of resources, as it is stored.
pub(super) type ResourceList = BTreeMap<Box<str>, Option<String>>;

type Amounts = BTreeMap<Box<str>, u64>;

/// A quantity of a resource in that resource's unit, rounded up.
pub fn resource_amount(resource: &str, quantity: &Quantity) -> u64 {
    let unit: u128 = if resource == "cpu" { 1_000_000 } else { 1_000_000_000 };
    let billionths = quantity.billionths().map_or(u128::MAX, |it| it.try_into().unwrap_or(0));
    billionths.div_ceil(unit).try_into().unwrap_or(u64::MAX)
}

/// The most that a Pod needs at any one time. Each init container, given with whether it is a sidecar, runs beside the
/// sidecars before it, and the containers run beside all the sidecars. The Pod's own requests replace those figures.
pub(super) fn peak<'a>(
    init_containers: impl Iterator<Item = (&'a ResourceList, bool)>,
    containers: impl Iterator<Item = &'a ResourceList>,
    of_pod: &ResourceList,
    overhead: &ResourceList,
) -> Box<[(Box<str>, u64)]> {
    let (mut running, mut peak) = (Amounts::new(), Amounts::new());
    for (requests, is_sidecar) in init_containers {
        if is_sidecar {
            add(&mut running, requests);
        } else {
            let mut meanwhile = running.clone();
            add(&mut meanwhile, requests);
            raise(&mut peak, meanwhile);
        }
    }
    containers.for_each(|requests| add(&mut running, requests));
    raise(&mut peak, running);
    peak.retain(|name, _| !of_pod.contains_key(name));
    add(&mut peak, of_pod);
    add(&mut peak, overhead);
    peak.into_iter().filter(|(_, amount)| *amount > 0).collect()
}

fn add(total: &mut Amounts, list: &ResourceList) {
    for (name, text) in list {
        let quantity = text.as_ref().and_then(|text| text.parse().ok());
        let sum = total.entry(name.clone()).or_default();
        *sum = sum.saturating_add(quantity.map_or(0, |quantity| resource_amount(name, &quantity)));
    }
}

fn raise(peak: &mut Amounts, amounts: Amounts) {
    for (name, amount) in amounts {
        let highest = peak.entry(name).or_default();
        *highest = amount.max(*highest);
    }
}
