use kicksled_model::schema::{RESOURCES, Schema};

fn at(api_version: &str, kind: &str, path: &str) -> Option<Schema<'static>> {
    let step = |schema: Schema<'static>, name| if name == "[]" { schema.items() } else { schema.field(name) };
    path.split('.').try_fold(Schema::builtin(api_version, kind)?, step)
}

#[test]
fn every_resource_and_subresource_has_a_schema() {
    let mut api_versions = Vec::from_iter(RESOURCES.iter().map(|resource| resource.api_version()));
    api_versions.dedup();
    assert_eq!(api_versions.len(), 22);
    for resource in RESOURCES {
        assert!(Schema::builtin(&resource.api_version(), &resource.kind).is_some(), "{resource:?}");
        for sub in resource.subresources.iter() {
            assert!(Schema::builtin(&sub.api_version(), &sub.kind).is_some(), "{sub:?}");
        }
    }
}

#[test]
fn a_resource_carries_what_discovery_says() {
    let deployments = RESOURCES.iter().find(|resource| resource.plural == "deployments").unwrap();
    assert_eq!((&*deployments.group, &*deployments.version, &*deployments.singular), ("apps", "v1", "deployment"));
    assert_eq!([&*deployments.short_names, &*deployments.categories], [["deploy"], ["all"]]);
    assert!(deployments.namespaced);
    let scale = &deployments.subresources[0];
    assert_eq!((scale.name, scale.api_version().as_str(), &*scale.kind), ("scale", "autoscaling/v1", "Scale"));
    assert_eq!(scale.verbs, ["get", "patch", "update"]);
}

#[test]
fn a_kind_belongs_to_its_api_version_except_the_meta_kinds() {
    assert!(at("v1", "Event", "message").is_some());
    assert!(at("events.k8s.io/v1", "Event", "message").is_none());
    assert!(at("events.k8s.io/v1", "Event", "note").is_some());
    assert!(Schema::builtin("apps/v1", "Pod").is_none());
    assert!(at("example.com/v7", "DeleteOptions", "preconditions.uid").is_some());
}

#[test]
fn fields_are_found_through_inlined_structs_maps_and_lists() {
    assert!(at("v1", "Pod", "spec.volumes.[].configMap.name").is_some());
    assert!(at("v1", "Pod", "metadata.labels.anything").is_some());
    for unknown in ["Spec", "spec.volumes.name", "spec.volumes.[].-", "spec.[]", "metadata.name.first"] {
        assert!(at("v1", "Pod", unknown).is_none(), "{unknown}");
    }
}

#[test]
fn a_field_knows_how_it_is_patched() {
    let patching = |path| at("v1", "Pod", path).map(|schema| (schema.patch_merges(), schema.patch_merge_key()));
    assert_eq!(patching("spec.containers.[].ports"), Some((true, Some("containerPort"))));
    assert_eq!(patching("spec.volumes"), Some((true, Some("name"))));
    assert_eq!(patching("metadata.finalizers"), Some((true, None)));
    assert_eq!(patching("spec.tolerations"), Some((false, None)));
    assert!(at("policy/v1", "PodDisruptionBudget", "spec.selector").unwrap().patch_replaces());
    assert!(!at("apps/v1", "Deployment", "spec.selector").unwrap().patch_replaces());
}

#[test]
fn embedded_json_is_free_form() {
    assert!(at("v1", "Pod", "metadata.managedFields.[].fieldsV1").unwrap().is_free_form());
    assert!(!at("v1", "Pod", "metadata.labels").unwrap().is_free_form());
}
