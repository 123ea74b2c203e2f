//! A container's variables. Each layer may override those before it, and refer to them as `$(NAME)`: those that the
//! runtime gives, the Services', `envFrom`, and `env`.

use std::collections::BTreeMap;

use kicksled_controllers::KubernetesService;
use kicksled_model::api::{Container, EnvVarSource, Resource, Service, VolumeMount};
use kicksled_store::Prefix;

use super::sources::Sources;
use crate::Entry;

pub(crate) type Variables = BTreeMap<String, String>;

/// Linux takes no longer variable or argument, and a few that each repeat the one before could fill the memory.
const MAX_BYTES: usize = 128 << 10;

pub(crate) fn of_container(sources: &Sources, container: &Container, mut all: Variables) -> Result<Variables, String> {
    if let Some(why) = sources.inputs().config_errors().remove(&*container.name) {
        return Err(why);
    }
    let wants_links = sources.pod.spec.enable_service_links != Some(false);
    let own = sources.cluster.under(&Prefix::scope(Service::COLLECTION, sources.namespace())).filter(|_| wants_links);
    for service in sources.cluster.get(&KubernetesService::key()).into_iter().chain(own) {
        link(service, &mut all);
    }

    let lossy = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    for source in &container.env_from {
        let config_map = source.config_map_ref.iter().flat_map(|it| sources.config_map(&it.name));
        let data = config_map.chain(source.secret_ref.iter().flat_map(|it| sources.secret(&it.name)));
        all.extend(data.map(|(key, value)| (format!("{}{key}", source.prefix), lossy(value))));
    }
    for variable in &container.env {
        let value = match &variable.value_from {
            Some(EnvVarSource { secret_key_ref: Some(it), .. }) => sources.secret(&it.name).remove(&it.key).map(lossy),
            Some(EnvVarSource { config_map_key_ref: Some(it), .. }) => {
                sources.config_map(&it.name).remove(&it.key).map(lossy)
            }
            Some(EnvVarSource { resource_field_ref: Some(it), .. }) => Some(sources.resource(it, Some(container))?),
            Some(EnvVarSource { field_ref: Some(it), .. }) => Some(sources.field(it)),
            _ => Some(expand(&variable.value, &all)?),
        };
        all.extend(value.map(|value| (variable.name.clone(), value)));
    }
    Ok(all)
}

/// The variables by which programs found Services before there was DNS.
fn link(entry: &Entry, all: &mut Variables) {
    let service = Service::read(&entry.value);
    let (Some(ip), Some(first)) = (service.cluster_ip(), service.spec.ports.first()) else { return };
    let upper = |name: &str| name.to_ascii_uppercase().replace('-', "_");
    let mut set = |suffix: &str, value: String| all.insert(format!("{}_{suffix}", upper(entry.key.name())), value);
    set("SERVICE_HOST", ip.to_string());
    set("SERVICE_PORT", first.port.to_string());
    set("PORT", format!("{}://{ip}:{}", first.protocol.to_ascii_lowercase(), first.port));
    for port in &service.spec.ports {
        let (number, protocol) = (port.port, port.protocol.to_ascii_lowercase());
        if !port.name.is_empty() {
            set(&format!("SERVICE_PORT_{}", upper(&port.name)), number.to_string());
        }
        let stem = format!("PORT_{number}_{}", port.protocol);
        set(&stem, format!("{protocol}://{ip}:{number}"));
        set(&format!("{stem}_PORT"), number.to_string());
        set(&format!("{stem}_ADDR"), ip.to_string());
        set(&format!("{stem}_PROTO"), protocol);
    }
}

/// Replaces each `$(NAME)` that is known.
pub(crate) fn expand(text: &str, variables: &Variables) -> Result<String, String> {
    expand_with(text, |name| Ok(variables.get(name).cloned().unwrap_or_else(|| format!("$({name})"))))
}

/// As upstream, each variable must have a value. Otherwise Pods that are meant to have a folder each would share one.
pub(crate) fn sub_path_of(mount: &VolumeMount, variables: &Variables) -> Result<String, String> {
    if mount.sub_path_expr.is_empty() {
        return Ok(mount.sub_path.clone());
    }
    let path = expand_with(&mount.sub_path_expr, |name| match variables.get(name) {
        Some(value) if !value.is_empty() => Ok(value.clone()),
        _ => Err(format!("missing value for {name}")),
    })?;
    if path.starts_with('/') { Err(format!("the subPath {path:?} must not be an absolute path")) } else { Ok(path) }
}

/// `$$` stands for one `$`, which then begins nothing.
fn expand_with(mut rest: &str, value_of: impl Fn(&str) -> Result<String, String>) -> Result<String, String> {
    let mut expanded = String::new();
    // Counted from the end. Past the last `)` none is searched for, or many a `$(` would take quadratic time.
    let last_close = rest.rfind(')').map(|index| rest.len() - index);
    while let Some((before, after)) = rest.split_once('$') {
        expanded.push_str(before);
        let may_close = last_close.is_some_and(|from_end| after.len() >= from_end);
        rest = match after.strip_prefix('(').filter(|_| may_close).and_then(|inside| inside.split_once(')')) {
            Some((name, after)) => {
                expanded.push_str(&value_of(name)?);
                after
            }
            None => {
                expanded.push('$');
                after.strip_prefix('$').unwrap_or(after)
            }
        };
        if expanded.len() > MAX_BYTES {
            return Err(format!("a variable or an argument expands to over {MAX_BYTES} bytes"));
        }
    }
    Ok(expanded + rest)
}
