//! Acts as `etcd`: it reports itself healthy, and tells the API server where its data directory is. A suite that
//! restarts its control plane expects that directory to keep the objects.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use kicksled_explain::http;
use tokio::net::TcpListener;

use super::Arguments;
use crate::cli::signals::Signals;
use crate::error::{Context, Error};

const DATA_DIR: &str = "/kicksled/v1/data-dir";
const NOT_FOUND: &str = "This is kicksled, which stands in for etcd only as far as envtest needs.\n";
const TIMEOUT: Duration = Duration::from_secs(10);

/// Its other flags tune a database that is not there.
pub(super) async fn serve(mut arguments: Arguments) -> Result<(), Error> {
    let mut signals = Signals::catch()?;
    let address = arguments.take_address("listen-client-urls")?;
    let folder = std::path::absolute(arguments.take("data-dir").unwrap_or_else(|| "default.etcd".to_owned()));
    let folder = folder.context("cannot find --data-dir")?.join("kicksled").into_os_string().into_vec();
    let routes = Router::new().route("/health", get(r#"{"health":"true"}"#)).route(DATA_DIR, get(folder));
    let routes = routes.fallback((StatusCode::NOT_FOUND, NOT_FOUND));
    let listener = TcpListener::bind(address).await.context(format!("cannot listen on {address}"))?;
    tokio::spawn(kicksled_proxy::accept::each(listener, "etcd", 64, move |it, _| http::serve(it, routes.clone())));
    signals.next().await;
    Ok(())
}

/// `None` if what listens there is not this program.
pub(super) fn data_dir_of(etcd: SocketAddr) -> Result<Option<PathBuf>, Error> {
    // A proxy from the environment, or a redirect, could lead away from loopback.
    let config = ureq::Agent::config_builder().proxy(None).max_redirects(0).timeout_global(Some(TIMEOUT));
    let folder = match config.build().new_agent().get(format!("http://{etcd}{DATA_DIR}")).call() {
        Ok(response) if response.status() == StatusCode::OK => response.into_body().read_to_vec(),
        Ok(_) | Err(ureq::Error::StatusCode(_) | ureq::Error::Protocol(_)) => return Ok(None),
        Err(error) => Err(error),
    };
    let folder = folder.map_err(ureq::Error::into_io).context(format!("there is no etcd at {etcd}"))?;
    Ok(Some(OsString::from_vec(folder).into()))
}
