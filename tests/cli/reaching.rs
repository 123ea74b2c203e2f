//! `status`, `shell` and `swap`: the commands by which a developer reaches into a running cluster.

use std::net::SocketAddr;

use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};

use crate::api::plain::{exchange, signature};
use crate::machine::{Machine, Process, Up, has_gone};

pub(crate) async fn with_web(machine: &Machine) -> Up {
    let up = machine.up("--port 0 --gateway-port 0").await;
    let env = json!([{"name": "COLOUR", "value": "red"}, {"name": "PATH", "value": "/in/the/image"}]);
    let container = json!({"name": "web", "image": "web", "env": env});
    up.create(
        "pods",
        json!({"metadata": {"name": "web-1", "labels": {"app": "web"}}, "spec": {"containers": [container]}}),
    )
    .await;
    let ports = json!([{"name": "http", "port": 80}, {"name": "admin", "port": 8765}]);
    up.create("services", json!({"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": ports}}))
        .await;
    up.api.settled().await;
    up
}

/// The URLs of the Service's two ports.
async fn urls(machine: &Machine) -> [String; 2] {
    let status: Value = machine.run("status -o json").await.stdout.parse().unwrap();
    [0, 1].map(|index| status["services"][0]["ports"][index]["url"].as_str().unwrap().to_owned())
}

/// The first word of the answer.
async fn fetch(url: &str) -> String {
    let host = url.strip_prefix("http://").unwrap();
    let gateway: SocketAddr = format!("127.0.0.1:{}", host.split_once(':').unwrap().1).parse().unwrap();
    signature(&exchange(gateway, &format!("GET / HTTP/1.0\r\nHost: {host}\r\n\r\n")).await)
}

/// A swap whose command only says its id and its port, on which the test then answers.
async fn swap(machine: &Machine) -> (Process, String) {
    machine.write("program", "test -d $KICKSLED_ROOT/var/run/secrets && echo $$ $PORT $COLOUR; read code; exit $code");
    let mut swap = machine.spawn("swap svc/web -- sh program");
    let line = swap.line().await;
    let [id, port, "red"] = Vec::from_iter(line.split(' '))[..] else { panic!("{line}") };
    let listener = TcpListener::bind(format!("127.0.0.1:{port}")).await.unwrap();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            assert_ne!(client.read(&mut [0; 1024]).await.unwrap(), 0);
            client.write_all(b"HTTP/1.0 200 OK\r\n\r\nmine").await.unwrap();
        }
    });
    (swap, id.to_owned())
}

#[tokio::test]
async fn status_gives_a_url_that_works_for_each_port() {
    let machine = Machine::new();
    let up = with_web(&machine).await;

    let text = machine.run("status").await.stdout;

    assert!(text.contains("1 simulated, ready"), "{text}");
    for url in urls(&machine).await {
        assert!(text.contains(&url), "{text}");
        assert_eq!(fetch(&url).await, "web-1");
    }
    up.stop().await;
}

#[tokio::test]
async fn the_shell_knows_the_cluster_and_its_gateway() {
    let machine = Machine::new();
    let up = with_web(&machine).await;
    let [url, _] = urls(&machine).await;

    let ended = machine.spawn("shell").feed("echo $KUBECONFIG $http_proxy; exit 4").await.wait().await;

    let port = url.rsplit_once(':').unwrap().1;
    assert_eq!(ended.stdout, format!("{} http://127.0.0.1:{port}\n", up.kubeconfig.display()));
    assert_eq!(ended.status.code(), Some(4));
    up.stop().await;
}

#[tokio::test]
async fn a_swapped_port_goes_to_the_program_until_it_ends_in_whatever_way() {
    let machine = Machine::new();
    let up = with_web(&machine).await;
    let ([http, admin], service) = (urls(&machine).await, up.api.object("services/web").await);
    for (signal, code) in [(None, Some(5)), (Some(Signal::TERM), Some(143)), (Some(Signal::KILL), None)] {
        let (swap, id) = swap(&machine).await;
        assert_eq!([fetch(&http).await, fetch(&admin).await], ["mine", "web-1"]);
        assert!(machine.run("swap web -- true").await.refusal().ends_with("is already swapped"));
        let slices = "/apis/discovery.k8s.io/v1/endpointslices?watch=1&fieldSelector=metadata.name=web-swap-80";
        let mut events = up.api.lines(slices).await;

        let swap = match signal {
            Some(signal) => (swap.signal(signal), swap).1,
            None => swap.feed("5\n").await,
        };

        assert_eq!(swap.wait().await.status.code(), code);
        has_gone(&id).await;
        while !events.next().await.unwrap().contains("DELETED") {}
        assert_eq!(fetch(&http).await, "web-1");
    }
    assert_eq!(up.api.object("services/web").await, service);
    up.stop().await;
}

