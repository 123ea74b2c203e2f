//! ValidatingAdmissionPolicy and its binding. They are acted on in `crate::admission`.
//!
//! A policy can repeat its parameters in a message. So whoever chooses them must be allowed to read them.

use std::collections::HashSet;

use kicksled_cel::{Compiler, Purpose, is_identifier};
use kicksled_model::json::text;
use kicksled_model::names::{dns_1035_label, dns_subdomain, path_segment, qualified_name};
use kicksled_model::schema::Resource;
use kicksled_store::Key;
use serde_json::Value;

use super::stored::EXTENSION;
use super::webhook_configuration::{conditions, default_match, rule};
use super::{Column, Strategy, labels, selector_text};
use crate::access::{Attributes, Rights};
use crate::cursor::{Cursor, Edit, FieldError, Reason};
use crate::{ApiError, Catalog};

/// The collections of the two kinds.
pub const ADMISSION_POLICIES: &str = "validatingadmissionpolicies.admissionregistration.k8s.io";
pub(crate) const ADMISSION_POLICY_BINDINGS: &str = "validatingadmissionpolicybindings.admissionregistration.k8s.io";

const RULE_LISTS: [&str; 2] = ["resourceRules", "excludeResourceRules"];
const MAX_ANNOTATIONS: usize = 20;
const MAX_ANNOTATION_EXPRESSION_BYTES: usize = 5 << 10;

pub(super) static STRATEGY: Strategy = Strategy {
    default: |mut policy| default_resources(policy.at("spec").default("failurePolicy", "Fail").at("matchConstraints")),
    authorize: authorize_policy,
    validate: |policy, old| if_spec_changed(policy, old, validate_policy),
    validate_status: |policy, _| {
        for warning in policy.at("status").at("typeChecking").at("expressionWarnings").items() {
            warning.at("fieldRef").required();
            warning.at("warning").required();
        }
    },
    columns: &[
        Column::NAME,
        Column::new("Validations", |policy, _| policy.at("spec").at("validations").len().into()).integer(),
        Column::new("ParamKind", |policy, _| {
            let name = |kind: Cursor| format!("{}/{}", kind.at("apiVersion").str(), kind.at("kind").str());
            policy.at("spec").at("paramKind").if_set().map_or("<unset>".to_owned(), name).into()
        }),
        Column::AGE,
    ],
    ..EXTENSION
};

pub(super) static BINDING_STRATEGY: Strategy = Strategy {
    default: |mut binding| default_resources(binding.at("spec").at("matchResources")),
    authorize: authorize_binding,
    validate: |binding, old| if_spec_changed(binding, old, validate_binding),
    columns: &[
        Column::NAME,
        Column::new("PolicyName", |binding, _| binding.at("spec").at("policyName").str().into()),
        Column::new("ParamRef", |binding, _| {
            let params = binding.at("spec").at("paramRef");
            match (params.at("namespace").str(), params.at("name").str()) {
                _ if !params.is_set() => "<unset>".into(),
                (_, "") => selector_text(params.at("selector").value()).into(),
                ("", name) => format!("*/{name}").into(),
                (namespace, name) => format!("{namespace}/{name}").into(),
            }
        }),
        Column::AGE,
    ],
    ..EXTENSION
};

fn default_resources(resources: Edit) {
    default_match(resources, &RULE_LISTS);
}

/// One that was stored without validation can still be labelled or deleted. It is not enforced while any part is
/// invalid, so an edit of its spec must correct all of it.
fn if_spec_changed(object: Cursor, old: Option<Cursor>, rules: fn(Cursor)) {
    if old.is_none_or(|old| !object.at("spec").equals(old.at("spec"))) {
        rules(object);
    }
}

fn validate_policy(policy: Cursor) {
    let spec = policy.at("spec");
    spec.at("failurePolicy").present("").one_of(&["Fail", "Ignore"]);
    spec.at("paramKind").with(param_kind);
    spec.at("matchConstraints").present("").with(|constraints| {
        match_resources(constraints);
        constraints.at("resourceRules").required();
    });
    let mut compiler = Compiler::new(spec.at("paramKind").is_set());
    conditions(spec.at("matchConditions"), &compiler);
    for variable in spec.at("variables").items() {
        let name = variable.at("name").required();
        name.must(is_identifier(name.str()), "must be a valid CEL identifier");
        expression(variable.at("expression"), |source| compiler.define(name.str(), source));
    }
    let (validations, annotations) = (spec.at("validations"), spec.at("auditAnnotations"));
    if validations.is_empty() && annotations.is_empty() {
        for list in [validations, annotations] {
            list.missing("validations or auditAnnotations must contain at least one item");
        }
    }
    validations.each(|it| validation(it, &compiler));

    annotations.must(
        annotations.len() <= MAX_ANNOTATIONS,
        format_args!("must not have more than {MAX_ANNOTATIONS} auditAnnotations"),
    );
    let (name, mut keys) = (policy.at("metadata").at("name").str(), HashSet::new());
    for annotation in annotations.items() {
        annotation.at("key").expected().is(|key| qualified_name(&format!("{name}/{key}"))).distinct(&mut keys);
        let value = annotation.at("valueExpression");
        if value.str().trim().len() > MAX_ANNOTATION_EXPRESSION_BYTES {
            value.missing(format_args!("must not exceed {MAX_ANNOTATION_EXPRESSION_BYTES} bytes in length"));
        } else {
            expression(value, |source| compiler.compile(source, Purpose::AuditAnnotation).map(drop));
        }
    }
}

