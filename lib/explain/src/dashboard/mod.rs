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

use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use axum::{Router, middleware};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kicksled_apiserver::{ApiError, StatusReason};
use tokio::net::TcpListener;

use crate::{Explainer, http};

const MAX_CONNECTIONS: usize = 256;
const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Each file's path, media type and text. None holds anything of the cluster's, so they need no token.
const FILES: [(&str, &str, &str); 10] = [
    ("/", "text/html; charset=utf-8", include_str!("../../page/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("../../page/style.css")),
    ("/icon.svg", "image/svg+xml", include_str!("../../page/icon.svg")),
    ("/main.js", SCRIPT, include_str!("../../page/main.js")),
    ("/dom.js", SCRIPT, include_str!("../../page/dom.js")),
    ("/api.js", SCRIPT, include_str!("../../page/api.js")),
    ("/picture.js", SCRIPT, include_str!("../../page/picture.js")),
    ("/log.js", SCRIPT, include_str!("../../page/log.js")),
    ("/inspector.js", SCRIPT, include_str!("../../page/inspector.js")),
    ("/lessons.js", SCRIPT, include_str!("../../page/lessons.js")),
];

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
            http::serve(client, router.get_or_init(|| self.router(&explainer, more())).clone())
        })
        .await;
    }

    fn router(&self, explainer: &Arc<Explainer>, more: Router) -> Router {
        let private = explainer.routes().merge(live::routes(explainer)).merge(more);
        let private = private.route_layer(middleware::from_fn_with_state(self.clone(), guard::require_token));
        let all = FILES.into_iter().fold(private, |router, (path, media_type, text)| {
            router.route(path, get(([(CONTENT_TYPE, media_type)], text)))
        });
        all.fallback(async || ApiError::new(StatusReason::NotFound, "the dashboard has no such page"))
            .layer(middleware::from_fn(guard::require_own_origin))
    }
}
