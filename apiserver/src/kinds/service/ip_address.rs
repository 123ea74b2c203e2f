//! IPAddress: says whose an address is. Its name is the address.

use jiff::Timestamp;
use kicksled_model::api::IPAddress;
use kicksled_model::index::cluster_ip_key;
use kicksled_model::names::{dns_subdomain, path_segment};
use kicksled_model::schema::Schema;
use serde_json::Value;

use super::{AllocationError, Allocator};
use crate::cursor::Cursor;
use crate::kinds::network::{ip, parse_ip};
use crate::kinds::{Column, Strategy};

pub(in crate::kinds) static STRATEGY: Strategy = Strategy {
    name: ip,
    allocate,
    validate,
    columns: &[Column::NAME, Column::new("ParentRef", parent), Column::AGE],
    ..Strategy::NONE
};

/// So that an address has only one name.
fn canonical(name: &str) -> Result<(), &'static str> {
    let is_canonical = parse_ip(name).ok().is_none_or(|address| address.to_string() == name);
    is_canonical.then_some(()).ok_or("must be in canonical form, such as 2001:db8::1")
}

/// A Service's address cannot be reserved, even in the moment before the Service's own IPAddress is there.
fn allocate(
    object: &mut Value,
    _: Option<Cursor>,
    schema: Schema,
    allocator: &mut Allocator,
) -> Result<(), AllocationError> {
    let errors = Cursor::check(object, schema, |object| {
        let (name, labels) = (object.at("metadata").at("name"), object.at("metadata").at("labels"));
        if let (Ok(address), Some(cluster)) = (name.str().parse(), allocator.cluster)
            && cluster.get(&IPAddress::key(address)).is_none()
            && labels.at(IPAddress::FOR_SERVICE.0).str() != IPAddress::FOR_SERVICE.1
        {
            name.must(cluster.holder(&cluster_ip_key(address)).is_none(), "is already allocated to a Service");
        }
    });
    if errors.is_empty() { Ok(()) } else { Err(AllocationError::Invalid(errors)) }
}

fn validate(object: Cursor, old: Option<Cursor>) {
    let parent = object.at("spec").at("parentRef");
    if let Some(old) = old {
        parent.immutable(old.at("spec").at("parentRef"));
        return;
    }
    object.at("metadata").at("name").is(canonical);
    parent.present("").with(|parent| {
        parent.at("group").is(dns_subdomain);
        parent.at("resource").required().is(path_segment);
        parent.at("name").required().is(path_segment);
        parent.at("namespace").is(path_segment);
    });
}

/// As in `services/default/web`, or `gateways.example.com/edge`.
fn parent(object: Cursor, _: Timestamp) -> Value {
    let Some(parent) = object.at("spec").at("parentRef").if_set() else { return "<none>".into() };
    let joined = |parts: &[&str], by| Vec::from_iter(parts.iter().copied().filter(|part| !part.is_empty())).join(by);
    let resource = joined(&[parent.at("resource").str(), parent.at("group").str()], ".").to_lowercase();
    joined(&[&resource, parent.at("namespace").str(), parent.at("name").str()], "/").into()
}