fn param_kind(kind: Cursor) {
    kind.at("apiVersion").required().is(|api_version| match api_version.split_once('/') {
        None => dns_1035_label(api_version),
        Some(("", version)) => dns_1035_label(version),
        Some((group, version)) => dns_subdomain(group).and(dns_1035_label(version)),
    });
    kind.at("kind").required().is(|name| dns_1035_label(&name.to_ascii_lowercase()));
}

fn validation(validation: Cursor, compiler: &Compiler) {
    expression(validation.at("expression"), |source| compiler.compile(source, Purpose::Validation).map(drop));
    let [message, computed] = ["message", "messageExpression"].map(|name| validation.at(name));
    for field in [message, computed] {
        field.must(!field.str().trim().is_empty(), "must be non-empty if specified");
    }
    message.must(!message.str().trim().contains(['\n', '\r']), "must not contain line breaks");
    if !computed.str().trim().is_empty() {
        expression(computed, |source| compiler.compile(source, Purpose::Message).map(drop));
    }
    validation.at("reason").one_of(&["Forbidden", "Invalid", "RequestEntityTooLarge"]);
}

/// An expression must be there, and compile.
pub(super) fn expression(source: Cursor, compile: impl FnOnce(&str) -> Result<(), String>) {
    if source.str().trim().is_empty() {
        source.missing("");
    } else if let Err(why) = compile(source.str()) {
        source.invalid(why);
    }
}

fn match_resources(resources: Cursor) {
    resources.at("matchPolicy").one_of(&["Equivalent", "Exact"]);
    resources.at("namespaceSelector").with(labels::selector);
    resources.at("objectSelector").with(labels::selector);
    for named in RULE_LISTS.into_iter().flat_map(|list| resources.at(list).items()) {
        let mut names = HashSet::new();
        named.at("resourceNames").each(|name| _ = name.is(path_segment).distinct(&mut names));
        rule(named);
    }
}

fn validate_binding(binding: Cursor) {
    let spec = binding.at("spec");
    spec.at("policyName").required().is(dns_subdomain);
    spec.at("paramRef").with(|params| {
        let (name, selector) = (params.at("name"), params.at("selector"));
        name.is(path_segment).only_if(!selector.is_set(), "name and selector are mutually exclusive");
        selector.with(labels::selector).only_if(!name.is_set(), "name and selector are mutually exclusive");
        if !name.is_set() && !selector.is_set() {
            params.missing("one of name or selector must be specified");
        }
        params.at("parameterNotFoundAction").required().one_of(&["Deny", "Allow"]);
    });
    spec.at("matchResources").with(match_resources);
    let mut seen = HashSet::new();
    let actions = spec.at("validationActions").required();
    actions.each(|action| _ = action.one_of(&["Audit", "Deny", "Warn"]).distinct(&mut seen));
    actions.must(!(seen.contains("Deny") && seen.contains("Warn")), "must not contain both Deny and Warn");
}

fn authorize_policy(
    rights: Rights,
    resource: &Resource,
    _: &Key,
    new: &Value,
    old: Option<&Value>,
) -> Result<(), ApiError> {
    let kind = &new["spec"]["paramKind"];
    if kind.is_null() || old.is_some_and(|old| old["spec"]["paramKind"] == *kind) || may(rights, "get", kind, "*", "*")
    {
        return Ok(());
    }
    let (name, api_version) = (text(&kind["kind"]), text(&kind["apiVersion"]));
    let what = format!("all objects of the referenced paramKind (kind={name}, apiVersion={api_version})");
    let why = format!("user {:?} must have \"get\" permission on {what}", rights.user.name);
    Err(forbidden_field(resource, new, "spec.paramKind", &why))
}

fn authorize_binding(
    rights: Rights,
    resource: &Resource,
    _: &Key,
    new: &Value,
    old: Option<&Value>,
) -> Result<(), ApiError> {
    let (params, policy) = (&new["spec"]["paramRef"], &new["spec"]["policyName"]);
    if params.is_null()
        || old.is_some_and(|old| old["spec"]["paramRef"] == *params && old["spec"]["policyName"] == *policy)
    {
        return Ok(());
    }
    let policy = rights.snapshot.get(&Key::new(ADMISSION_POLICIES, "", text(policy)));
    let policy: Value = policy.map(|entry| entry.value.view()).unwrap_or_default();
    let verb = if params["name"].is_null() { "list" } else { "get" };
    if may(rights, verb, &policy["spec"]["paramKind"], text(&params["namespace"]), text(&params["name"])) {
        return Ok(());
    }
    let advice = if policy.is_null() { "; create the policy first, so that its paramKind is known" } else { "" };
    let user = &rights.user.name;
    let why = format!("user {user:?} does not have {verb:?} permission on the object referenced by paramRef{advice}");
    Err(forbidden_field(resource, new, "spec.paramRef", &why))
}

/// What is not known of the parameters' kind could come to be anything, so it needs the right to everything.
fn may(rights: Rights, verb: &str, param_kind: &Value, namespace: &str, name: &str) -> bool {
    let api_version = text(&param_kind["apiVersion"]);
    let group = if param_kind.is_null() { "*" } else { api_version.split_once('/').map_or("", |(group, _)| group) };
    let kind = Catalog::builtin().at(rights.snapshot).by_type(api_version, text(&param_kind["kind"]));
    let plural = kind.as_ref().map_or("*", |kind| &kind.resource.plural);
    rights.reason_for(&Attributes::new(verb, group, plural, namespace, name)).is_some()
}

fn forbidden_field(resource: &Resource, object: &Value, field: &str, why: &str) -> ApiError {
    let error = FieldError::worded(field, Reason::Forbidden, None, why);
    ApiError::invalid(resource, text(&object["metadata"]["name"]), &[error])
}
