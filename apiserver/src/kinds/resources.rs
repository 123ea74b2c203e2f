//! Lists of resources: what a container asks for, and what a node has.

use kicksled_model::names::qualified_name;

use crate::cursor::{Cursor, Edit};
pub(super) use crate::resource_names::is_extended;

/// Nothing is measured more finely than in thousandths.
pub(super) fn round_up(mut list: Edit) {
    let rounded = |(name, amount): (&str, Cursor)| {
        let rounded = amount.quantity()?.round_up_to_milli().to_string();
        (rounded != amount.str()).then(|| (name.to_owned(), rounded))
    };
    for (name, amount) in list.read().entries().filter_map(rounded).collect::<Vec<_>>() {
        list.set(&name, amount);
    }
}

pub(super) fn default_requirements(mut requirements: Edit) {
    round_up(requirements.at("limits"));
    round_up(requirements.at("requests"));
}

pub(super) fn amounts(list: Cursor) {
    for (name, amount) in list.entries() {
        let Some(quantity) = amount.quantity() else { continue };
        amount.must(!quantity.is_negative(), "must be greater than or equal to 0");
        // A canonical quantity uses the largest suffix that it can, so only a fraction has one of these.
        let is_fraction = amount.str().ends_with(['m', 'u', 'n']) || amount.str().contains("e-");
        amount.must(!(is_fraction && (name == "pods" || is_extended(name))), "must be an integer");
    }
}

/// What a container may ask for.
pub(super) fn container_list(list: Cursor) {
    amounts(list);
    for (name, amount) in list.entries() {
        amount.part_is(name, container_resource);
    }
}

pub(super) fn container_resource(name: &str) -> Result<(), &'static str> {
    qualified_name(name)?;
    let is_known = name.contains('/') || is_huge_pages(name) || matches!(name, "cpu" | "memory" | "ephemeral-storage");
    if !is_known || (is_extended(name) && name.starts_with("requests.")) {
        return Err("must be cpu, memory, ephemeral-storage, hugepages-SIZE or DOMAIN/NAME");
    }
    Ok(())
}

/// How requests relate to limits.
pub(super) fn requests_within_limits(requirements: Cursor) {
    let (requests, limits) = (requirements.at("requests"), requirements.at("limits"));
    for (name, request) in requests.entries() {
        // Devices and huge pages cannot be taken back from a container, so they are never promised twice.
        let is_exact = is_extended(name) || is_huge_pages(name);
        match (request.quantity(), limits.at(name).quantity()) {
            (_, None) if is_exact => limits.missing("a device or huge pages need a limit as well as a request"),
            (Some(asked), Some(limit)) if is_exact && asked != limit => {
                requests.invalid_part(request.str(), format_args!("must be equal to its limit of {limit}"));
            }
            (Some(asked), Some(limit)) if asked > limit => {
                let why = format_args!("must be less than or equal to {name} limit of {limit}");
                requests.invalid_part(request.str(), why);
            }
            _ => {}
        }
    }
    let names = || requests.entries().chain(limits.entries()).map(|(name, _)| name);
    let is_usable = !names().any(is_huge_pages) || names().any(|name| matches!(name, "cpu" | "memory"));
    requirements.only_if(is_usable, "huge pages need cpu or memory too");
}

pub(super) fn is_huge_pages(name: &str) -> bool {
    name.starts_with("hugepages-")
}
