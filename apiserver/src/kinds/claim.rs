//! PersistentVolumeClaim: a request for storage. A Pod's ephemeral volume carries the spec of one as a template.

use jiff::Timestamp;
use kicksled_model::names::dns_subdomain;
use serde_json::Value;

use super::table::{Column, joined, or};
use super::{Strategy, labels, resources};
use crate::cursor::{Cursor, Edit};

/// Where the class was named before there was a field for it. It still wins over the field.
const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

pub(super) static STRATEGY: Strategy = Strategy {
    returns_deleted_object: true,
    default,
    prepare,
    validate,
    validate_status: |claim, _| {
        claim.at("status").at("capacity").with(resources::amounts);
        claim.at("status").at("allocatedResources").with(resources::amounts);
    },
    columns: &[
        Column::NAME,
        STATUS,
        Column::new("Volume", |claim, _| claim.at("spec").at("volumeName").str().into()),
        Column::new("Capacity", |claim, _| {
            if_bound(claim, |status| or(status.at("capacity").at("storage").str(), "0"))
        }),
        Column::new("Access Modes", |claim, _| if_bound(claim, |status| short_modes(status.at("accessModes")))),
        CLASS,
        ATTRIBUTES_CLASS,
        Column::AGE,
        VOLUME_MODE,
    ],
    ..Strategy::NONE
};

// The columns that claims and volumes share.
pub(super) const STATUS: Column = Column::new("Status", phase);
pub(super) const CLASS: Column = Column::new("StorageClass", |object, _| {
    class_annotation(object).if_set().unwrap_or(object.at("spec").at("storageClassName")).str().into()
});
pub(super) const ATTRIBUTES_CLASS: Column =
    Column::new("VolumeAttributesClass", |object, _| or(attributes_class(object).str(), "<unset>"));
pub(super) const VOLUME_MODE: Column =
    Column::new("VolumeMode", |object, _| object.at("spec").at("volumeMode").str().into()).wide();

/// Each access mode, and its abbreviation.
const MODES: [(&str, &str); 4] =
    [("ReadWriteOnce", "RWO"), ("ReadOnlyMany", "ROX"), ("ReadWriteMany", "RWX"), ("ReadWriteOncePod", "RWOP")];

fn default(mut claim: Edit) {
    default_spec(claim.at("spec"));
    let mut status = claim.at("status");
    resources::round_up(status.default("phase", "Pending").at("capacity"));
    resources::round_up(status.at("allocatedResources"));
}

pub(super) fn default_spec(mut spec: Edit) {
    spec.default("volumeMode", "Filesystem");
    resources::default_requirements(spec.at("resources"));
}

/// `dataSourceRef` succeeds `dataSource`, and each is filled in from the other. The older field has always ignored
/// what it did not know, and sources in other namespaces are off by default in 1.34.
fn prepare(mut claim: Edit, old: Option<Cursor>) {
    let mut spec = claim.at("spec");
    if !spec.get("dataSourceRef").at("namespace").is_empty() {
        spec.remove("dataSourceRef");
    }
    let source = spec.get("dataSource");
    let is_known = matches!(
        (source.at("apiGroup").str(), source.at("kind").str()),
        ("", "PersistentVolumeClaim") | ("snapshot.storage.k8s.io", "VolumeSnapshot")
    );
    let had_one = old.is_some_and(|old| old.at("spec").at("dataSource").is_set());
    if !is_known && !had_one && !spec.get("dataSourceRef").is_set() {
        spec.remove("dataSource");
    }
    let either = Value::from(spec.get("dataSource").if_set().unwrap_or(spec.get("dataSourceRef")));
    spec.default("dataSource", either.clone()).default("dataSourceRef", either);
}

fn validate(claim: Cursor, old: Option<Cursor>) {
    validate_spec(claim.at("spec"));
    if let Some(old) = old {
        validate_update(claim, old);
    }
}

