//! Whatever the registry stores, by a create and then a patch, conforms to its schema and can be read by its view.

#![no_main]

use std::sync::LazyLock;

use kicksled_apiserver::registry::{Action, Subresource, Write};
use kicksled_fuzz::{Cluster, edits, seeds};
use kicksled_model::api::{EndpointSlice, Endpoints, Node, Pod, Resource, Service};
use kicksled_model::patch::Patch;
use kicksled_model::schema::Schema;
use kicksled_model::{Object, conform};
use kicksled_store::Key;
use serde_json::json;

static EMPTY: LazyLock<Cluster> = LazyLock::new(|| Cluster::with_namespaces(&["default"]));

libfuzzer_sys::fuzz_target!(init: plant(), |input: &[u8]| check(input));
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    edits::mutate(data, size, max_size, seed)
});

fn plant() {
    let bare = EMPTY.registry.catalog().kinds().map(|kind| {
        let (api_version, kind) = (kind.resource.api_version(), &kind.resource.kind);
        json!([{"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}}, {}]).to_string()
    });
    seeds::plant("registry", edits::examples(json!({})).chain(edits::examples(json!([]))).chain(bare));
}

fn check(input: &[u8]) {
    let Some((schema, object, patch)) = edits::read(input) else { return };
    let (api_version, kind) = (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
    let Some(kind) = EMPTY.registry.catalog().by_type(api_version, kind) else { return };
    let mut cluster = EMPTY.clone();
    let Some(key) = write(&mut cluster, Write::new(kind.key("default", ""), Action::Create(object)), schema) else {
        return;
    };

    let patches = match patch.is_array() {
        true => vec![Patch::Json(patch)],
        false => vec![Patch::Merge(patch.clone()), Patch::Strategic(patch)],
    };
    let has_status = kind.resource.subresources.iter().any(|subresource| subresource.name == "status");
    for part in [Subresource::None].into_iter().chain(has_status.then_some(Subresource::Status)) {
        for patch in &patches {
            write(&mut cluster.clone(), Write::new(key.clone(), Action::Patch(patch.clone())).to(part), schema);
        }
    }
}

/// The key of the object, if the write was accepted.
fn write(cluster: &mut Cluster, write: Write, schema: Schema<'_>) -> Option<Key> {
    let key = match cluster.write(write) {
        Ok(answer) => answer.key,
        Err(error) => {
            // A create that names a resourceVersion gets a 500 from Kubernetes too.
            assert!(error.code() < 500 || error.to_string().contains("resourceVersion should not"), "{error}");
            return None;
        }
    };
    let entry = cluster.snapshot.get(&key)?;
    let mut read = entry.value.view();
    // A kind that is only a view of another is stored as that.
    let stored = &cluster.kind(key.collection()).resource;
    let schema = Schema::builtin(&stored.api_version(), &stored.kind).unwrap_or(schema);
    assert!(conform(schema, &mut read).unwrap().is_empty());
    assert!(Object::from_tree(read.clone()).unwrap() == entry.value, "{read} is not what was stored");
    match key.collection() {
        Endpoints::COLLECTION => drop(Endpoints::read(&entry.value)),
        EndpointSlice::COLLECTION => drop(EndpointSlice::read(&entry.value)),
        Node::COLLECTION => drop(Node::read(&entry.value)),
        Pod::COLLECTION => drop(Pod::read(&entry.value)),
        Service::COLLECTION => drop(Service::read(&entry.value)),
        _ => {}
    }
    Some(key)
}
