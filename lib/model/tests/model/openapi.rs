use kicksled_model::openapi::document;
use kicksled_model::schema::RESOURCES;
use serde_json::{Value, json};

fn document_of(plural: &str) -> Value {
    document([(RESOURCES.iter().find(|resource| resource.plural == plural).unwrap(), None)])
}

fn keys(object: &Value) -> Vec<&str> {
    object.as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn paths_follow_the_scope_verbs_and_subresources() {
    let deployments = document_of("deployments");
    let collection = "/apis/apps/v1/namespaces/{namespace}/deployments";
    let below = ["", "/{name}", "/{name}/scale", "/{name}/status"].map(|tail| format!("{collection}{tail}"));
    assert_eq!(keys(&deployments["paths"])[0], "/apis/apps/v1/deployments");
    assert_eq!(keys(&deployments["paths"])[1..], below);
    assert_eq!(keys(&deployments["paths"][collection]), ["delete", "get", "parameters", "post"]);
    assert_eq!(deployments["paths"][&below[2]]["put"]["x-kubernetes-group-version-kind"]["kind"], "Scale");
    assert_eq!(keys(&document_of("namespaces")["paths"]["/api/v1/namespaces"]), ["get", "post"]);
}

#[test]
fn kubectl_apply_finds_what_it_needs() {
    let services = document_of("services");
    let kind = json!({"group": "", "version": "v1", "kind": "Service"});
    let patch = &services["paths"]["/api/v1/namespaces/{namespace}/services/{name}"]["patch"];
    assert_eq!(patch["x-kubernetes-group-version-kind"], kind);
    assert_eq!(patch["parameters"][2], json!({"name": "fieldValidation", "in": "query", "schema": {"type": "string"}}));
    assert!(keys(&patch["requestBody"]["content"]).contains(&"application/strategic-merge-patch+json"));

    let schemas = &services["components"]["schemas"];
    assert_eq!(schemas["io.k8s.api.core.v1.Service"]["x-kubernetes-group-version-kind"], json!([kind]));
    assert_eq!(
        schemas["io.k8s.api.core.v1.ServiceSpec"]["properties"]["ports"],
        json!({
            "type": "array",
            "items": {"allOf": [{"$ref": "#/components/schemas/io.k8s.api.core.v1.ServicePort"}]},
            "x-kubernetes-list-map-keys": ["port", "protocol"],
            "x-kubernetes-list-type": "map",
            "x-kubernetes-patch-merge-key": "port",
            "x-kubernetes-patch-strategy": "merge",
        })
    );
}

#[test]
fn kubectl_explain_finds_types_required_fields_and_enums() {
    let port = &document_of("services")["components"]["schemas"]["io.k8s.api.core.v1.ServicePort"];
    assert_eq!(port["required"], json!(["port"]));
    assert_eq!(
        port["properties"]["protocol"],
        json!({"type": "string", "default": "TCP", "enum": ["SCTP", "TCP", "UDP"]})
    );
}

#[test]
fn every_reference_resolves() {
    let everything = document(RESOURCES.iter().map(|resource| (resource, None)));
    let text = everything.to_string();
    let targets = Vec::from_iter(text.split(r##""$ref":"#"##).skip(1).map(|rest| rest.split('"').next().unwrap()));
    assert!(targets.len() > 1000);
    for target in targets {
        assert!(everything.pointer(target).is_some_and(Value::is_object), "{target}");
    }
}

#[test]
fn the_fields_of_every_kind_are_described_and_no_list_of_parameters_is_empty() {
    let document =
        kicksled_model::openapi::document(RESOURCES.iter().filter(|it| it.kind == "Node").map(|it| (it, None)));
    let describe =
        |schema: &str, field: &str| &document["components"]["schemas"][schema]["properties"][field]["description"];

    assert!(describe("io.k8s.api.core.v1.Node", "metadata").to_string().contains("Standard object's metadata"));
    assert!(describe("io.k8s.api.core.v1.NodeList", "metadata").to_string().contains("Standard list metadata"));
    assert!(describe("io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta", "uid").is_string());
    assert!(!document.to_string().contains(r#""parameters":[]"#));
}
