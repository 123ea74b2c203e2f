//! `exec`, in each of upstream's protocols.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{FLAGS, IDLE, main_status, simple};
use crate::api::streams::upgraded::{BINARY, CLOSE, TEXT, Upgraded};
use crate::machine::{Machine, Up, has_gone};

const FAILING: &str = "read line; echo out $line; echo err >&2; exit 3";
const ALL: &str = "stdin=1&stdout=1&stderr=1";

async fn with_a_pod(machine: &Machine) -> Up {
    let up = machine.up(FLAGS).await;
    up.create("pods", simple("a", "Always", IDLE)).await;
    up.api.pod_once("a", |pod| main_status(pod)["state"]["running"].is_object()).await;
    up
}

fn exec(script: &str, streams: &str) -> String {
    let script = String::from_iter(form_urlencoded::byte_serialize(script.as_bytes()));
    format!("pods/a/exec?command=sh&command=-c&command={script}&{streams}")
}

/// What comes on each numbered channel, until the close.
async fn channels(socket: &mut Upgraded) -> [String; 5] {
    let mut channels = [const { String::new() }; 5];
    loop {
        let (number, bytes) = match socket.receive().await.unwrap() {
            (BINARY, message) => (message[0], message[1..].to_vec()),
            (TEXT, message) => (message[0] - b'0', BASE64_STANDARD.decode(&message[1..]).unwrap()),
            (CLOSE, _) => return channels,
            _ => continue,
        };
        channels[usize::from(number)] += str::from_utf8(&bytes).unwrap();
    }
}

/// From version 4 a failure is a Status, and before that only its message.
fn assert_exit_code_3(protocol: &str, error: &str) {
    if protocol.starts_with("v4") || protocol.starts_with("v5") {
        assert_eq!(error.parse::<Value>().unwrap()["details"]["causes"][0]["message"], "3");
    } else {
        assert_eq!(error, "command terminated with non-zero exit code: 3");
    }
}

