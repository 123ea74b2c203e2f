//! The OpenAPI documents: one in v3 for each group version, and one in v2 for the whole API.
//!
//! Clients do more with this than show it. `kubectl apply` looks for a kind's PATCH operation to learn that the server
//! checks fields and takes strategic merge patches, and then computes its patch from the schema's
//! `x-kubernetes-patch-*` extensions. `kubectl explain` finds a resource's kind through its path. The document is
//! written from the same schemas that the server itself uses, so the two cannot disagree. Of the built-in fields,
//! only those that every kind has are described.

mod components;
mod descriptions;
mod gnostic;
mod v2;

use serde_json::{Map, Value, json};

use crate::protobuf;
use crate::schema::Resource;
use components::Components;
pub use gnostic::to_protobuf;

const JSON: &str = "application/json";

/// In both lists, the last is for built-in kinds alone.
const OBJECT_TYPES: [&str; 3] = [JSON, "application/yaml", protobuf::MEDIA_TYPE];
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

/// The v3 document for these resources and their subresources, which should be of one group version.
pub fn document<'a>(resources: impl IntoIterator<Item = (&'a Resource, Option<Declaration>)>) -> Value {
    let Document { paths, components } = Document::of(Version::V3, resources);
    let mut document = json!({"openapi": "3.0.0", "info": {"title": "Kubernetes", "version": "unversioned"}});
    (document["paths"], document["components"]["schemas"]) = (paths.into(), components.schemas.into());
    document
}

/// The v2 document for these resources and their subresources. `release` is the server's version.
pub fn document_v2<'a>(
    release: &str,
    resources: impl IntoIterator<Item = (&'a Resource, Option<Declaration>)>,
) -> Value {
    let Document { paths, mut components } = Document::of(Version::V2, resources);
    for kind in ["DeleteOptions", "Status"] {
        components.kind(Kind { group: "", version: "v1", kind, is_custom: false });
    }
    let mut document = json!({"swagger": "2.0", "info": {"title": "Kubernetes", "version": release}});
    (document["paths"], document["definitions"]) = (paths.into(), components.schemas.into());
    document
}

#[derive(Clone, Copy, PartialEq)]
enum Version {
    V2,
    V3,
}

impl Version {
    /// In v2, an object that lists any fields can have no others.
    fn can_list_fields(self, schema: &Value) -> bool {
        self == Self::V3 || schema[v2::PRESERVES_UNKNOWN] != true
    }
}

struct Document {
    paths: Map<String, Value>,
    components: Components,
}

/// The kind that a path takes and returns.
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

/// What an `operationId` is made of, as in `readAppsV1NamespacedDeploymentScale`.
#[derive(Clone, Copy)]
struct OperationName<'a> {
    resource: &'a Resource,
    scope: &'a str,
    suffix: &'a str,
}

impl OperationName<'_> {
    fn of(&self, verb: &str) -> String {
        let (verb, collection) = match verb {
            "get" => ("read", ""),
            "update" => ("replace", ""),
            "deletecollection" => ("delete", "Collection"),
            other => (other, ""),
        };
        let Resource { group, version, kind, .. } = self.resource;
        let group = if group.is_empty() { "core" } else { group.trim_end_matches(".k8s.io") };
        let words = group.split(['.', '-']).chain([version, collection, self.scope, kind, self.suffix]);
        let capitalized =
            words.filter_map(|word| word.split_at_checked(1)).map(|(first, rest)| first.to_uppercase() + rest);
        verb.to_owned() + &capitalized.collect::<String>()
    }
}

