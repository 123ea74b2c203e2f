//! Reads and writes random objects that the schema allows, which are full of explicit zeros and extreme values.

use fastrand::Rng;
use serde_json::json;

use super::*;
use crate::conform;
use crate::schema::{Schema, Shape};

const SEEDS: u64 = 25;

/// How each string begins, apart from times, quantities and the like.
const TEXT: &str = "text-";

fn random(schema: Schema, rng: &mut Rng) -> Value {
    let values = match schema.shape() {
        Shape::Struct(id) => {
            let mut fields = serde_json::Map::new();
            for field in schema.structure(id).fields.iter() {
                if schema.inlined(field).is_some() {
                    fields.append(json::fields_of(&mut random(schema.at(field.node), rng)));
                } else if rng.bool() {
                    fields.insert(field.name.to_string(), random(schema.at(field.node), rng));
                }
            }
            return fields.into();
        }
        Shape::List(item) | Shape::WrappedList(item) => {
            return (0..rng.u8(..3)).map(|_| random(schema.at(item), rng)).collect();
        }
        Shape::Map(value) => {
            return (0..rng.u8(..3)).map(|key| (format!("\"{key}"), random(schema.at(value), rng))).collect();
        }
        Shape::Bool => json!([false, true, null]),
        Shape::Int32 => json!([0, i32::MIN, i32::MAX, null]),
        Shape::Int64 => json!([0, i64::MIN, i64::MAX, null]),
        Shape::IntOrString => json!([0, -1, "", "50%", null]),
        Shape::Bytes => json!(["", "/w==", null]),
        Shape::Time => json!(["0000-01-01T00:00:00Z", "2024-05-06T07:08:09Z", "9999-12-31T23:59:59Z", null]),
        Shape::MicroTime => json!(["2024-05-06T07:08:09.012345Z", "9999-12-31T23:59:59.999999Z", null]),
        Shape::Quantity => json!(["0", "1.5Gi", "1e30", "-1n", null]),
        Shape::Json => json!([{}, {"a": [null, 0.5]}, null]),
        _ => json!(["", format!("{TEXT}{}", rng.u64(..)), null]),
    };
    values[rng.usize(..values.as_array().unwrap().len())].clone()
}

fn conformed<T: Resource>(mut tree: Value) -> Value {
    conform(Schema::builtin(T::API_VERSION, T::KIND).unwrap(), &mut tree).unwrap();
    tree
}

fn stored<T: Resource>(rng: &mut Rng) -> Value {
    let mut tree = conformed::<T>(random(Schema::builtin(T::API_VERSION, T::KIND).unwrap(), rng));
    tree["metadata"]["uid"] = "uid".into();
    Object::from_tree(tree).unwrap().view()
}

fn read<T: Resource>(tree: &Value) -> T {
    T::read(&Object::from_tree(tree.clone()).unwrap())
}

fn written<T: Resource>(tree: &Value, after: &T) -> Value {
    let mut changed = tree.clone();
    after.write_changes(&read(tree), &mut changed);
    conformed::<T>(changed)
}

/// Checks one kind, and returns how many single-field changes it tried.
fn check<T: Resource + fmt::Debug>() -> usize {
    let mut changes = 0;
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let (tree, context) = (stored::<T>(rng), format!("{}, seed {seed}", T::KIND));
        let object: T = read(&tree);
        assert_eq!(written(&tree, &object), tree, "no change: {context}");

        // A change to one string, at any depth, changes that string alone.
        let text = tree.to_string();
        for (start, _) in rng.choose_multiple(text.match_indices(TEXT), 3) {
            let wanted: Value = format!("{}new-{}", &text[..start], &text[start..]).parse().unwrap();
            if read::<T>(&wanted) != object {
                assert_eq!(written(&tree, &read::<T>(&wanted)), wanted, "one change: {context}");
                changes += 1;
            }
        }

        // A change to everything reads back as it was written, and keeps what the types leave out.
        let other: T = read(&stored::<T>(rng));
        let replaced = written(&tree, &other);
        assert_eq!(read::<T>(&replaced), other, "all changed: {context}");
        assert_eq!(replaced["metadata"]["managedFields"], tree["metadata"]["managedFields"], "{context}");
    }
    changes
}

#[test]
fn any_stored_object_can_be_read_and_a_write_changes_only_what_was_changed() {
    macro_rules! check_each {
        ($($kind:ident)*) => { $(assert!(check::<$kind>() > 0);)* };
    }
    check_each!(CertificateSigningRequest ClusterRole ConfigMap ControllerRevision CronJob DaemonSet Deployment
        EndpointSlice Endpoints Event Ingress Job Lease Namespace Node PersistentVolume PersistentVolumeClaim Pod
        PodDisruptionBudget ReplicaSet ReplicationController RoleBinding Secret Service ServiceAccount StatefulSet
        StorageClass);
}

#[test]
fn an_item_that_moves_keeps_its_explicit_zeros() {
    let volumes = |volumes| conformed::<Pod>(json!({"metadata": {"uid": "uid"}, "spec": {"volumes": volumes}}));
    let (a, b) = (json!({"name": "a", "secret": {}}), json!({"name": "b", "secret": {"optional": false}}));
    let tree = volumes(json!([a, {"name": "removed"}, b]));
    let mut pod: Pod = read(&tree);
    pod.spec.volumes.remove(1);
    pod.spec.volumes.reverse();
    assert_eq!(written(&tree, &pod), volumes(json!([b, a])));
}
