//! ValidatingAdmissionPolicy.

use kube::Client;
use serde_json::{Value, json};

use super::{DEFINITIONS, WIDGETS, definition, integer, sized, widget};
use crate::harness::{Call, Reply, TestCluster, each, named, text};

const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
const BINDINGS: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";

fn rules(group: &str, version: &str, resource: &str) -> Value {
    json!([{"apiGroups": [group], "apiVersions": [version], "resources": [resource], "operations": ["*"]}])
}

/// For ConfigMaps, unless the spec says otherwise.
fn policy(mut spec: Value) -> Value {
    if spec["matchConstraints"].is_null() {
        spec["matchConstraints"] = json!({"resourceRules": rules("", "v1", "configmaps")});
    }
    json!({"metadata": {"name": "p"}, "spec": spec})
}

fn binding(action: &str, mut spec: Value) -> Value {
    (spec["policyName"], spec["validationActions"]) = ("p".into(), json!([action]));
    json!({"metadata": {"name": "b"}, "spec": spec})
}

async fn enforcing(policy_spec: Value, binding_spec: Value) -> TestCluster {
    let cluster = TestCluster::bare().await;
    cluster.post(POLICIES, policy(policy_spec)).await;
    cluster.post(BINDINGS, binding("Deny", binding_spec)).await;
    cluster
}

async fn try_map(cluster: &TestCluster, name: &str, data: Value) -> Reply {
    cluster.config_maps().call("POST", "?dryRun=All").json(json!({"metadata": {"name": name}, "data": data})).await
}

async fn change(cluster: &TestCluster, path: String, spec: Value) {
    cluster.call("PATCH", &path).patch("merge", json!({"spec": spec})).await.ok();
}

#[tokio::test]
async fn a_policy_applies_from_the_moment_that_it_is_bound() {
    let cluster = TestCluster::bare().await;
    let spec = json!({
        "variables": [{"name": "size", "expression": "int(object.data.size)"}],
        "validations": [{
            "expression": "variables.size < 5", "reason": "Forbidden",
            "messageExpression": "string(variables.size) + ' is too much for ' + namespaceObject.metadata.name",
        }],
    });
    cluster.post(POLICIES, policy(spec)).await;
    try_map(&cluster, "a", json!({"size": "7"})).await.ok();

    cluster.post(BINDINGS, binding("Deny", json!({}))).await;
    try_map(&cluster, "a", json!({"size": "4"})).await.ok();
    let reply = try_map(&cluster, "a", json!({"size": "7"})).await;
    let denial = "ValidatingAdmissionPolicy 'p' with binding 'b' denied request: 7 is too much for default";
    assert_eq!(reply.refusal(), (403, "Forbidden"));
    assert_eq!(reply.message(), format!("configmaps \"a\" is forbidden: {denial}"));

    change(&cluster, format!("{BINDINGS}/b"), json!({"validationActions": ["Warn", "Audit"]})).await;
    let reply = try_map(&cluster, "a", json!({"size": "7"})).await;
    assert_eq!(reply.code, 201);
    assert!(reply.warnings()[0].contains("Validation failed for ValidatingAdmissionPolicy 'p' with binding 'b': 7 is"));
}

#[tokio::test]
async fn an_error_counts_as_the_failure_policy_says() {
    let cluster = enforcing(json!({"validations": [{"expression": "object.data.size == '1'"}]}), json!({})).await;
    let reply = try_map(&cluster, "a", json!({"other": ""})).await;
    assert_eq!(reply.refusal(), (422, "Invalid"));
    assert!(reply.message().ends_with("expression 'object.data.size == '1'' resulted in error: no such key: size"));

    change(&cluster, format!("{POLICIES}/p"), json!({"failurePolicy": "Ignore"})).await;
    try_map(&cluster, "a", json!({"other": ""})).await.ok();
    assert!(
        try_map(&cluster, "a", json!({"size": "2"}))
            .await
            .message()
            .ends_with("failed expression: object.data.size == '1'")
    );
}

#[tokio::test]
async fn conditions_and_the_bindings_rules_narrow_a_policy() {
    let spec = json!({
        "matchConditions": [{"name": "a", "expression": "request.name != 'by-condition'"}],
        "validations": [{"expression": "false"}],
    });
    let mut excluded = rules("", "v1", "configmaps");
    excluded[0]["resourceNames"] = json!(["by-name"]);
    let cluster = enforcing(spec, json!({"matchResources": {"excludeResourceRules": excluded}})).await;
    for (name, code) in [("by-condition", 201), ("by-name", 201), ("other", 422)] {
        assert_eq!(try_map(&cluster, name, json!({})).await.code, code, "{name}");
    }
}

#[tokio::test]
async fn every_selected_parameter_must_be_satisfied() {
    let spec = json!({
        "paramKind": {"apiVersion": "example.test/v1", "kind": "Widget"},
        "validations": [{"expression": "size(object.metadata.name) <= params.spec.size", "messageExpression": "'over ' + params.metadata.name"}],
    });
    let cluster = enforcing(spec, json!({"paramRef": {"selector": {}, "parameterNotFoundAction": "Deny"}})).await;
    let refusal = async |name| try_map(&cluster, name, json!({})).await.message().to_owned();
    assert!(refusal("a").await.contains("failed to find resource referenced by paramKind"));
    cluster.post(DEFINITIONS, sized()).await;
    assert!(refusal("a").await.ends_with("no params found for policy binding with `Deny` parameterNotFoundAction"));

    cluster.post(WIDGETS, widget("loose", json!({"size": 9}))).await;
    cluster.post(WIDGETS, widget("tight", json!({"size": 2}))).await;
    try_map(&cluster, "ab", json!({})).await.ok();
    assert!(refusal("abc").await.ends_with("over tight"));

    let missing = json!({"name": "missing", "selector": null, "parameterNotFoundAction": "Allow"});
    change(&cluster, format!("{BINDINGS}/b"), json!({"paramRef": missing})).await;
    try_map(&cluster, "abc", json!({})).await.ok();
}

