//! What keeps a cluster from starting gets one clear line, and an exit code that is not zero.

use std::net::TcpListener;

use crate::machine::{Machine, Process};

#[tokio::test]
async fn a_busy_port_is_named() {
    let (machine, holder) = (Machine::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = holder.local_addr().unwrap();
    let ended = machine.run(&format!("up --port {}", address.port())).await;

    assert!(ended.refusal().starts_with(&format!("cannot listen on {address}: the port is in use")), "{ended:?}");
    assert!(!machine.path("data/kicksled/kubeconfig").exists());
}

#[tokio::test]
async fn a_data_directory_in_use_is_named_and_its_cluster_is_not_disturbed() {
    let machine = Machine::new();
    let first = machine.up("--port 0 --data-dir mine").await;
    let ended = machine.run("up --port 0 --data-dir mine").await;

    assert!(ended.refusal().starts_with("the data directory mine is in use"), "{ended:?}");
    assert!(first.kubeconfig.exists());
    first.api.settled().await;
    first.stop().await;
}

/// Permissions do not stop root, but nobody can write below a plain file.
#[tokio::test]
async fn an_unwritable_path_is_named() {
    let machine = Machine::new();
    machine.write("file", "");
    for (line, named) in [
        ("up --data-dir file", "the data directory file "),
        ("up --data-dir file/below", "the data directory file/below "),
        ("up --ephemeral --kubeconfig file/below", "file/below: "),
        ("up --ephemeral --kubeconfig file/far/below", "file/far/below: "),
        ("up --ephemeral", "set TMPDIR"),
    ] {
        let ended = Process::spawn(machine.command(line).env("TMPDIR", machine.path("file"))).wait().await;

        let refusal = ended.refusal();
        assert!(refusal.contains(named) && refusal.to_lowercase().contains("not a directory"), "{line}: {refusal}");
    }
}

#[tokio::test]
async fn damaged_credentials_are_named_and_not_quoted() {
    let machine = Machine::new();
    machine.run("run --data-dir mine -- true").await;
    machine.write("mine/identity.json", r#"{"credentials": "hunter2"}"#);
    let ended = machine.run("up --data-dir mine").await;

    assert!(ended.refusal().starts_with("mine/identity.json is damaged"), "{ended:?}");
    assert!(!ended.stderr.contains("hunter2"));
}

#[tokio::test]
async fn a_bad_flag_is_named_before_anything_is_touched() {
    let machine = Machine::new();
    for (line, named) in [
        ("", "Usage: kicksled"),
        ("down", "'down'"),
        ("up --prot 1", "'--prot'"),
        ("up --port 65536", "--port"),
        ("up -f", "--filename"),
        ("up --ephemeral --data-dir mine", "cannot be used with"),
        ("up --service-cidr 10.96.0.0", "not an IPv4 range"),
        ("up --service-cidr 10.96.0.0/31", "between a /8 and a /30"),
        ("up --service-cidr 127.0.0.0/8", "which simulated Pods use"),
        ("up --controllers *,-nod", "no controller \"nod\""),
        ("run", "<COMMAND>"),
    ] {
        let ended = machine.run(line).await;

        assert_eq!((ended.status.code(), &*ended.stdout), (Some(2), ""), "{line}");
        assert!(ended.stderr.contains(named), "{line}: {}", ended.stderr);
    }
    assert_eq!(machine.list(""), ["home", "tmp"]);
}

#[tokio::test]
async fn a_data_directory_that_has_lost_its_store_is_not_taken_for_a_new_one() {
    let machine = Machine::new();
    machine.up("--port 0 --data-dir mine").await.stop().await;
    std::fs::remove_dir_all(machine.path("mine/store")).unwrap();

    let ended = machine.run("up --port 0 --data-dir mine").await;

    assert!(
        ended.refusal().starts_with("the data directory mine is damaged (its folder `store` is gone)"),
        "{ended:?}"
    );
}

#[tokio::test]
async fn a_newcomers_slip_is_met_with_what_to_do() {
    let machine = Machine::new();
    let up = machine.up("--port 0").await;
    for (line, code, advice) in [
        ("up", 1, "`kubectl apply -f`"),
        ("up --ephemeral -f http://127.0.0.1:0/a.yaml", 1, "URLs are not fetched"),
        ("snapshot nowhere/saved", 1, "its folder does not exist"),
        ("status --kubeconfig nothing", 1, "give the path that its cluster printed"),
        ("why svc/a svc/b", 2, "give one Service"),
        ("why deploy/a", 2, "give one Service"),
        ("swap deploy a -- true", 2, "give one Service"),
        ("swap svc kubernetes --port 81 -- true", 1, "it has 443"),
        ("log svc web", 1, "KIND/web"),
        ("trace web", 1, "KIND/web"),
        ("fault clear all", 2, "or none for all"),
    ] {
        let ended = machine.run(line).await;
        assert!(ended.status.code() == Some(code) && ended.stderr.contains(advice), "{line}: {ended:?}");
    }
    let stale = Process::spawn(machine.command("status").env("KUBECONFIG", "gone")).wait().await;
    assert!(stale.refusal().contains("KUBECONFIG names it"), "{stale:?}");
    up.stop().await;
}
