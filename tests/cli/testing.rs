//! `up --json`, `snapshot`, `--from` and `fault`, as a fixture or a person uses them.

use std::path::Path;

use rustix::process::Signal;
use serde_json::Value;

use crate::api::Api;
use crate::machine::Machine;

const KEPT: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: kept}\n";

#[tokio::test]
async fn a_copy_says_in_one_line_of_json_where_it_is_and_keeps_nothing() {
    let machine = Machine::new();
    machine.write("kept.yaml", KEPT);
    let first = machine.up("--port 0 -f kept.yaml").await;
    let saving = machine.run("snapshot saved").await;
    assert!(saving.stdout.contains("kicksled up --from saved"), "{saving:?}");

    let mut copy = machine.spawn("up --json --from saved");
    let facts: Value = serde_json::from_str(&copy.line().await).unwrap();

    let api = Api::connect(Path::new(facts["kubeconfig"].as_str().unwrap())).await;
    assert_eq!(api.object("configmaps/kept").await, first.api.object("configmaps/kept").await);
    let status = api.get("/kicksled/v1/status").await;
    let [api, gateway] = ["api", "gateway"].map(|name| status[name].as_str().unwrap());
    assert_eq!([&facts["url"], &facts["gateway"]], [&format!("https://{api}"), &format!("http://{gateway}")]);
    copy.signal(Signal::TERM);
    let ended = copy.wait().await;
    assert_eq!((ended.status.code(), &*ended.stdout, &*ended.stderr), (Some(0), "", ""));
    assert_eq!(machine.list("tmp"), [""; 0]);
}

#[tokio::test]
async fn a_snapshot_that_is_missing_is_refused_in_one_line() {
    let ended = Machine::new().run("run --from nowhere -- true").await;

    assert!(ended.refusal().starts_with("cannot read the snapshot nowhere: No such file"));
}

#[tokio::test]
async fn status_shows_a_fault_for_as_long_as_it_is_on() {
    let machine = Machine::new();
    let up = machine.up("--port 0").await;
    let create = async || up.api.send("POST", "configmaps", "application/yaml", KEPT).await.0;
    let row = async || {
        let status = machine.run("status").await.stdout;
        status
            .lines()
            .skip_while(|line| !line.starts_with("FAULT"))
            .nth(1)
            .map(|row| Vec::from_iter(row.split_whitespace()).join(" "))
    };
    assert_eq!(row().await, None);

    assert!(machine.run("fault add conflict --kind cm --verb create --times 3").await.status.success());
    assert_eq!(create().await, 409);
    assert_eq!(row().await.unwrap(), "1 conflict create any cm always 1 of 1, at most 3");

    assert!(machine.run("fault clear").await.status.success());
    assert_eq!((create().await, row().await), (201, None));
    assert!(machine.run("fault add error --kind pdos").await.refusal().starts_with(r#"there is no kind "pdos""#));
}
