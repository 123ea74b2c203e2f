//! ValidatingAdmissionPolicy and its binding. They are acted on in `crate::admission`.

use std::collections::HashSet;

use kicksled_cel::{Compiler, Purpose, is_identifier};
use kicksled_model::names::{dns_1035_label, dns_subdomain, path_segment, qualified_name};

use super::stored::EXTENSION;
use super::webhook_configuration::{conditions, default_match, rule};
use super::{Column, Strategy, labels, selector_text};
use crate::cursor::{Cursor, Edit};

/// The collections of the two kinds.
pub const ADMISSION_POLICIES: &str = "validatingadmissionpolicies.admissionregistration.k8s.io";
pub(crate) const ADMISSION_POLICY_BINDINGS: &str = "validatingadmissionpolicybindings.admissionregistration.k8s.io";

const RULE_LISTS: [&str; 2] = ["resourceRules", "excludeResourceRules"];
const MAX_ANNOTATIONS: usize = 20;
const MAX_ANNOTATION_EXPRESSION_BYTES: usize = 5 << 10;

pub(super) static STRATEGY: Strategy = Strategy {
    default: |mut policy| default_resources(policy.at("spec").default("failurePolicy", "Fail").at("matchConstraints")),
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
