//! The dashboard: a page that the binary carries, on a loopback port of its own.
//!
//! It has no TLS, so that a browser opens it without a warning, and so it must not take the API's credentials. Its
//! own token is drawn at each start, and reaches the page in the link's fragment, which a browser never sends. The
//! [`guard`] says what else keeps other sites out.

mod guard;
mod live;

use std::io;
use std::net::SocketAddrV4;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use axum::{Router, middleware};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use kicksled_apiserver::{ApiError, StatusReason};
use tokio::net::TcpListener;

use crate::Explainer;

const MAX_CONNECTIONS: usize = 256;
/// How long a request's head may take to arrive, and so also how long an idle connection is kept.
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 64 << 10;

macro_rules! page {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../page/", $name)))),*] };
}

/// None of these holds anything of the cluster's, so they need no token.
const FILES: [(&str, &str); 10] = page!(
    "index.html",
    "style.css",
    "icon.svg",
    "main.js",
    "dom.js",
    "api.js",
    "picture.js",
    "log.js",
    "inspector.js",
    "lessons.js"
);

/// Where the page is served, and the token that opens it.
#[derive(Clone)]
pub struct Dashboard {
    address: SocketAddrV4,
    token: Arc<str>,
}

impl Dashboard {
    /// Draws a new token.
    pub fn new(address: SocketAddrV4) -> io::Result<Self> {
        let random = ring::rand::generate::<[u8; 24]>(&ring::rand::SystemRandom::new());
        let random = random.map_err(|_| io::Error::other("the system gives no random numbers"))?;
        Ok(Self { address, token: URL_SAFE_NO_PAD.encode(random.expose()).into() })
    }

    /// Whoever has this can read the log, and pause the cluster.
    pub fn link(&self) -> String {
        format!("http://{}/#token={}", self.address, self.token)
    }

    /// Runs until it is dropped. `more` makes further routes, which need the token too.
    pub async fn serve(self, listener: TcpListener, explainer: Arc<Explainer>, more: fn() -> Router) {
        // Most clusters are never looked at, so they should not pay for this at their start.
        let router = OnceLock::new();
        kicksled_proxy::accept::each(listener, "the dashboard", MAX_CONNECTIONS, |client, _| {
            let service = TowerToHyperService::new(router.get_or_init(|| self.router(&explainer, more())).clone());
            async move {
                let mut server = http1::Builder::new();
                server.timer(TokioTimer::new()).header_read_timeout(TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
                if let Err(error) = server.serve_connection(TokioIo::new(client), service).await {
                    tracing::debug!("a connection to the dashboard ended: {error}");
                }
            }
        })
        .await;
    }

    fn router(&self, explainer: &Arc<Explainer>, more: Router) -> Router {
        let private = explainer.routes().merge(live::routes(explainer)).merge(more);
        let private = private.route_layer(middleware::from_fn_with_state(self.clone(), guard::require_token));
        let all = FILES.into_iter().fold(private, |router, (name, text)| {
            let media_type = match name.rsplit('.').next() {
                Some("html") => "text/html; charset=utf-8",
                Some("css") => "text/css; charset=utf-8",
                Some("svg") => "image/svg+xml",
                _ => "text/javascript; charset=utf-8",
            };
            let path = format!("/{}", name.trim_start_matches("index.html"));
            router.route(&path, get(async move || ([(CONTENT_TYPE, media_type)], text)))
        });
        all.fallback(async || ApiError::new(StatusReason::NotFound, "the dashboard has no such page"))
            .layer(middleware::from_fn(guard::require_own_origin))
    }
}
