//! The part of the build script that writes the API's structs, each as one call of `api_struct!`.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Line, blocks};

/// The collections whose kinds get a type. Add one here when a controller needs it.
const COLLECTIONS: &str = "certificatesigningrequests.certificates.k8s.io clusterroles.rbac.authorization.k8s.io \
    configmaps controllerrevisions.apps cronjobs.batch daemonsets.apps deployments.apps endpoints \
    endpointslices.discovery.k8s.io events ingresses.networking.k8s.io ipaddresses.networking.k8s.io jobs.batch \
    leases.coordination.k8s.io limitranges namespaces networkpolicies.networking.k8s.io nodes persistentvolumeclaims \
    persistentvolumes poddisruptionbudgets.policy pods priorityclasses.scheduling.k8s.io replicasets.apps \
    replicationcontrollers resourcequotas rolebindings.rbac.authorization.k8s.io secrets serviceaccounts \
    servicecidrs.networking.k8s.io services statefulsets.apps storageclasses.storage.k8s.io";

/// Optional fields whose absence means the same as their empty value, so that they need no `Option`.
const EMPTY_IF_ABSENT: &str = "affinity nodeAffinity securityContext lifecycle dnsConfig rollingUpdate ordinals \
    partition persistentVolumeClaimRetentionPolicy sessionAffinityConfig http template \
    optional controller blockOwnerDeletion suspend immutable allowVolumeExpansion \
    restartPolicy runtimeClassName pathType ipMode completionMode reclaimPolicy volumeBindingMode";

/// The volume sources that get a type. The others belong to storage drivers, and stay trees.
const VOLUME_SOURCES: &str =
    "hostPath emptyDir secret persistentVolumeClaim downwardAPI configMap projected ephemeral local";

/// The structs that are sorted, or used as keys.
const ORDERED: &str = "Endpoint EndpointAddress EndpointConditions EndpointHints EndpointPort EndpointSubset ForNode \
    ForZone ObjectReference";

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

pub(crate) fn api(types: &str, resources: &str) -> String {
    let types = blocks(types);
    let mut generator = Generator {
        schema: types.iter().map(|(line, fields)| (line.0[0], &fields[..])).collect(),
        visited: BTreeSet::new(),
        structs: BTreeMap::new(),
    };
    let mut code = String::new();
    for (Line(words), _) in blocks(resources) {
        let (plural, api_version, kind) = (words[0], words[1], words[2]);
        let collection = api_version.split_once('/').map_or(plural.into(), |(group, _)| format!("{plural}.{group}"));
        if is_in(COLLECTIONS, &collection) {
            let is_it = |line: &Line| line.value("kind") == Some(api_version) && rust_name(line.0[0]) == kind;
            let (line, _) = types.iter().find(|(line, _)| is_it(line)).expect("each resource has a type");
            generator.add_struct(line.0[0]);
            let status = generator.structs.get(rust_name(&format!("{kind}Status")));
            let with_conditions = if status.is_some_and(|it| it.contains_key("conditions")) { ", status" } else { "" };
            code += &format!("api_resource!({kind}, {api_version:?}, {collection:?}{with_conditions});\n");
        }
    }
    for (name, fields) in generator.structs {
        let derives = if is_in(ORDERED, name) { "#[derive(Eq, PartialOrd, Ord)]" } else { "" };
        code += &format!("api_struct! {{ {derives} {name} {{\n{}}} }}\n", String::from_iter(fields.into_values()));
    }
    code
}

/// Structs that get the same name become one, with the fields of all. So one function serves every kind's conditions.
fn rust_name(schema_name: &str) -> &str {
    match schema_name.rsplit('.').next().unwrap_or(schema_name) {
        "EphemeralContainer" => "Container",
        "ReplicationControllerStatus" => "ReplicaSetStatus",
        name if name.ends_with("Condition") => "Condition",
        name => name,
    }
}

struct Generator<'a> {
    schema: BTreeMap<&'a str, &'a [Line<'a>]>,
    visited: BTreeSet<&'a str>,
    /// The code of each struct's fields, by their JSON names.
    structs: BTreeMap<&'a str, BTreeMap<&'a str, String>>,
}

impl<'a> Generator<'a> {
    fn add_struct(&mut self, schema_name: &'a str) -> &'a str {
        if self.visited.insert(schema_name) {
            self.add_fields(rust_name(schema_name), schema_name);
        }
        rust_name(schema_name)
    }

    fn add_fields(&mut self, owner: &'a str, schema_name: &'a str) {
        for field in self.schema[schema_name] {
            let (name, type_name, presence) = (field.0[0], field.0[2], field.0[3]);
            // An object at rest has no kind or version, and only the API server reads its managed fields.
            if type_name == "meta.v1.TypeMeta" || name == "managedFields" {
                continue;
            }
            if presence == "inline" {
                self.add_fields(owner, type_name);
                continue;
            }
            let is_driver = matches!(rust_name(schema_name), "VolumeSource" | "PersistentVolumeSource")
                && !is_in(VOLUME_SOURCES, name);
            let plain = self.rust_type(if is_driver { "json" } else { type_name });
            let is_scalar = matches!(&*plain, "String" | "i32" | "i64" | "bool");
            let needs_option = match presence {
                _ if type_name.ends_with("time") && !type_name.starts_with('{') => true,
                _ if type_name.starts_with(['[', '{']) || matches!(&*plain, "Value" | "ByteString") => false,
                _ if is_in(EMPTY_IF_ABSENT, name) || field.value("enum").is_some() => false,
                // The two kinds of endpoint share their ports, and only a slice's may leave these out.
                _ if owner == "EndpointPort" && is_scalar => name == "appProtocol",
                "nullable" => !field.has("required"),
                _ => presence == "optional",
            };
            let rust_type = if needs_option { format!("Option<{plain}>") } else { plain };
            let code = format!("    {name:?} {}: {rust_type},\n", snake_case(name));
            self.structs.entry(owner).or_default().insert(name, code);
        }
    }

    fn rust_type(&mut self, type_name: &'a str) -> String {
        if let Some(item) = type_name.strip_prefix("[]").or(type_name.strip_prefix("[1]")) {
            let item = self.rust_type(item);
            return if item == "Condition" { "Conditions".into() } else { format!("Vec<{item}>") };
        }
        if let Some(value) = type_name.strip_prefix("{}") {
            return format!("BTreeMap<String, {}>", self.rust_type(value));
        }
        let name = match type_name {
            "bool" => "bool",
            "int32" => "i32",
            "int64" => "i64",
            "string" => "String",
            "bytes" => "ByteString",
            "time" => "Timestamp",
            "microtime" => "MicroTime",
            "quantity" => "Quantity",
            "intorstring" => "IntOrString",
            "json" => "Value",
            _ => self.add_struct(type_name),
        };
        name.into()
    }
}

/// `podIP` becomes `pod_ip`, and `nonResourceURLs` becomes `non_resource_urls`.
fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    let mut follows_lowercase = false;
    for letter in name.chars() {
        if letter.is_uppercase() && follows_lowercase {
            snake.push('_');
        }
        follows_lowercase = !letter.is_uppercase();
        snake.push(letter.to_ascii_lowercase());
    }
    if snake == "type" { "r#type".into() } else { snake }
}