#[tokio::test]
async fn status_says_which_port_is_swapped() {
    let machine = Machine::new();
    let up = with_web(&machine).await;
    let (swap, _) = swap(&machine).await;

    let text = machine.run("status").await.stdout;

    let rows = text.lines().filter(|line| line.starts_with("default/web"));
    let cells = Vec::from_iter(rows.flat_map(|row| row.split_whitespace().skip(1).take(2)));
    assert_eq!(cells, ["80/TCP", "swapped", "8765/TCP", "1"], "{text}");
    swap.feed("0\n").await.wait().await;
    up.stop().await;
}

#[tokio::test]
async fn a_swap_does_not_outlive_a_killed_cluster() {
    let machine = Machine::new();
    let up = with_web(&machine).await;
    let (swap, _) = swap(&machine).await;

    up.end(Signal::KILL).await;

    assert!(swap.wait().await.stderr.contains("the cluster has stopped"));
    let up = machine.up("--port 0 --gateway-port 0").await;
    assert_eq!(fetch(&urls(&machine).await[0]).await, "web-1");
    assert!(machine.run("swap svc/other -- true").await.refusal().ends_with(r#"services "other" not found"#));
    up.stop().await;
}

#[tokio::test]
async fn without_a_flag_the_namespace_is_the_contexts() {
    let machine = Machine::new();
    let up = with_web(&machine).await;
    let config = machine.read("data/kicksled/kubeconfig");
    machine.write("elsewhere", config.replace("  context:\n", "  context:\n    namespace: kube-public\n"));

    let swap = machine.run("swap --kubeconfig elsewhere svc/web -- true").await;
    assert_eq!(swap.refusal(), r#"services "web" not found"#);
    let shell = machine.run("shell --kubeconfig elsewhere -- printenv http_proxy").await;
    assert!(shell.stdout.starts_with("http://kube-public:"), "{shell:?}");
    assert!(machine.run("swap --kubeconfig elsewhere -n default svc/web -- true").await.status.success());
    up.stop().await;
}

#[tokio::test]
async fn a_swap_that_could_carry_no_traffic_is_refused() {
    let machine = Machine::new();
    let up = with_web(&machine).await;
    let alias =
        json!({"type": "ExternalName", "externalName": "web.default.svc.cluster.local", "ports": [{"port": 80}]});
    up.create("services", json!({"metadata": {"name": "www"}, "spec": alias})).await;
    assert!(machine.run("swap www -- true").await.refusal().contains("only an alias of web.default"));

    // This is how a caller's port looks to a cluster that has a network of its own.
    let elsewhere = TcpSocket::new_v4().unwrap();
    elsewhere.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let port = elsewhere.local_addr().unwrap().port();
    let path = format!("/kicksled/v1/namespaces/default/services/web/swap?to={port}&listening=true");
    let (code, body) = up.api.send("POST", &path, "application/json", "").await;

    assert!(code == 400 && body.contains("--isolate"), "{body}");
    assert_eq!(fetch(&urls(&machine).await[0]).await, "web-1");
    up.stop().await;
}

#[tokio::test]
async fn a_swap_says_when_its_program_gets_less_than_all_the_traffic() {
    let machine = Machine::new();
    let up = with_web(&machine).await;
    let headless = json!({"clusterIP": "None", "ports": [{"name": "sql", "port": 5432}]});
    up.create("services", json!({"metadata": {"name": "db"}, "spec": headless})).await;
    machine.write("caveats", format!("{} swap db -- sh -c 'read end' 2>&1", env!("CARGO_BIN_EXE_kicksled")));
    let mut swap = machine.spawn("shell -- sh caveats");

    assert!(swap.line().await.contains("goes to 127.0.0.1"));
    assert!(swap.line().await.contains("warning: the Service is headless"));
    up.api.edit("services/db", json!({"spec": {"ports": [{"name": "renamed", "port": 5432}]}})).await;
    while !swap.line().await.contains("port was renamed or removed") {}
    up.api.send("DELETE", "services/db", "application/json", "").await;
    while !swap.line().await.contains("the Service, which was deleted") {}

    assert!(swap.feed("\n").await.wait().await.status.success());
    up.stop().await;
}
