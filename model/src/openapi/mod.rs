//! The OpenAPI v3 document of a group version.
//!
//! Clients do more with this than show it. `kubectl apply` looks for a kind's PATCH operation to learn that the server
//! checks fields and takes strategic merge patches, and then computes its patch from the schema's
//! `x-kubernetes-patch-*` extensions. `kubectl explain` finds a resource's kind through its path. The document is
//! written from the same schemas that the server itself uses, so the two cannot disagree. Only custom kinds have
//! descriptions.

mod components;

use serde_json::{Map, Value, json};

use crate::protobuf;
use crate::schema::Resource;
use components::Components;

/// In both lists, the last is for built-in kinds alone.
const OBJECT_TYPES: [&str; 3] = ["application/json", "application/yaml", protobuf::MEDIA_TYPE];
const PATCH_TYPES: [&str; 4] = [
    "application/apply-patch+yaml",
    "application/json-patch+json",
    "application/merge-patch+json",
    "application/strategic-merge-patch+json",
];

/// What a CustomResourceDefinition adds to a resource.
pub struct Declaration {
    /// Its `openAPIV3Schema`.
    pub schema: Value,
    pub list_kind: String,
}

/// The document for these resources and their subresources, which should be of one group version.
pub fn document<'a>(resources: impl IntoIterator<Item = (&'a Resource, Option<Declaration>)>) -> Value {
    let mut document = Document { paths: Map::new(), components: Components::default() };
    resources.into_iter().for_each(|(resource, declaration)| document.add_resource(resource, declaration));
    let mut document = json!({
        "openapi": "3.0.0",
        "info": {"title": "Kubernetes", "version": "unversioned"},
        "paths": document.paths,
        "components": {"schemas": document.components.into_schemas()},
    });
    document.sort_all_objects();
    document
}

struct Document {
    paths: Map<String, Value>,
    components: Components,
}

/// The kind that travels over a path.
#[derive(Clone, Copy)]
struct Kind<'a> {
    group: &'a str,
    version: &'a str,
    kind: &'a str,
    /// A custom kind takes neither protobuf nor strategic merge patches.
    is_custom: bool,
}

impl Kind<'_> {
    fn to_json(self) -> Value {
        json!({"group": self.group, "version": self.version, "kind": self.kind})
    }
}

impl Document {
    fn add_resource(&mut self, resource: &Resource, declaration: Option<Declaration>) {
        let Resource { group, version, kind, plural, .. } = resource;
        let is_custom = declaration.is_some();
        let list = declaration.as_ref().map_or_else(|| format!("{kind}List"), |it| it.list_kind.clone());
        let kind = Kind { group, version, kind, is_custom };
        let list = Kind { kind: &list, ..kind };
        if let Some(declaration) = declaration {
            self.components.declare(kind, list, declaration.schema);
        }
        let root = format!("/{}/{}", if group.is_empty() { "api" } else { "apis" }, resource.api_version());
        let everywhere = format!("{root}/{plural}");
        let collection =
            if resource.namespaced { format!("{root}/namespaces/{{namespace}}/{plural}") } else { everywhere.clone() };
        let object = format!("{collection}/{{name}}");

        for &verb in resource.verbs {
            let on_collection = matches!(verb, "create" | "list" | "deletecollection");
            self.add_operation(if on_collection { &collection } else { &object }, verb, kind, list);
            if verb == "list" && resource.namespaced {
                self.add_operation(&everywhere, verb, kind, list);
            }
        }
        for sub in resource.subresources.iter() {
            let kind = Kind { group: &sub.group, version: &sub.version, kind: &sub.kind, is_custom };
            sub.verbs.iter().for_each(|verb| self.add_operation(&format!("{object}/{}", sub.name), verb, kind, list));
        }
    }

    fn add_operation(&mut self, path: &str, verb: &str, kind: Kind, list: Kind) {
        const WRITE: &[&str] = &["dryRun", "fieldManager", "fieldValidation"];
        const DELETE: &[&str] = &["dryRun", "gracePeriodSeconds", "propagationPolicy"];
        const SELECT: &[&str] = &["fieldSelector", "labelSelector"];
        const READ: &[&str] = &[
            "allowWatchBookmarks",
            "continue",
            "limit",
            "resourceVersion",
            "resourceVersionMatch",
            "sendInitialEvents",
            "timeoutSeconds",
            "watch",
        ];
        // A subresource that is a stream, such as a Pod's `exec`, names its options as its kind.
        let (method, action, query, answer) = match verb {
            _ if kind.kind.ends_with("Options") && !kind.is_custom => return,
            "create" => ("post", "post", WRITE.to_vec(), kind),
            "get" => ("get", "get", Vec::new(), kind),
            "list" => ("get", "list", [SELECT, READ].concat(), list),
            "update" => ("put", "put", WRITE.to_vec(), kind),
            "patch" => ("patch", "patch", WRITE.to_vec(), kind),
            "delete" => ("delete", "delete", DELETE.to_vec(), kind),
            "deletecollection" => ("delete", "deletecollection", [DELETE, SELECT].concat(), list),
            // A watch is a list with `watch=true`.
            _ => return,
        };
        let answer = self.components.kind(answer);
        let status = if verb == "create" { "201" } else { "200" };
        let mut operation = json!({
            "parameters": Vec::from_iter(query.into_iter().map(query_parameter)),
            "responses": {status: {"description": "OK", "content": content(&["application/json"], &answer)}},
            "x-kubernetes-action": action,
            "x-kubernetes-group-version-kind": kind.to_json(),
        });
        let taken = |all: &'static [&str]| if kind.is_custom { &all[..all.len() - 1] } else { all };
        let body = match verb {
            "create" | "update" => Some(content(taken(&OBJECT_TYPES), &answer)),
            "patch" => Some(content(taken(&PATCH_TYPES), &json!({}))),
            _ => None,
        };
        if let Some(content) = body {
            operation["requestBody"] = json!({"required": true, "content": content});
        }
        self.paths.entry(path).or_insert_with(|| json!({"parameters": path_parameters(path)}))[method] = operation;
    }
}

fn content(media_types: &[&str], schema: &Value) -> Value {
    media_types.iter().map(|&media_type| (media_type, json!({"schema": schema}))).collect()
}

fn query_parameter(name: &str) -> Value {
    let type_name = match name {
        "gracePeriodSeconds" | "limit" | "timeoutSeconds" => "integer",
        "allowWatchBookmarks" | "sendInitialEvents" | "watch" => "boolean",
        _ => "string",
    };
    json!({"name": name, "in": "query", "schema": {"type": type_name}})
}

fn path_parameters(path: &str) -> Value {
    let names = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    names.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}})).collect()
}