#[tokio::test]
async fn a_policy_sees_a_request_in_the_version_that_it_names() {
    let spec = json!({
        "matchConstraints": {"resourceRules": rules("example.test", "v2", "widgets")},
        "validations": [{"expression": "false", "messageExpression": "request.requestKind.version + ' as ' + object.apiVersion"}],
    });
    let cluster = enforcing(spec, json!({})).await;
    cluster
        .post(DEFINITIONS, definition(&[("v1", json!({"size": integer()})), ("v2", json!({"size": integer()}))]))
        .await;
    let reply = cluster.call("POST", WIDGETS).json(widget("a", json!({}))).await;
    assert!(reply.message().ends_with("v1 as example.test/v2"), "{}", reply.message());

    change(&cluster, format!("{POLICIES}/p"), json!({"matchConstraints": {"matchPolicy": "Exact"}})).await;
    cluster.post(WIDGETS, widget("a", json!({}))).await;
}

#[tokio::test]
async fn a_policy_that_denies_everything_can_be_removed() {
    let spec =
        json!({"matchConstraints": {"resourceRules": rules("*", "*", "*")}, "validations": [{"expression": "false"}]});
    let cluster = enforcing(spec, json!({})).await;
    let webhooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    assert_eq!(cluster.call("POST", webhooks).json(named("a")).await.code, 422);

    cluster.call("DELETE", &format!("{POLICIES}/p")).await.ok();
    cluster.post(webhooks, named("a")).await;
}

#[tokio::test]
async fn a_policy_is_refused_with_each_field_that_is_wrong() {
    let cluster = TestCluster::bare().await;
    let spec = json!({
        "variables": [{"name": "a-b", "expression": "params.size"}],
        "validations": [{"expression": "1", "messageExpression": "authorizer.path('/').check('get').reason()", "reason": "Gone"}],
    });
    let reply = cluster.call("POST", POLICIES).json(policy(spec)).await;
    let fields = [
        "variables[0].name",
        "variables[0].expression",
        "validations[0].expression",
        "validations[0].messageExpression",
        "validations[0].reason",
    ];
    let found = each(&reply.json, "details.causes.field").into_iter().map(text);
    assert_eq!(Vec::from_iter(found), fields.map(|field| format!("spec.{field}")));
}

#[tokio::test]
async fn whoever_chooses_the_parameters_must_be_allowed_to_read_them() {
    let cluster = TestCluster::bare().await;
    let (rbac, accounts) = ("/apis/rbac.authorization.k8s.io/v1", "/api/v1/namespaces/default/serviceaccounts");
    let rights = json!([
        {"apiGroups": ["admissionregistration.k8s.io"], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]},
    ]);
    cluster.post(&format!("{rbac}/clusterroles"), json!({"metadata": {"name": "a"}, "rules": rights})).await;
    let subjects = json!([{"kind": "ServiceAccount", "namespace": "default", "name": "a"}]);
    let grant =
        json!({"metadata": {"name": "a"}, "roleRef": {"kind": "ClusterRole", "name": "a"}, "subjects": subjects});
    cluster.post(&format!("{rbac}/clusterrolebindings"), grant).await;
    cluster.post(accounts, named("a")).await;
    let mut config = cluster.config();
    config.auth_info.token =
        Some(text(&cluster.post(&format!("{accounts}/a/token"), json!({})).await["status"]["token"]).into());
    let post = |path, body| Call::new(Client::try_from(config.clone()).unwrap(), "POST", path).json(body);

    let with = |kind| {
        policy(json!({"paramKind": {"apiVersion": "v1", "kind": kind}, "validations": [{"expression": "true"}]}))
    };
    assert!(post(POLICIES, with("Secret")).await.message().contains("spec.paramKind: Forbidden"));
    post(POLICIES, with("ConfigMap")).await.ok();
    let by = |field: &str, value: Value| {
        binding("Deny", json!({"paramRef": {field: value, "parameterNotFoundAction": "Deny"}}))
    };
    assert!(post(BINDINGS, by("selector", json!({}))).await.message().contains(r#"does not have "list" permission"#));
    post(BINDINGS, by("name", json!("a"))).await.ok();
}

#[tokio::test]
async fn the_status_names_expressions_that_do_not_fit_a_custom_kind() {
    let cluster = TestCluster::start().await;
    cluster.post(DEFINITIONS, sized()).await;
    let expressions = ["object.spec.size > '1'", "object.metadata.labels['a'] == 'b'", "object.spec.colour == 'red'"];
    let spec = json!({
        "matchConstraints": {"resourceRules": rules("example.test", "v1", "widgets")},
        "validations": expressions.map(|expression| json!({"expression": expression})),
    });
    cluster.post(POLICIES, policy(spec)).await;
    cluster.settled().await;

    let status = cluster.read(&format!("{POLICIES}/p")).await["status"].take();
    assert_eq!(status["observedGeneration"], 1);
    assert_eq!(
        each(&status, "typeChecking.expressionWarnings.fieldRef"),
        ["spec.validations[0].expression", "spec.validations[2].expression"]
    );
}
