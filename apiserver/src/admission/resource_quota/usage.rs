//! What one object counts for in a quota, and which scopes it is in. The plugin and the controller both ask here.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kicksled_model::api::{PersistentVolumeClaim, Pod, Resource, ResourceQuotaSpec, Service};
use kicksled_model::json::{items, text};
use kicksled_model::well_known::CLAIMS;
use kicksled_model::{Object, Quantity};
use serde::Deserialize;
use serde_json::Value;

use super::pod;
use crate::admission::resource_list::{ResourceList, add, raise, whole};
use crate::resource_names::{COUNTED_BY_PLURAL, DEVICE_CLAIMS, OF_DEVICE_CLASS, OF_STORAGE_CLASS};

/// A claim for all the devices of a class counts as the most that any claim can be given.
const MAX_DEVICES: u64 = 32;

#[derive(Default, PartialEq)]
pub struct Usage {
    /// Under each name by which a quota can limit them.
    pub amounts: ResourceList,
    /// When a deleted Pod that is still there stops using anything but `count/pods`.
    pub ends_at: Option<Timestamp>,
    /// Each scope that the kind has, with the object's values for it, as if it were a label.
    pub(super) scopes: Vec<(&'static str, Vec<String>)>,
    /// The containers that do not say how much they need of a resource.
    pub(super) unspecified: BTreeMap<&'static str, Vec<String>>,
}

impl Usage {
    /// Whether an object of the collection counts for anything but its existence.
    pub fn can_change(collection: &str) -> bool {
        matches!(collection, Pod::COLLECTION | Service::COLLECTION | CLAIMS | DEVICE_CLAIMS)
    }

    pub fn of(collection: &str, object: &Object) -> Self {
        let usage = match collection {
            Pod::COLLECTION => pod::usage(&Pod::read(object)),
            Service::COLLECTION => of_service(&Service::read(object)),
            CLAIMS => of_claim(&PersistentVolumeClaim::read(object)),
            DEVICE_CLAIMS => of_device_claim(&object.view()),
            _ => Self::default(),
        };
        usage.counted_in(collection)
    }

    pub(super) fn of_tree(collection: &str, object: &Value) -> serde_json::Result<Self> {
        let usage = match collection {
            Pod::COLLECTION => pod::usage(&Pod::deserialize(object)?),
            Service::COLLECTION => of_service(&Service::deserialize(object)?),
            CLAIMS => of_claim(&PersistentVolumeClaim::deserialize(object)?),
            DEVICE_CLAIMS => of_device_claim(object),
            _ => Self::default(),
        };
        Ok(usage.counted_in(collection))
    }

    fn counted_in(mut self, collection: &str) -> Self {
        // The name `pods` is only for those that have not finished.
        if collection != Pod::COLLECTION && COUNTED_BY_PLURAL.contains(&collection) {
            self.amounts.insert(collection.to_owned(), whole(1_u8));
        }
        self.amounts.insert(format!("count/{collection}"), whole(1_u8));
        self
    }

    /// A quota with a scope that the kind does not have counts none of its objects.
    pub fn is_in_scope(&self, quota: &ResourceQuotaSpec) -> bool {
        let matches = |scope: &str, operator: &str, listed: &[String]| {
            self.scopes.iter().find(|(name, _)| *name == scope).is_some_and(|(_, values)| match operator {
                "Exists" => !values.is_empty(),
                "DoesNotExist" => values.is_empty(),
                "In" => values.iter().any(|value| listed.contains(value)),
                "NotIn" => values.is_empty() || values.iter().any(|value| !listed.contains(value)),
                _ => false,
            })
        };
        let mut expressions = quota.scope_selector.iter().flat_map(|selector| &selector.match_expressions);
        quota.scopes.iter().all(|scope| matches(scope, "Exists", &[]))
            && expressions.all(|it| matches(&it.scope_name, &it.operator, &it.values))
    }

    /// A container that is silent about limited CPU or memory could use any amount.
    pub(super) fn check_specified(&self, hard: &ResourceList) -> Result<(), String> {
        let missing = self.unspecified.iter().filter(|(name, _)| hard.contains_key(**name));
        let missing = Vec::from_iter(missing.map(|(name, containers)| format!("{name} for: {}", containers.join(","))));
        if missing.is_empty() { Ok(()) } else { Err(format!("must specify {}", missing.join("; "))) }
    }
}

fn of_service(Service { spec, .. }: &Service) -> Usage {
    let is_balanced = spec.r#type == "LoadBalancer";
    let allocates = spec.r#type == "NodePort" || (is_balanced && spec.allocate_load_balancer_node_ports != Some(false));
    let node_ports = spec.ports.iter().filter(|port| allocates || (is_balanced && port.node_port != 0)).count();
    let amounts = [("services.nodeports", node_ports as u64), ("services.loadbalancers", is_balanced.into())];
    Usage { amounts: amounts.map(|(name, count)| (name.to_owned(), whole(count))).into(), ..Usage::default() }
}

/// A claim that was grown and then asked for less counts for what it may have been given.
fn of_claim(claim: &PersistentVolumeClaim) -> Usage {
    let PersistentVolumeClaim { spec, status, .. } = claim;
    let size = spec.resources.requests.get("storage").max(status.allocated_resources.get("storage"));
    let mut amounts = ResourceList::from_iter(size.map(|size| ("requests.storage".to_owned(), in_whole_bytes(size))));
    if !claim.class().is_empty() {
        let own = amounts.clone().into_iter().chain([(CLAIMS.to_owned(), whole(1_u8))]);
        amounts.extend(own.map(|(name, amount)| (format!("{}{OF_STORAGE_CLASS}{name}", claim.class()), amount)));
    }
    let target = status.modify_volume_status.as_ref().map(|it| it.target_volume_attributes_class_name.clone());
    let classes =
        [spec.volume_attributes_class_name.clone(), status.current_volume_attributes_class_name.clone(), target];
    let classes = classes.into_iter().flatten().filter(|class| !class.is_empty()).collect();
    Usage { amounts, scopes: vec![("VolumeAttributesClass", classes)], ..Usage::default() }
}

fn in_whole_bytes(size: &Quantity) -> Quantity {
    size.in_units_of(&whole(1_u8)).map(whole).filter(|bytes| bytes != size).unwrap_or_else(|| size.clone())
}

/// A request with alternatives counts for the largest of them in each class.
fn of_device_claim(claim: &Value) -> Usage {
    let mut usage = Usage::default();
    for request in items(&claim["spec"]["devices"]["requests"]) {
        let mut most = ResourceList::new();
        for choice in items(&request["firstAvailable"]).chain([&request["exactly"]]).filter(|it| !it.is_null()) {
            let is_all = choice["allocationMode"] == "All";
            let count = if is_all { MAX_DEVICES } else { choice["count"].as_u64().unwrap_or(1) };
            raise(
                &mut most,
                &[(format!("{}{OF_DEVICE_CLASS}", text(&choice["deviceClassName"])), whole(count))].into(),
            );
        }
        add(&mut usage.amounts, &most);
    }
    usage
}