#[tokio::test]
async fn every_websocket_subprotocol_carries_input_output_and_the_outcome() {
    let machine = Machine::new();
    let up = with_a_pod(&machine).await;
    for protocol in [
        "",
        "channel.k8s.io",
        "base64.channel.k8s.io",
        "v4.channel.k8s.io",
        "v4.base64.channel.k8s.io",
        "v5.channel.k8s.io",
    ] {
        let mut socket = up.api.websocket(&exec(FAILING, ALL), protocol).await.unwrap();
        let (greeting, (opcode, line)) = match protocol.contains("base64") {
            true => ((TEXT, b"1".to_vec()), (TEXT, &b"0aW4K"[..])),
            false => ((BINARY, vec![1]), (BINARY, &b"\0in\n"[..])),
        };
        assert_eq!(socket.receive().await, Some(greeting));
        socket.send(opcode, line).await;

        let [_, stdout, stderr, error, _] = channels(&mut socket).await;
        assert_eq!([&socket.protocol, &stdout, &stderr], [protocol, "out in\n", "err\n"]);
        assert_exit_code_3(protocol, &error);

        let [.., success, _] = channels(&mut up.api.websocket(&exec("true", ALL), protocol).await.unwrap()).await;
        assert_eq!(success, if protocol.starts_with('v') { r#"{"metadata":{},"status":"Success"}"# } else { "" });
    }
    assert_eq!(up.api.websocket(&exec("true", ALL), "v9.channel.k8s.io").await.err(), Some(403));
    assert_eq!(up.api.websocket(&exec("true", "stdin=0"), "").await.err(), Some(400));
    up.stop().await;
}

#[tokio::test]
async fn every_version_of_spdy_carries_input_output_and_the_outcome() {
    let machine = Machine::new();
    let up = with_a_pod(&machine).await;
    for protocol in ["channel.k8s.io", "v2.channel.k8s.io", "v3.channel.k8s.io", "v4.channel.k8s.io"] {
        // Only from version 3 does a terminal have a stream for its size.
        let sizes = if protocol >= "v3" { &["resize"][..] } else { &[] };
        for (streams, more, expected) in
            [(ALL, &["stderr"][..], "out in\n"), ("stdin=1&stdout=1&tty=1", sizes, "in\r\nout in\r\nerr\r\n")]
        {
            let mut socket =
                up.api.spdy(&exec(FAILING, streams), &format!("v9.channel.k8s.io, {protocol}")).await.unwrap();
            for (stream, kind) in (1..).step_by(2).zip(["error", "stdin", "stdout"].iter().chain(more)) {
                socket.open(stream, &[("streamType", kind)]).await;
            }
            socket.send_frame(3, false, b"in\n").await;

            let mut streams = [const { String::new() }; 8];
            while let Some((stream, _, bytes)) = socket.receive_frame().await {
                streams[stream as usize] += str::from_utf8(&bytes).unwrap();
            }
            assert_eq!([&socket.protocol, &streams[5]], [protocol, expected]);
            assert_exit_code_3(protocol, &streams[1]);
        }
    }
    assert_eq!(up.api.spdy(&exec("true", ALL), "v9.channel.k8s.io").await.err(), Some(403));
    up.stop().await;
}

#[tokio::test]
async fn version_5_can_end_the_input_and_a_terminal_takes_its_size() {
    let machine = Machine::new();
    let up = with_a_pod(&machine).await;
    let mut socket = up.api.websocket(&exec("wc -c", ALL), "v5.channel.k8s.io").await.unwrap();
    socket.send(BINARY, &[0; 300_001]).await;
    socket.send(BINARY, &[255, 0]).await;
    assert_eq!(channels(&mut socket).await[1], "300000\n");

    let script = "until [ \"$(stty size)\" = '24 80' ]; do sleep 0.01; done; echo resized";
    let mut socket = up.api.websocket(&exec(script, "stdout=1&tty=1"), "").await.unwrap();
    socket.send(BINARY, b"\x04{\"Width\":1,\"Height\":1}\n{\"width\":80,").await;
    socket.send(BINARY, b"\x04\"height\":24}").await;
    assert_eq!(channels(&mut socket).await[1], "resized\r\n");
    up.stop().await;
}

#[tokio::test]
async fn a_command_ends_when_its_client_has_gone_but_first_gets_what_was_sent() {
    let machine = Machine::new();
    let up = with_a_pod(&machine).await;
    // The second does not read, and is sent more than the server takes in.
    for (script, messages) in [(format!("cat > {}", machine.path("copy").display()), 3), ("true".into(), 16)] {
        let mut socket = up.api.websocket(&exec(&format!("echo $$; {script}; sleep 600"), ALL), "").await.unwrap();
        socket.receive().await;
        let id = String::from_utf8(socket.receive().await.unwrap().1.split_off(1)).unwrap();
        for _ in 0..messages {
            socket.send(BINARY, &[0; 30_001]).await;
        }
        drop(socket);
        has_gone(id.trim()).await;
    }
    assert_eq!(machine.read("copy").len(), 90_000);

    let mut socket = up.api.spdy(&exec("echo $$; sleep 600", "stdout=1"), "v4.channel.k8s.io").await.unwrap();
    socket.open(1, &[("streamType", "error")]).await;
    socket.open(3, &[("streamType", "stdout")]).await;
    let id = String::from_utf8(socket.receive_frame().await.unwrap().2).unwrap();
    socket.reset(3).await;
    has_gone(id.trim()).await;
    up.stop().await;
}

#[tokio::test]
async fn attach_carries_what_the_process_writes_from_then_on_and_ends_with_it() {
    let machine = Machine::new();
    let up = machine.up(FLAGS).await;
    up.create("pods", simple("a", "Never", "until [ -e stop ]; do echo tick; sleep 0.01; done; echo last")).await;
    up.api.pod_once("a", |pod| main_status(pod)["state"]["running"].is_object()).await;
    let mut attached = up.api.websocket("pods/a/attach?stdout=1", "v5.channel.k8s.io").await.unwrap();
    while !attached.receive().await.unwrap().1.ends_with(b"tick\n") {}

    channels(&mut up.api.websocket(&exec("touch stop", "stdout=1"), "v5.channel.k8s.io").await.unwrap()).await;
    let [_, output, _, outcome, _] = channels(&mut attached).await;
    assert_eq!(output.trim_start_matches("tick\n"), "last\n");
    assert_eq!(outcome.parse::<Value>().unwrap()["status"], "Success");
    assert_eq!(up.api.websocket("pods/a/attach?stdout=1", "v5.channel.k8s.io").await.err(), Some(400));
    up.stop().await;
}
