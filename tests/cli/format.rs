//! Every release must open what the first one wrote. `tests/data/README.md` says what is in it.

use std::path::Path;

use serde_json::json;

use crate::api::config_maps::{Change, digest};
use crate::kubeconfig::credentials;
use crate::machine::Machine;
use crate::machine::hardship::files_in;

/// The revision of the first ConfigMap.
const FIRST: u64 = 19;

/// Held while that directory's cluster runs. A second copy of it would move to other addresses.
pub(crate) static ADDRESSES: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

fn with_format_1() -> Machine {
    Machine::with_files("mine", &files_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/format-1")))
}

#[tokio::test]
async fn a_directory_of_format_1_opens_with_its_objects_revisions_and_history() {
    let machine = with_format_1();
    let _addresses = ADDRESSES.lock().await;
    let identity: serde_json::Value = serde_json::from_str(&machine.read("mine/identity.json")).unwrap();
    let up = machine.up("--port 0 --data-dir mine --controllers none").await;

    assert_eq!(credentials(&up.kubeconfig).0, identity["credentials"]["token"]);
    let long: String = (0..3000).map(|number| format!("{number},")).collect();
    let history = [
        ("edited", Some("first")),
        ("deleted", Some("soon gone")),
        ("long", Some(&long)),
        ("edited", Some("second")),
        ("deleted", None),
    ];
    let history: Vec<_> = (FIRST..)
        .zip(history)
        .map(|(revision, (name, text))| Change { revision, name: name.into(), digest: text.map(digest) })
        .collect();
    assert_eq!(up.api.history(FIRST - 1, FIRST + 4).await.unwrap(), history);
    let objects = up.api.list().await.objects;
    assert_eq!([&objects["long"], &objects["edited"]], [&history[2], &history[3]]);
    let earlier = format!("configmaps?resourceVersion={}&resourceVersionMatch=Exact", FIRST + 1);
    assert_eq!(up.api.names(&earlier).await, ["deleted", "edited"]);
    assert!(!objects.contains_key("deleted"));

    assert_eq!(up.api.object("services/hello").await["spec"]["clusterIP"], "127.20.132.171");
    let pods = up.api.object("pods").await;
    let endpoints = up.api.object("endpoints/hello").await;
    let addresses = endpoints["subsets"][0]["addresses"].as_array().unwrap();
    for (index, (name, revision)) in [("hello-1", "13"), ("hello-2", "15")].into_iter().enumerate() {
        let (metadata, status) = (&pods["items"][index]["metadata"], &pods["items"][index]["status"]);
        assert_eq!(
            json!([metadata["name"], metadata["resourceVersion"], status["phase"]]),
            json!([name, revision, "Running"])
        );
        assert!(addresses.iter().any(|address| address["ip"] == status["podIP"]), "{endpoints}");
    }
    assert!(up.api.create("new", "").await.unwrap().revision > FIRST + 4);
    assert_eq!(up.stop().await.log(), [""; 0]);
}

#[tokio::test]
async fn a_newer_format_is_refused_by_name() {
    let machine = with_format_1();
    machine.write("mine/store/format", "2\n");

    assert_eq!(
        machine.run("up --data-dir mine").await.refusal(),
        "the data directory mine has format 2, and this program reads only up to format 1; use a newer release"
    );
}
