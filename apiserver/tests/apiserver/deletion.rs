//! What a delete does to the metadata of an object that a finalizer holds.

use fastrand::Rng;
use jiff::Timestamp;
use kicksled_apiserver::registry::{Action, DeleteOptions, Registry, Request, Write, decode_stored};
use kicksled_store::disk::{Contents, NullDisk};
use kicksled_store::{Origin, Retention, Writer};
use serde_json::{Value, json};

#[test]
fn the_highest_generation_does_not_overflow() {
    let writer = Writer::load(Box::new(NullDisk), Contents::default(), decode_stored, Retention::default()).unwrap();
    let (registry, mut snapshot) = (Registry::new("10.96.0.0/16".parse().unwrap()), writer.snapshot().clone());
    let nodes = registry.catalog().by_collection("nodes").unwrap();
    let key = nodes.key("", "a");
    let node = json!({"metadata": {"name": "a", "generation": i64::MAX, "finalizers": ["example.com/hold"]}});

    for action in [Action::Create(node), Action::Delete(DeleteOptions::default())] {
        let request = Request::new(nodes.clone(), Write::new(key.clone(), action), Origin::new("test"));
        let prepared = registry.prepare(&snapshot, &request, Timestamp::UNIX_EPOCH, &mut Rng::with_seed(1));
        snapshot.rehearse(prepared.unwrap().transaction.unwrap()).unwrap();
    }

    let held = &snapshot.get(&key).unwrap().value;
    assert!(held.is_deleting());
    assert_eq!(held.view::<Value>()["metadata"]["generation"], i64::MAX);
}
