//! Gives containers the defaults of their namespace's LimitRanges, and keeps Pods and claims within their bounds.

use kicksled_model::Quantity;
use kicksled_model::api::{LimitRange, LimitRangeItem, PersistentVolumeClaim, Pod, ResourceRequirements};
use kicksled_model::json::text;
use kicksled_store::Prefix;
use serde::Deserialize;
use serde_json::Value;

use super::resource_list::{LIMITS, REQUESTS, of_pod};
use super::{Attributes, Context, Operation, Plugin, Stop};
use crate::ApiError;

const CLAIM: &str = "PersistentVolumeClaim";

/// A refusal names no more broken bounds than this.
const MAX_NAMED: usize = 100;

pub(super) struct LimitRanger;

impl Plugin for LimitRanger {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        let is_limited = matches!(
            (request.kind.collection(), request.operation, request.subresource),
            (Pod::COLLECTION, Operation::Create, "")
                | (Pod::COLLECTION, Operation::Update, "resize")
                | (PersistentVolumeClaim::COLLECTION, Operation::Create | Operation::Update, "")
        );
        is_limited && request.old["metadata"]["deletionTimestamp"].is_null()
    }

    fn mutate(&self, request: &Attributes<'_>, object: &mut Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        if request.kind.collection() == Pod::COLLECTION {
            for range in ranges(request, cx) {
                range.spec.limits.iter().filter(|it| it.r#type == "Container").for_each(|it| set_defaults(object, it));
            }
        }
        Ok(())
    }

    fn validate(&self, request: &Attributes<'_>, object: &Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        // A claim that is older than the range must still be bound, and lose its finalizer.
        let size = |claim: &Value| claim["spec"]["resources"].clone();
        if request.is(Operation::Update, PersistentVolumeClaim::COLLECTION) && size(object) == size(request.old) {
            return Ok(());
        }
        let ranges = ranges(request, cx);
        if ranges.is_empty() {
            return Ok(());
        }
        let subjects = subjects(request.kind.collection(), object).map_err(ApiError::internal)?;
        for range in ranges {
            let mut broken = Vec::new();
            for item in &range.spec.limits {
                let own = subjects.iter().filter(|(r#type, _)| *r#type == item.r#type);
                for why in own.flat_map(|(_, resources)| broken_bounds(item, resources)).take(MAX_NAMED) {
                    broken.extend((!broken.contains(&why)).then_some(why));
                }
            }
            match &broken[..] {
                [] => {}
                [why] => return Err(request.forbid(object, why)),
                all => return Err(request.forbid(object, &format!("[{}]", all.join(", ")))),
            }
        }
        Ok(())
    }
}

/// An invalid range may have been stored before ranges were validated. It is ignored, since it could refuse every Pod.
fn ranges(request: &Attributes<'_>, cx: &mut Context<'_>) -> Vec<LimitRange> {
    let stored = cx.list_under(Prefix::scope(LimitRange::COLLECTION, request.key.scope()));
    let is_valid = |range: &Value| {
        let kind = cx.catalog.by_collection(LimitRange::COLLECTION);
        kind.is_some_and(|kind| kind.strategy.validate(range, None, kind.schema()).is_empty())
    };
    stored.into_iter().filter(is_valid).filter_map(|range| LimitRange::deserialize(range).ok()).collect()
}

/// An annotation says what was set.
fn set_defaults(pod: &mut Value, item: &LimitRangeItem) {
    let mut notes = Vec::new();
    for (list, what) in [("containers", "container"), ("initContainers", "init container")] {
        for container in pod["spec"][list].as_array_mut().into_iter().flatten() {
            for (side, defaults) in [("request", &item.default_request), ("limit", &item.default)] {
                let field = format!("{side}s");
                let absent = defaults.iter().filter(|(name, _)| container["resources"][&field][name].is_null());
                let absent = Vec::from_iter(absent);
                for (name, amount) in &absent {
                    container["resources"][&field][name] = amount.to_string().into();
                }
                let names = Vec::from_iter(absent.iter().map(|(name, _)| name.as_str())).join(", ");
                let name = text(&container["name"]);
                notes.extend((!absent.is_empty()).then(|| format!("{names} {side} for {what} {name}")));
            }
        }
    }
    if !notes.is_empty() {
        let note = format!("LimitRanger plugin set: {}", notes.join("; "));
        pod["metadata"]["annotations"]["kubernetes.io/limit-ranger"] = note.into();
    }
}

/// The parts of the object that a range can bound, each with its `type`.
fn subjects(collection: &str, object: &Value) -> serde_json::Result<Vec<(&'static str, ResourceRequirements)>> {
    if collection != Pod::COLLECTION {
        let requests = PersistentVolumeClaim::deserialize(object)?.spec.resources.requests;
        return Ok(vec![(CLAIM, ResourceRequirements { requests, ..Default::default() })]);
    }
    let pod = Pod::deserialize(object)?;
    let [requests, limits] = [REQUESTS, LIMITS].map(|side| of_pod(&pod, side, |it| side(&it.resources).clone()));
    let containers = pod.spec.containers.into_iter().chain(pod.spec.init_containers);
    let whole = ("Pod", ResourceRequirements { requests, limits, ..Default::default() });
    Ok(containers.map(|container| ("Container", container.resources)).chain([whole]).collect())
}

/// In upstream's words, which programs match.
fn broken_bounds<'a>(item: &'a LimitRangeItem, resources: &'a ResourceRequirements) -> impl Iterator<Item = String> {
    let per = &item.r#type;
    let given = |name: &String| [("request", resources.requests.get(name)), ("limit", resources.limits.get(name))];
    let below = item.min.iter().filter_map(move |(name, min)| {
        let why = outside(&given(name), |amount| amount < min)?;
        Some(format!("minimum {name} usage per {per} is {min}{why}"))
    });
    let above = item.max.iter().filter_map(move |(name, max)| {
        let [request, limit] = given(name);
        let why = outside(&[if per == CLAIM { request } else { limit }, request], |amount| amount > max)?;
        Some(format!("maximum {name} usage per {per} is {max}{why}"))
    });
    let uneven = item.max_limit_request_ratio.iter().filter(move |_| per != CLAIM).filter_map(move |(name, most)| {
        let why = match given(name).map(|(side, amount)| amount.filter(|it| !it.is_zero()).ok_or(side)) {
            [Err(side), _] | [_, Err(side)] => format!("no {side} is specified or {side} is 0"),
            [Ok(request), Ok(limit)] => format!("provided ratio is {:.6}", ratio_above(limit, request, most)?),
        };
        Some(format!("{name} max limit to request ratio per {per} is {most}, but {why}"))
    });
    below.chain(above).chain(uneven)
}

/// The end of a message about the first amount that is outside a bound. The first must also be given.
fn outside(amounts: &[(&str, Option<&Quantity>); 2], is_outside: impl Fn(&Quantity) -> bool) -> Option<String> {
    if let (side, None) = amounts[0] {
        return Some(format!(".  No {side} is specified"));
    }
    amounts
        .iter()
        .find_map(|(side, amount)| amount.filter(|it| is_outside(it)).map(|it| format!(", but {side} is {it}")))
}

/// The ratio of two amounts, if it is more than `most`. Whole thousandths make an exact ratio compare as equal.
fn ratio_above(larger: &Quantity, smaller: &Quantity, most: &Quantity) -> Option<f64> {
    let [larger, smaller, most] = [larger, smaller, most].map(|amount| (amount.to_f64() * 1000.0).round());
    (larger * 1000.0 > most * smaller).then_some(larger / smaller)
}
