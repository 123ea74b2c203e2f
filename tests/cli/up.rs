//! `kicksled up`: the README's first minutes, restarts, and logs.

mod runtimes;

use std::io::ErrorKind;
use std::net::SocketAddr;

use rustix::process::Signal;
use serde_json::json;
use tokio::net::TcpStream;

use crate::api::plain::{exchange, signature};
use crate::kubeconfig::credentials;
use crate::machine::{Machine, Process, Up};

const HELLO: &str = "-f examples/hello.yaml";

fn with_example() -> Machine {
    let machine = Machine::new();
    machine.write("examples/hello.yaml", include_str!("../../examples/hello.yaml"));
    machine
}

fn curl_address(up: &Up) -> SocketAddr {
    let line = up.banner.iter().find_map(|line| line.strip_prefix("curl http://"));
    line.unwrap_or_else(|| panic!("no curl line in {:?}", up.banner)).split(' ').next().unwrap().parse().unwrap()
}

/// The name of the Pod that answers.
async fn ask(address: SocketAddr) -> String {
    let reply = exchange(address, "GET / HTTP/1.1\r\nHost: hello\r\nConnection: close\r\n\r\n").await;
    assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
    signature(&reply)
}

async fn assert_pods_take_turns(address: SocketAddr) {
    let answers = [ask(address).await, ask(address).await, ask(address).await, ask(address).await];
    let turns = [["hello-1", "hello-2", "hello-1", "hello-2"], ["hello-2", "hello-1", "hello-2", "hello-1"]];
    assert!(turns.iter().any(|turns| answers == *turns), "{answers:?}");
}

#[tokio::test]
async fn the_first_example_prints_a_url_that_its_pods_answer_in_turn() {
    let machine = with_example();
    let up = machine.up(HELLO).await;

    assert_pods_take_turns(curl_address(&up)).await;
    assert!(up.banner[0].contains(&format!("https://127.0.0.1:{}", up.api.port)), "{:?}", up.banner);
    assert_eq!(up.kubeconfig, machine.path("data/kicksled/kubeconfig"));
    assert_eq!(up.stop().await.stderr, "");
    assert_eq!(machine.list("home"), [""; 0]);
}

#[tokio::test]
async fn an_edited_port_takes_effect_at_once_and_outlives_a_restart_with_the_same_command() {
    for signal in [Signal::INT, Signal::TERM] {
        let machine = with_example();
        let up = machine.up(HELLO).await;
        let old = curl_address(&up);
        let new = SocketAddr::new(old.ip(), 18081);

        let ports = json!([{"name": "http", "port": new.port(), "targetPort": "http"}]);
        up.api.edit("services/hello", json!({"spec": {"ports": ports}})).await;
        assert_pods_take_turns(new).await;
        assert_eq!(TcpStream::connect(old).await.unwrap_err().kind(), ErrorKind::ConnectionRefused);

        let (port, secrets) = (up.api.port, credentials(&up.kubeconfig));
        let (service, pods) = (up.api.object("services/hello").await, up.api.object("pods").await);
        assert_eq!(up.end(signal).await.status.code(), Some(0));
        let up = machine.up(HELLO).await;

        assert_eq!((credentials(&up.kubeconfig), up.api.object("services/hello").await), (secrets, service));
        let pods_now = up.api.object("pods").await;
        assert_eq!(pods_now["items"], pods["items"]);
        // A restart writes nothing, unless the API has lost its port to another test, and must publish the new one.
        assert_eq!(pods_now["metadata"] == pods["metadata"], up.api.port == port);
        assert_eq!(curl_address(&up), new);
        assert_pods_take_turns(new).await;
        up.stop().await;
    }
}

#[tokio::test]
async fn a_killed_cluster_starts_again_with_what_it_had_acknowledged() {
    let machine = with_example();
    let up = machine.up(&format!("--port 0 {HELLO}")).await;
    up.api.edit("pods/hello-1", json!({"metadata": {"labels": {"edited": "yes"}}})).await;
    up.end(Signal::KILL).await;

    let up = machine.up("").await;
    assert_eq!(up.api.object("pods/hello-1").await["metadata"]["labels"]["edited"], "yes");
    assert_pods_take_turns(curl_address(&up)).await;
    up.stop().await;
}

#[tokio::test]
async fn without_xdg_data_home_the_cluster_is_kept_under_the_home_directory() {
    let machine = Machine::new();
    let up = Process::spawn(machine.command("up --port 0").env_remove("XDG_DATA_HOME")).ready().await;

    assert_eq!(up.kubeconfig, machine.path("home/.local/share/kicksled/kubeconfig"));
    up.stop().await;
}

#[tokio::test]
async fn an_ephemeral_cluster_leaves_nothing_behind() {
    let machine = with_example();
    machine.up(&format!("--ephemeral {HELLO}")).await.stop().await;

    assert_eq!(machine.list(""), ["examples", "home", "tmp"]);
    assert_eq!([machine.list("home"), machine.list("tmp")], [[""; 0]; 2]);
}

#[tokio::test]
async fn a_controller_that_is_switched_off_does_nothing() {
    let machine = with_example();
    let up = machine.up(&format!("--ephemeral --controllers *,-node {HELLO}")).await;

    assert_eq!(up.api.object("pods/hello-1").await["status"]["phase"], "Pending");
    assert_eq!(up.api.names("endpoints").await, ["hello", "kubernetes"]);
    up.stop().await;
}

#[tokio::test]
async fn verbose_logs_show_each_request_and_never_the_token() {
    for flag in ["-v", "-vv"] {
        let machine = with_example();
        let up = machine.up(&format!("--ephemeral {flag} {HELLO}")).await;
        let (token, _) = credentials(&up.kubeconfig);
        up.api.object("pods?limit=1").await;
        up.api.edit("pods/hello-1", json!({})).await;
        let log = up.stop().await.stderr;

        assert!(log.contains("GET /api/v1/namespaces/default/pods?limit=1 200"), "{log}");
        assert!(log.contains("PATCH /api/v1/namespaces/default/pods/hello-1 200"), "{log}");
        assert!(!log.contains(&token), "{log}");
    }
}

#[tokio::test]
async fn a_service_with_a_problem_still_gets_a_url_for_a_port_that_works() {
    let machine = Machine::new();
    let example = include_str!("../../examples/hello.yaml");
    machine.write("a.yaml", example.replacen("spec:\n", "spec:\n  externalIPs: [192.0.2.1]\n", 1));
    let up = machine.up("--ephemeral -f a.yaml").await;

    assert_pods_take_turns(curl_address(&up)).await;
    assert!(up.banner.iter().any(|line| line.contains("cannot listen on 192.0.2.1:8080")), "{:?}", up.banner);
    up.stop().await;
}

#[tokio::test]
async fn pods_that_may_not_run_their_processes_are_warned_of() {
    let machine = Machine::new();
    machine.write("shop.yaml", include_str!("../../examples/shop.yaml"));
    let ended = machine.up("--ephemeral -f shop.yaml").await.stop().await;

    assert!(ended.stderr.contains("will not start without --allow-processes default"), "{ended:?}");
}
