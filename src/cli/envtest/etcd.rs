//! Acts as `etcd`: it reports itself healthy, and tells the API server where its data directory is. A suite that
//! restarts its control plane expects that directory to keep the objects.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::time::timeout;

use super::Arguments;
use crate::Error;
use crate::cli::signals::Signals;
use crate::error::Context;

const DATA_DIR: &str = "/kicksled/v1/data-dir";
const TIMEOUT: Duration = Duration::from_secs(10);

/// Its other flags tune a database that is not there.
pub(super) async fn serve(mut arguments: Arguments) -> Result<ExitCode, Error> {
    let mut signals = Signals::catch()?;
    let address = arguments.take_address("listen-client-urls")?;
    let folder = std::path::absolute(arguments.take("data-dir").unwrap_or_else(|| "default.etcd".to_owned()));
    let folder = folder.context("cannot find --data-dir")?.join("kicksled").into_os_string().into_vec();
    let listener = TcpListener::bind(address).await.context(format!("cannot listen on {address}"))?;
    let answering = kicksled_proxy::accept::each(listener, "etcd", 64, |client, _| {
        timeout(TIMEOUT, answer(client, folder.clone()))
            .map(|ended| tracing::debug!("a request to etcd ended: {ended:?}"))
    });
    tokio::select! {
        () = answering => {}
        _ = signals.next() => {}
    }
    Ok(ExitCode::SUCCESS)
}

async fn answer(mut client: tokio::net::TcpStream, folder: Vec<u8>) -> io::Result<()> {
    let mut lines = BufReader::new((&mut client).take(8 << 10)).lines();
    let first = lines.next_line().await?.unwrap_or_default();
    while lines.next_line().await?.is_some_and(|line| !line.is_empty()) {}
    let (status, body) = match first.split(' ').nth(1) {
        Some("/health") => ("200 OK", &br#"{"health":"true"}"#[..]),
        Some(DATA_DIR) => ("200 OK", &*folder),
        _ => ("404 Not Found", &b"This is kicksled, which stands in for etcd only as far as envtest needs.\n"[..]),
    };
    client.write_all(&[format!("HTTP/1.0 {status}\r\n\r\n").as_bytes(), body].concat()).await
}

/// `None` if what listens there is not this program.
pub(super) fn data_dir_of(etcd: SocketAddr) -> Result<Option<PathBuf>, Error> {
    let ask = || {
        let (mut socket, mut answer) = (TcpStream::connect_timeout(&etcd, TIMEOUT)?, Vec::new());
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.write_all(format!("GET {DATA_DIR} HTTP/1.0\r\n\r\n").as_bytes())?;
        socket.take(64 << 10).read_to_end(&mut answer).map(|_| answer)
    };
    let answer = ask().context(format!("there is no etcd at {etcd}"))?;
    let body = answer.windows(4).position(|bytes| bytes == b"\r\n\r\n").filter(|_| answer.get(9..12) == Some(b"200"));
    Ok(body.map(|end| OsString::from_vec(answer[end + 4..].to_vec()).into()))
}