pub(super) fn validate_spec(spec: Cursor) {
    access_modes(spec.at("accessModes"));
    above_zero(size(spec).required());
    spec.at("selector").with(labels::selector);
    spec.at("storageClassName").unless_empty().is(dns_subdomain);
    spec.at("volumeAttributesClassName").unless_empty().is(dns_subdomain);
    spec.at("volumeMode").one_of(&["Block", "Filesystem"]);
    let sources = [spec.at("dataSource"), spec.at("dataSourceRef")];
    for source in sources.into_iter().filter_map(Cursor::if_set) {
        source.at("name").required();
        let is_claim = source.at("kind").required().str() == "PersistentVolumeClaim";
        let group = source.at("apiGroup").unless_empty().is(dns_subdomain);
        source.must(is_claim || !group.is_empty(), "must be a PersistentVolumeClaim, or have an apiGroup");
    }
    let agree = ["apiGroup", "kind", "name"].iter().all(|field| sources[0].at(field).equals(sources[1].at(field)));
    spec.must(agree || !sources.iter().all(|source| source.is_set()), "dataSource and dataSourceRef must match");
}

pub(super) fn access_modes(modes: Cursor) {
    let known = MODES.map(|(mode, _)| mode);
    if !modes.required().strs().all(|mode| known.contains(&mode)) {
        modes.unsupported(format_args!("supported values: {}", known.join(", ")));
    }
    let [shared @ .., exclusive] = known.map(|wanted| modes.strs().any(|mode| mode == wanted));
    modes.only_if(!exclusive || !shared.contains(&true), "ReadWriteOncePod excludes other modes");
}

pub(super) fn above_zero(size: Cursor) {
    size.must(size.quantity().is_some_and(|size| !size.is_zero() && !size.is_negative()), "must be above zero");
}

/// An unset volume or class may be set once, and a bound claim's size and attributes may change.
/// The rest of the spec is fixed.
fn validate_update(claim: Cursor, old: Cursor) {
    let (spec, was) = (claim.at("spec"), old.at("spec"));
    let (class, annotation, old_annotation) =
        (spec.at("storageClassName"), class_annotation(claim), class_annotation(old));
    let settles_class = !was.at("storageClassName").is_set()
        && class.is_set()
        && (!old_annotation.is_set() || old_annotation.equals(class));
    if annotation.str() != old_annotation.str() && (annotation.is_set() || !settles_class) {
        annotation.invalid("field is immutable");
    }

    let is_bound = claim.at("status").at("phase").str() == "Bound";
    let without_size = |spec: Cursor| {
        let mut resources = Value::from(spec.at("resources"));
        resources["requests"]["storage"].take();
        resources
    };
    let may_change = |field| match field {
        "volumeName" => was.at(field).is_empty(),
        "storageClassName" => settles_class,
        "volumeAttributesClassName" => is_bound,
        "resources" => {
            without_size(spec) == without_size(was) && (is_bound || size(spec).quantity() == size(was).quantity())
        }
        _ => false,
    };
    if let Some(field) = spec.changed_fields(was).find(|field| !may_change(field)) {
        let open = "resources.requests and volumeAttributesClassName for bound claims";
        spec.forbidden(format_args!("spec is immutable after creation except {open}; {field} was changed"));
    }
    spec.at("volumeMode").immutable(was.at("volumeMode"));

    // An expansion that failed may be taken back, but a volume never shrinks.
    let (asked, capacity) = (size(spec).quantity(), old.at("status").at("capacity").at("storage").quantity());
    size(spec).only_if(asked >= size(was).quantity() || asked > capacity, "field can not be less than status.capacity");
    let (attributes, in_force) = (attributes_class(claim), old.at("status").at("currentVolumeAttributesClassName"));
    if in_force.is_set() && attributes.is_empty() && !attributes.equals(attributes_class(old)) {
        attributes.forbidden("may not be removed once it is in force");
    }
}

fn size(spec: Cursor<'_>) -> Cursor<'_> {
    spec.at("resources").at("requests").at("storage")
}

fn class_annotation(object: Cursor<'_>) -> Cursor<'_> {
    object.at("metadata").at("annotations").at(CLASS_ANNOTATION)
}

fn attributes_class(object: Cursor<'_>) -> Cursor<'_> {
    object.at("spec").at("volumeAttributesClassName")
}

fn phase(object: Cursor, _: Timestamp) -> Value {
    let is_going = object.at("metadata").at("deletionTimestamp").is_set();
    if is_going { "Terminating" } else { object.at("status").at("phase").str() }.into()
}

fn if_bound(claim: Cursor, cell: fn(status: Cursor) -> Value) -> Value {
    if claim.at("spec").at("volumeName").is_set() { cell(claim.at("status")) } else { "".into() }
}

pub(super) fn short_modes(modes: Cursor) -> Value {
    let present = MODES.into_iter().filter(|(wanted, _)| modes.strs().any(|mode| mode == *wanted));
    joined(present.map(|(_, short)| short)).into()
}