impl Document {
    fn of<'a>(version: Version, resources: impl IntoIterator<Item = (&'a Resource, Option<Declaration>)>) -> Self {
        let mut document = Self { paths: Map::new(), components: Components { version, schemas: Map::new() } };
        resources.into_iter().for_each(|(resource, declaration)| document.add_resource(resource, declaration));
        document
    }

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

        let name = OperationName { resource, scope: if resource.namespaced { "Namespaced" } else { "" }, suffix: "" };

        for &verb in resource.verbs {
            let on_collection = matches!(verb, "create" | "list" | "deletecollection");
            self.add_operation(if on_collection { &collection } else { &object }, verb, kind, list, &name);
            if verb == "list" && resource.namespaced {
                let name = OperationName { scope: "", suffix: "ForAllNamespaces", ..name };
                self.add_operation(&everywhere, verb, kind, list, &name);
            }
        }
        for sub in resource.subresources.iter() {
            let kind = Kind { group: &sub.group, version: &sub.version, kind: &sub.kind, is_custom };
            let (path, name) = (format!("{object}/{}", sub.name), OperationName { suffix: sub.name, ..name });
            sub.verbs.iter().for_each(|verb| self.add_operation(&path, verb, kind, list, &name));
        }
    }

    fn add_operation(&mut self, path: &str, verb: &str, kind: Kind, list: Kind, name: &OperationName) {
        const WRITE: &[&str] = &["dryRun", "fieldManager", "fieldValidation"];
        const DELETE: &[&str] = &["dryRun", "gracePeriodSeconds", "orphanDependents", "propagationPolicy"];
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
            "patch" => ("patch", "patch", [WRITE, &["force"]].concat(), kind),
            "delete" => ("delete", "delete", DELETE.to_vec(), kind),
            "deletecollection" => ("delete", "deletecollection", [DELETE, SELECT].concat(), list),
            // A watch is a list with `watch=true`.
            _ => return,
        };
        let answer = self.components.kind(answer);
        let taken = |all: &'static [&'static str]| if kind.is_custom { &all[..all.len() - 1] } else { all };
        let body = match verb {
            "create" | "update" => Some((taken(&OBJECT_TYPES), answer.clone())),
            "patch" => Some((taken(&PATCH_TYPES), json!({}))),
            _ => None,
        };
        let version = self.components.version;
        let mut parameters = Vec::from_iter(query.into_iter().map(|name| parameter(version, name, "query")));
        let mut operation = json!({
            "operationId": name.of(verb),
            "x-kubernetes-action": action,
            "x-kubernetes-group-version-kind": kind.to_json(),
        });
        let mut response = json!({"description": "OK"});
        if version == Version::V2 {
            (operation["produces"], response["schema"]) = (json!([JSON]), answer);
            if let Some((media_types, schema)) = body {
                operation["consumes"] = media_types.into();
                parameters.insert(0, json!({"name": "body", "in": "body", "required": true, "schema": schema}));
            }
        } else {
            response["content"] = content(&[JSON], &answer);
            if let Some((media_types, schema)) = body {
                operation["requestBody"] = json!({"required": true, "content": content(media_types, &schema)});
            }
        }
        if !parameters.is_empty() {
            operation["parameters"] = parameters.into();
        }
        operation["responses"][if verb == "create" { "201" } else { "200" }] = response;
        let names = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        let in_path = Vec::from_iter(names.map(|name| parameter(version, name, "path")));
        let item = if in_path.is_empty() { json!({}) } else { json!({"parameters": in_path}) };
        self.paths.entry(path).or_insert(item)[method] = operation;
    }
}

fn content(media_types: &[&str], schema: &Value) -> Value {
    media_types.iter().map(|&media_type| (media_type, json!({"schema": schema}))).collect()
}

/// `place` is `query` or `path`.
fn parameter(version: Version, name: &str, place: &str) -> Value {
    let type_name = match name {
        "gracePeriodSeconds" | "limit" | "timeoutSeconds" => "integer",
        "allowWatchBookmarks" | "force" | "orphanDependents" | "sendInitialEvents" | "watch" => "boolean",
        _ => "string",
    };
    let mut parameter = match version {
        Version::V2 => json!({"name": name, "in": place, "type": type_name}),
        Version::V3 => json!({"name": name, "in": place, "schema": {"type": type_name}}),
    };
    if place == "path" {
        parameter["required"] = true.into();
    }
    parameter
}
