//! Checks a policy's expressions against the schemas of the kinds that it names.
//!
//! A policy may match any kind, so it is compiled with no types for its objects, and a misspelt field is found only when
//! a request is refused. This finds it sooner. The result goes in the policy's status, and changes nothing else.

use std::sync::Arc;

use kicksled_cel::{Compiler, Purpose};
use kicksled_model::json::{items, text};
use kicksled_model::openapi;
use kicksled_model::schema::Resource;
use serde_json::{Map, Value, json};

use crate::custom::Custom;
use crate::{Catalog, Kind};

/// As upstream.
const MAX_CHECKED_KINDS: usize = 10;

/// A policy's `status.typeChecking.expressionWarnings`. Kinds that it matches by a wildcard are not checked.
pub fn expression_warnings(catalog: &Catalog, policy: &Value) -> Vec<Value> {
    let (spec, param_kind) = (&policy["spec"], &policy["spec"]["paramKind"]);
    let params = catalog.by_type(text(&param_kind["apiVersion"]), text(&param_kind["kind"])).map(|it| schema_of(&it));
    let compilers = Vec::from_iter(kinds_named(catalog, spec).into_iter().map(|kind| {
        let mut compiler = Compiler::new(!param_kind.is_null()).with_schemas(&schema_of(&kind), params.as_ref());
        for variable in items(&spec["variables"]) {
            // As upstream, only validations get warnings. A variable that does not fit this kind has any type.
            _ = compiler.define(text(&variable["name"]), text(&variable["expression"]));
        }
        (kind, compiler)
    }));
    let mut warnings = Vec::new();
    for (index, validation) in items(&spec["validations"]).enumerate() {
        for field in ["expression", "messageExpression"] {
            let Some(source) = validation[field].as_str() else { continue };
            let problems = Vec::from_iter(compilers.iter().filter_map(|(kind, compiler)| {
                let Resource { group, version, kind, .. } = &kind.resource;
                let why = compiler.compile(source, Purpose::Variable).err()?;
                Some(format!("{group}/{version}, Kind={kind}: {why}\n"))
            }));
            if !problems.is_empty() {
                let field = format!("spec.validations[{index}].{field}");
                warnings.push(json!({"fieldRef": field, "warning": problems.join("\n")}));
            }
        }
    }
    warnings
}

fn kinds_named(catalog: &Catalog, spec: &Value) -> Vec<Arc<Kind>> {
    let is_named = |kind: &Arc<Kind>| {
        let Resource { group, version, plural, .. } = &kind.resource;
        let parts = [("apiGroups", group), ("apiVersions", version), ("resources", plural)];
        let mut rules = items(&spec["matchConstraints"]["resourceRules"]);
        rules.any(|rule| parts.iter().all(|(list, name)| items(&rule[list]).any(|it| text(it) == **name)))
    };
    catalog.kinds().filter(is_named).take(MAX_CHECKED_KINDS).collect()
}

/// As the API publishes it, in one tree.
fn schema_of(kind: &Kind) -> Value {
    let document = openapi::document([(&kind.resource, kind.as_custom().map(Custom::declaration))]);
    let (schemas, Resource { group, version, kind, .. }) = (&document["components"]["schemas"], &kind.resource);
    let marker = json!([{"group": group, "version": version, "kind": kind}]);
    let root = schemas
        .as_object()
        .into_iter()
        .flat_map(Map::values)
        .find(|it| it["x-kubernetes-group-version-kind"] == marker);
    inlined(root.unwrap_or(&Value::Null), schemas, &mut Vec::new())
}

/// Keeps only what gives a value its type. `within` has the references that are being followed.
fn inlined<'a>(schema: &'a Value, schemas: &'a Value, within: &mut Vec<&'a str>) -> Value {
    let reference = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str());
    if let Some(name) = reference.and_then(|path| path.rsplit('/').next()).filter(|name| !within.contains(name)) {
        within.push(name);
        let target = inlined(&schemas[name], schemas, within);
        within.pop();
        return target;
    } else if schema["type"].is_null() {
        // A quantity, any JSON, or a type inside itself. This is how a schema says `dyn`.
        return json!({"x-kubernetes-int-or-string": true});
    }
    let mut kept = json!({"type": schema["type"], "format": schema["format"]});
    for keyword in ["items", "additionalProperties"].into_iter().filter(|keyword| schema[keyword].is_object()) {
        kept[keyword] = inlined(&schema[keyword], schemas, within);
    }
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        kept["properties"][name] = inlined(property, schemas, within);
    }
    kept
}
