//! An HTTP/2 client that cancels its requests.

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::harness::{TestCluster, named, with_timeout};

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const GOAWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// Frames are written by hand, since a library would not send a request that is cancelled before its turn.
#[tokio::test]
async fn a_client_that_cancels_all_that_it_may_have_open_again_and_again_keeps_its_watch() {
    let cluster = TestCluster::bare().await;
    let (door, path) = (cluster.door(), b"/api/v1/configmaps?watch=1");
    let token = format!("Bearer {}", door.token);
    // In HPACK: GET, https, a path and an authorization; and then the shortest request, which is a POST to `/`.
    let watch = [&[0x82, 0x87, 4, path.len() as u8][..], path, &[15, 8, token.len() as u8], token.as_bytes()].concat();
    let shortest = [0x83, 0x87, 0x84];
    let mut bytes = [&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &frame(SETTINGS, 0, 0, &[])].concat();
    bytes.extend(frame(WINDOW_UPDATE, 0, 0, &(1_u32 << 30).to_be_bytes()));
    bytes.extend(frame(HEADERS, END_HEADERS | END_STREAM, 1, &watch));
    for streams in Vec::from_iter((3..).step_by(2).take(12 * 999)).chunks(999) {
        for stream in streams {
            bytes.extend(match stream % 3 {
                0 => frame(HEADERS, END_HEADERS | END_STREAM, *stream, &shortest),
                1 => [frame(HEADERS, END_HEADERS, *stream, &shortest), frame(DATA, 0, *stream, b"{")].concat(),
                _ => frame(HEADERS, END_HEADERS | END_STREAM, *stream, &watch),
            });
        }
        bytes.extend(streams.iter().flat_map(|stream| frame(RST_STREAM, 0, *stream, &8_u32.to_be_bytes())));
    }
    bytes.extend(frame(PING, 0, 0, &[0; 8]));
    let (mut reader, mut writer) = tokio::io::split(door.tls("h2").await);

    let sending = async { writer.write_all(&bytes).await.and(writer.flush().await) };
    let receiving = async {
        loop {
            let mut head = [0; 9];
            reader.read_exact(&mut head).await.unwrap();
            let mut payload = vec![0; usize::from(u16::from_be_bytes([head[1], head[2]]))];
            reader.read_exact(&mut payload).await.unwrap();
            match head[3..] {
                [GOAWAY, ..] => panic!("{}", String::from_utf8_lossy(&payload)),
                [PING, ..] => drop(cluster.config_maps().create(named("later")).await),
                [DATA, _, 0, 0, 0, 1] => return String::from_utf8(payload).unwrap(),
                _ => {}
            }
        }
    };
    let (sent, event) = with_timeout("an event", async { tokio::join!(sending, receiving) }).await;

    sent.unwrap();
    assert!(event.starts_with(r#"{"type":"ADDED""#) && event.contains("later"), "{event}");
}
