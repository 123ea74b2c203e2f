//! A Pod's limits on disk space: the `sizeLimit` of an `emptyDir`, and those on `ephemeral-storage`. As upstream, no
//! write is refused. The Pod is measured from time to time, and evicted if it is over. The messages are upstream's.

use std::sync::Arc;
use std::time::Duration;

use kicksled_controllers::pod_lifecycle::Event;
use kicksled_model::Quantity;
use kicksled_model::api::{Container, PodSpec, Volume};
use kicksled_sandbox::{DiskUsage, NodeProcess};
use tokio_util::task::AbortOnDropHandle;

use super::spec::units;
use crate::run::RunningPod;

const MEASURE_INTERVAL: Duration = Duration::from_secs(10);

/// Measures the Pod until the handle is dropped. A Pod with no such limit needs no task.
pub(super) fn enforce(pod: Arc<RunningPod>, spec: &PodSpec, node: NodeProcess) -> Option<AbortOnDropHandle<()>> {
    let has_limits = spec.volumes.iter().any(|it| of_volume(it).is_some())
        || spec.all_containers().any(|it| of_container(it).is_some());
    let spec = has_limits.then(|| Box::new(spec.clone()))?;
    Some(AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            tokio::time::sleep(MEASURE_INTERVAL).await;
            match node.disk_usage(pod.entry.value.uid()).await.map(|usage| excess(&spec, &usage)) {
                Ok(Some(why)) => return pod.inbox.report(0, Event::Evicted(why)),
                Ok(None) => {}
                Err(error) => tracing::debug!("cannot measure the files of {}: {error}", pod.entry.key),
            }
        }
    })))
}

fn of_volume(volume: &Volume) -> Option<(&Quantity, u64)> {
    with_bytes(volume.empty_dir.as_ref().filter(|it| it.medium != "Memory")?.size_limit.as_ref()?)
}

fn of_container(container: &Container) -> Option<(&Quantity, u64)> {
    with_bytes(container.resources.limits.get("ephemeral-storage")?)
}

fn with_bytes(limit: &Quantity) -> Option<(&Quantity, u64)> {
    Some((limit, units(limit, "1")?))
}

/// Which limit the Pod is over, if any.
fn excess(spec: &PodSpec, DiskUsage { volumes, containers }: &DiskUsage) -> Option<String> {
    let in_volume = spec.volumes.iter().find_map(|volume| {
        let (limit, _) = of_volume(volume).filter(|(_, bytes)| volumes.get(&volume.name) > Some(bytes))?;
        Some(format!("Usage of EmptyDir volume {:?} exceeds the limit \"{limit}\".", volume.name))
    });
    let in_container = spec.all_containers().find_map(|container| {
        let (limit, _) = of_container(container).filter(|(_, bytes)| containers.get(&container.name) > Some(bytes))?;
        Some(format!("Container {} exceeded its local ephemeral storage limit \"{limit}\".", container.name))
    });
    // Init containers run one at a time, and before the others.
    let bytes = |container| of_container(container).map_or(0, |(_, bytes)| bytes);
    let (sidecars, init): (Vec<_>, Vec<_>) = spec.init_containers.iter().partition(|it| it.is_sidecar());
    let together = spec.containers.iter().chain(sidecars).map(bytes).fold(0, u64::saturating_add);
    let limit = init.into_iter().map(bytes).fold(together, u64::max);
    let in_all = (limit > 0 && volumes.values().chain(containers.values()).sum::<u64>() > limit)
        .then(|| format!("Pod ephemeral local storage usage exceeds the total limit of containers {limit}."));
    in_volume.or(in_container).or(in_all)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn names_the_limit_that_is_exceeded() {
        let limited = |name| json!({"name": name, "resources": {"limits": {"ephemeral-storage": "100"}}});
        let volumes = json!([{"name": "small", "emptyDir": {"sizeLimit": "10"}}, {"name": "free", "emptyDir": {}}]);
        let spec =
            json!({"containers": [limited("a"), limited("b")], "initContainers": [limited("c")], "volumes": volumes});
        let spec: PodSpec = serde_json::from_value(spec).unwrap();
        let over = |small, free, a| {
            let volumes = [("small".to_owned(), small), ("free".to_owned(), free)].into();
            excess(&spec, &DiskUsage { volumes, containers: [("a".to_owned(), a)].into() }).unwrap_or_default()
        };
        assert_eq!(over(10, 90, 100), "");
        assert!(over(11, 0, 0).starts_with(r#"Usage of EmptyDir volume "small""#));
        assert!(over(0, 0, 101).starts_with("Container a exceeded"));
        assert!(over(10, 91, 100).starts_with("Pod ephemeral local storage usage"));
    }
}
