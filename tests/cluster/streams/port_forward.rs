//! `port-forward` and the API's proxy, to a Pod whose address is that of a socket which the test holds.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::upgraded::{BINARY, CLOSE, SPDY_RESET, TEXT, Upgraded, spdy, websocket};
use crate::harness::{TestCluster, with_timeout};

const POD: &str = "/api/v1/namespaces/default/pods/a";

struct Backend {
    cluster: TestCluster,
    listener: TcpListener,
    port: u16,
}

impl Backend {
    async fn start() -> Self {
        let (cluster, listener) = (TestCluster::bare().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
        let spec = json!({"containers": [{"name": "main", "image": "none"}]});
        cluster.pods().create(json!({"metadata": {"name": "a"}, "spec": spec})).await;
        cluster.pods().set_status("a", json!({"podIP": "127.0.0.1"})).await;
        Self { port: listener.local_addr().unwrap().port(), cluster, listener }
    }

    async fn accept(&self) -> TcpStream {
        with_timeout("a connection", self.listener.accept()).await.unwrap().0
    }

    async fn websocket(&self, offer: &str) -> Upgraded {
        websocket(&self.cluster.client(), &format!("{POD}/portforward?ports={}", self.port), offer).await.unwrap()
    }

    async fn spdy(&self) -> Upgraded {
        spdy(&self.cluster.client(), &format!("{POD}/portforward"), "portforward.k8s.io").await.unwrap()
    }

    /// Its data stream has this number, and its error stream the one before.
    async fn connect(&self, client: &mut Upgraded, stream: u32) -> TcpStream {
        let (id, port) = (stream.to_string(), self.port.to_string());
        for (stream, kind) in [(stream - 2, "error"), (stream, "data")] {
            client.open(stream, &[("streamType", kind), ("requestID", &id), ("port", &port)]).await;
        }
        self.accept().await
    }
}

/// To write fails only once the other side has closed altogether, so this is what a backend that never reads would see.
async fn is_closed(mut connection: TcpStream) {
    let writing = async {
        while connection.write_all(b".").await.is_ok() {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    with_timeout("the backend's connection to close", writing).await;
}

async fn read(connection: &mut TcpStream, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    with_timeout("bytes", connection.read_exact(&mut bytes)).await.unwrap();
    bytes
}

#[tokio::test]
async fn each_websocket_form_names_the_port_and_carries_bytes_both_ways() {
    let backend = Backend::start().await;
    for offer in ["", "v4.channel.k8s.io", "v4.base64.channel.k8s.io"] {
        let message = |channel: u8, bytes: &[u8]| match offer.contains("base64") {
            true => (TEXT, format!("{channel}{}", BASE64_STANDARD.encode(bytes)).into_bytes()),
            false => (BINARY, [&[channel], bytes].concat()),
        };
        let (mut client, mut connection) = (backend.websocket(offer).await, backend.accept().await);
        for channel in [0, 1] {
            assert_eq!(client.receive().await, Some(message(channel, &backend.port.to_le_bytes())));
        }

        let (opcode, question) = message(0, b"ping");
        client.send(opcode, &question).await;
        assert_eq!(read(&mut connection, 4).await, b"ping");
        connection.write_all(b"pong").await.unwrap();
        drop(connection);

        assert_eq!(client.receive().await, Some(message(0, b"pong")));
        assert_eq!(client.receive().await.unwrap().0, CLOSE);
    }
    for query in ["", "?ports=0", "?ports=http"] {
        assert_eq!(
            websocket(&backend.cluster.client(), &format!("{POD}/portforward{query}"), "").await.err(),
            Some(400)
        );
    }
}

#[tokio::test]
async fn a_backend_is_closed_when_its_stream_is_reset_or_ended_or_the_wire_is_closed() {
    let backend = Backend::start().await;
    let mut client = backend.spdy().await;
    let [reset, ended, kept] = [
        backend.connect(&mut client, 3).await,
        backend.connect(&mut client, 7).await,
        backend.connect(&mut client, 11).await,
    ];

    client.reset(3).await;
    is_closed(reset).await;
    // This is all that kubectl says when a connection to it is closed.
    client.send_frame(7, true, &[]).await;
    is_closed(ended).await;
    let mut kept = kept;
    client.send_frame(11, false, b"still here").await;
    assert_eq!(read(&mut kept, 10).await, b"still here");

    drop(client);
    is_closed(kept).await;
}

#[tokio::test]
async fn a_client_that_has_sent_all_still_gets_its_answer() {
    let backend = Backend::start().await;
    let mut client = backend.spdy().await;
    let (mut connection, mut question) = (backend.connect(&mut client, 3).await, Vec::new());

    client.send_frame(3, true, b"ping").await;
    with_timeout("the question's end", connection.read_to_end(&mut question)).await.unwrap();
    connection.write_all(b"pong").await.unwrap();

    assert_eq!((question, client.receive_frame().await), (b"ping".into(), Some((3, false, b"pong".into()))));
}

#[tokio::test]
async fn what_a_websocket_sent_before_it_closed_arrives_and_then_the_backend_is_closed() {
    let backend = Backend::start().await;
    let (mut client, mut connection) = (backend.websocket("").await, backend.accept().await);

    for _ in 0..20 {
        client.send(BINARY, &[0; 1001]).await;
    }
    client.send(CLOSE, &[]).await;

    assert_eq!(read(&mut connection, 20_000).await, [0; 20_000]);
    is_closed(connection).await;
}

#[tokio::test]
async fn a_backend_that_does_not_read_holds_up_no_other_and_is_cut_off_past_the_limit() {
    let backend = Backend::start().await;
    let mut client = backend.spdy().await;
    let (mut slow, mut other) = (backend.connect(&mut client, 3).await, backend.connect(&mut client, 7).await);
    let mut send_past = async |mebibytes| {
        for _ in 0..mebibytes {
            client.send_frame(3, false, &vec![1; 1 << 20]).await;
        }
        client.send_frame(7, false, b"ping").await;
        assert_eq!(read(&mut other, 4).await, b"ping");
    };

    send_past(15).await;
    assert!(read(&mut slow, 15 << 20).await == vec![1; 15 << 20]);
    send_past(64).await;

    assert_eq!(client.receive_frame().await, Some((SPDY_RESET, false, vec![0, 0, 0, 3, 0, 0, 0, 5])));
    is_closed(slow).await;
}

#[tokio::test]
async fn the_proxy_closes_a_backend_whose_client_has_gone_and_passes_it_no_token() {
    let backend = Backend::start().await;
    let door = backend.cluster.door();
    let upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n";
    let offers = "Sec-WebSocket-Protocol: base64url.bearer.authorization.k8s.io.c2VjcmV0, chat\r\n";
    for (headers, answer) in [
        ("", String::new()),
        ("", "HTTP/1.1 200 OK\r\n\r\n".to_owned()),
        (upgrade, format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}\r\n")),
    ] {
        let mut client = door.http1().await;
        client.send(&door.head(&format!("GET {POD}:{}/proxy/", backend.port), &format!("{headers}{offers}"))).await;
        let (mut connection, mut head) = (backend.accept().await, Vec::new());
        while !head.ends_with(b"\r\n\r\n") {
            head.extend(read(&mut connection, 1).await);
        }
        let head = String::from_utf8(head).unwrap().to_lowercase();
        assert!(head.contains("sec-websocket-protocol: chat\r\n") && !head.contains("bearer"), "{head}");
        connection.write_all(answer.as_bytes()).await.unwrap();
        if !answer.is_empty() {
            client.answer().await;
        }

        drop(client);

        assert_eq!(with_timeout("the end", connection.read(&mut [0])).await.unwrap(), 0);
        is_closed(connection).await;
    }
}
