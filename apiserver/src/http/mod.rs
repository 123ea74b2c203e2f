//! The API over HTTP: paths, parameters, media types and status codes. What a request *means* is the registry's.
//!
//! The [`handler_chain`] leads a request through [`authorization`] to [`objects::handle`], for any kind at all, or else
//! to an [extension API server](aggregated) or one of a few fixed routes.

mod accept;
mod admission;
mod aggregated;
mod authentication;
mod authorization;
mod body;
mod certificates;
mod connections;
mod discovery;
mod discovery_groups;
mod faults;
mod handler_chain;
mod listener;
mod metrics;
mod objects;
mod openid;
mod params;
mod present;
mod request_info;
mod resets;
mod served;
mod stall;
mod status;
mod target;
mod unstored;
mod upgrade;
mod warnings;
mod watch;
mod websocket;

use std::sync::Arc;

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get};
use axum::{Extension, Router, middleware};
use futures_util::future::BoxFuture;
use kicksled_model::protobuf::MEDIA_TYPE as PROTOBUF;
use kicksled_store::blocking_work;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use self::certificates::ClientCertificates;
use self::handler_chain::{HandlerChain, Streaming};
pub use self::params::Params;
pub use self::upgrade::{Upgrade, Wire};
pub use self::websocket::{MessageType, WebSocket};
use crate::{Api, ApiError, Credentials, CredentialsError, GivenTls};

const JSON: &str = "application/json";

/// The API over HTTPS, ready to [serve](Self::serve) on a listener.
pub struct Server {
    shared: Arc<Shared>,
    tls: TlsAcceptor,
    others: Router,
}

/// What every handler can reach.
struct Shared {
    api: Api,
    credentials: Credentials,
    certificates: Arc<ClientCertificates>,
    watches: Arc<tokio::sync::Semaphore>,
    metrics: metrics::RequestMetrics,
    /// Turns true when the server begins to stop.
    stopping: tokio::sync::watch::Sender<bool>,
}

type Info = Extension<Arc<request_info::RequestInfo>>;
type State = axum::extract::State<Arc<Shared>>;

impl Server {
    /// Unless it is given a certificate, it makes its own, signed by the cluster's authority.
    pub fn with_tls(api: Api, credentials: Credentials, given: &GivenTls) -> Result<Self, CredentialsError> {
        let certificates = Arc::new(ClientCertificates(credentials.client_verifier(given)?));
        let tls = Arc::new(credentials.tls(given, api.registry.api_cluster_ip(), certificates.clone())?).into();
        let watches = Arc::new(tokio::sync::Semaphore::new(watch::MAX_WATCHES));
        let shared = Shared {
            api,
            credentials,
            certificates,
            watches,
            metrics: Default::default(),
            stopping: Default::default(),
        };
        Ok(Self { shared: Arc::new(shared), tls, others: Router::new() })
    }

    /// Serves the routes of another part of the cluster too, to those who may use them.
    pub fn with(self, routes: Router) -> Self {
        Self { others: self.others.merge(routes), ..self }
    }

    /// Serves until `shutdown` completes. Then watches end, and other requests get a moment to finish.
    ///
    /// The futures are boxed so that the server is compiled here, and not with its caller's settings.
    pub fn serve(self, listener: TcpListener, shutdown: BoxFuture<'static, ()>) -> BoxFuture<'static, ()> {
        let Self { shared, tls, others } = self;
        let others = others
            .layer(middleware::from_fn_with_state(shared.clone(), admission::admit_connect))
            .layer(middleware::map_response(async |response: Response| (Extension(Streaming), response)));
        let fixed_routes = routes(shared.clone()).merge(others);
        Box::pin(listener::serve(listener, tls, Arc::new(HandlerChain { shared, fixed_routes }), shutdown))
    }
}

fn routes(shared: Arc<Shared>) -> Router {
    let health = status::health_paths().fold(Router::new(), |router, path| router.route(&path, get(status::health)));
    let open = health.route("/version", get(status::version));
    unstored::routes()
        .merge(openid::routes())
        .route("/", get(discovery::paths))
        .route("/api", get(discovery::core_versions))
        .route("/api/v1", get(discovery::core_resources))
        .route("/apis", get(discovery::groups))
        .route("/apis/{group}", get(discovery::group))
        .route("/apis/{group}/{version}", get(discovery::resources))
        .route("/metrics", get(metrics::all))
        .route("/metrics/slis", get(metrics::slis))
        .route("/openapi/v2", get(discovery::openapi_v2))
        .route("/openapi/v3", get(discovery::openapi_index))
        .route("/openapi/v3/{*path}", get(discovery::openapi))
        .route("/kicksled/v1/export", get(export))
        .route("/kicksled/v1/faults", get(faults::list).post(faults::add).delete(faults::clear_all))
        .route("/kicksled/v1/faults/{id}", delete(faults::clear))
        .route("/kicksled/v1/settle", get(status::settle))
        .method_not_allowed_fallback(async || ApiError::method_not_allowed("this path does not take that method"))
        .fallback(handler_chain::refuse)
        .merge(open)
        .with_state(shared)
}

/// The route behind `kicksled export`.
async fn export(shared: State, info: Info) -> Result<Response, ApiError> {
    let (snapshot, namespace) = (&shared.api.store.snapshot(), info.params.text("namespace").unwrap_or(""));
    blocking_work(snapshot.size(), || {
        let export = crate::export::export(&shared.api.registry.catalog().at(snapshot), snapshot, namespace)?;
        Ok(respond(StatusCode::OK, serde_json::to_vec(&export).map_err(ApiError::internal)?))
    })
}

fn respond(code: StatusCode, json: impl Into<Body>) -> Response {
    (code, [(header::CONTENT_TYPE, header::HeaderValue::from_static(JSON))], json.into()).into_response()
}

fn ok(json: &Value) -> Response {
    respond(StatusCode::OK, json.to_string())
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let code = StatusCode::from_u16(self.code()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        warnings::warn(respond(code, self.to_status().to_string()), &self.warnings)
    }
}
