//! A container's environment, and the references by which it reads its own Pod: the downward API.

use kicksled_model::names::{config_key, dns_subdomain, qualified_name};

use crate::cursor::Cursor;

/// The fields of a Pod that a variable can hold.
const VARIABLE_FIELDS: &[&str] = &[
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "spec.host",
    "spec.nodeName",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
];
/// The fields that a file can hold.
pub(super) const FILE_FIELDS: &[&str] =
    &["metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid"];
/// The fields that upstream knows by name, and allows in neither.
const OTHER_FIELDS: &[&str] = &["spec.restartPolicy", "spec.schedulerName", "status.phase"];

pub(super) fn variable(variable: Cursor) {
    variable.at("name").required().is(variable_name);
    let Some(source) = variable.at("valueFrom").if_set() else { return };
    source.at("fieldRef").with(|reference| field_reference(reference, VARIABLE_FIELDS));
    source.at("resourceFieldRef").with(resource_reference);
    source.at("configMapKeyRef").with(key_reference);
    source.at("secretKeyRef").with(key_reference);
    source
        .must(source.len() == 1, "must have exactly one of fieldRef, resourceFieldRef, configMapKeyRef, secretKeyRef");
    source.must(!variable.at("value").is_set(), "may not be specified when `value` is not empty");
}

pub(super) fn sources(sources: Cursor) {
    for source in sources.items() {
        source.at("prefix").is(variable_name);
        let given = [source.at("configMapRef"), source.at("secretRef")];
        for reference in given.into_iter().filter_map(Cursor::if_set) {
            // Upstream checks this one as it would the start of a name, which may end in a dash.
            let name = reference.at("name").required();
            name.is(|name| dns_subdomain(&name.strip_suffix('-').map_or(name.into(), |start| format!("{start}a"))));
        }
        sources.must(given[0].is_set() != given[1].is_set(), "each needs a configMapRef or a secretRef, but not both");
    }
}

fn variable_name(name: &str) -> Result<(), &'static str> {
    let is_valid = name.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'=');
    if is_valid { Ok(()) } else { Err("must consist of printable ASCII characters other than '='") }
}

fn key_reference(reference: Cursor) {
    reference.at("name").expected().is(dns_subdomain);
    reference.at("key").required().is(config_key);
}

pub(super) fn field_reference(reference: Cursor, supported: &[&str]) {
    let path = reference.at("fieldPath").required();
    let subscripted = path.str().strip_suffix("']").and_then(|path| path.split_once("['"));
    let key = match subscripted {
        _ if reference.at("apiVersion").str() != "v1" => return path.invalid("is a field only in apiVersion v1"),
        Some(("metadata.labels", key)) => key,
        Some(("metadata.annotations", key)) => &key.to_ascii_lowercase(),
        _ if [VARIABLE_FIELDS, FILE_FIELDS, OTHER_FIELDS].iter().any(|fields| fields.contains(&path.str())) => {
            path.one_of(supported);
            return;
        }
        _ => {
            return path.invalid(format_args!("must be one label, one annotation, or one of {}", supported.join(", ")));
        }
    };
    reference.part_is(key, qualified_name);
}

pub(super) fn resource_reference(reference: Cursor) {
    const SIZES: &[&str] = &["1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"];
    let resource = reference.at("resource").required();
    let divisors = match resource.str().split_once('.') {
        Some(("limits" | "requests", "cpu")) => &["1m", "1"],
        Some(("limits" | "requests", "memory" | "ephemeral-storage")) => SIZES,
        Some(("limits" | "requests", name)) if name.starts_with("hugepages-") => SIZES,
        _ => {
            return resource
                .unsupported("must be limits.NAME or requests.NAME, for cpu, memory, storage or huge pages");
        }
    };
    if reference.at("divisor").str() != "0" {
        reference.at("divisor").among(divisors);
    }
}
