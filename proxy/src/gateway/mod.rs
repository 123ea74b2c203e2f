//! The gateway: one unprivileged port, through which every Service can be reached by name.
//!
//! It goes straight to a Service's backends, so it works where the Service's own listener cannot open, as on port 80.
//! A request passes through these files, of which the first three are functions of a snapshot:
//!
//! 1. `destination` reads what it asks for: a `*.localhost` name, an Ingress's host or, as from a proxy, a cluster name.
//! 2. `ingress` matches it against the Ingresses' rules.
//! 3. `backends` turns a Service and a port into addresses.
//! 4. `attempts` connects to one of them, and then to the next if that one fails.
//! 5. `forward` carries the request and its answer.
//!
//! A name is only ever looked up in the cluster, so no request can make the gateway reach anything else. Each request
//! has a connection of its own to its backend: one kept for later could be closed just as it is used again.

mod attempts;
mod backends;
mod destination;
mod forward;
mod ingress;
mod refusal;

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{Either, Empty, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{HeaderMap, HeaderValue};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use kicksled_model::Object;
use kicksled_store::Store;
use lru::LruCache;
use tokio::net::{TcpListener, TcpStream};

use self::attempts::Attempts;
use self::backends::Backends;
pub use self::backends::backends;
pub(crate) use self::backends::forwarding;
use self::destination::RequestTarget;
pub use self::forward::forward;
use self::forward::{Splice, splice};
use self::refusal::Refusal;
use crate::traffic::balancer::StickyClients;
use crate::{Dialer, accept, descriptors, lock};

const MAX_CONNECTIONS: usize = 4096;
/// How long a request's head may take to arrive, and so also how long an idle connection is kept.
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_HEAD_BYTES: usize = 64 * 1024;
/// Beyond this many, the Service port that has gone unused for longest starts again from its first backend.
const MAX_TURNS: NonZeroUsize = NonZeroUsize::new(4096).expect("it is not zero");

/// What the gateway adds to the `Via` header of a request that it forwards.
const VIA_ENTRY: &str = "1.1 kicksled";
/// One pass is no sign of a loop, since a backend may hand a request's headers on to another Service.
const MAX_PASSES: usize = 8;

type Answer = Response<Either<Incoming, Full<Bytes>>>;

struct Gateway {
    address: SocketAddr,
    store: Store<Object>,
    dialer: Dialer,
    /// The round-robin position for each [name](Backends::name).
    turns: Mutex<LruCache<String, usize>>,
    sticky: StickyClients,
}

/// What a connection is used for after its last answer. That runs in the connection's own task, so it still counts
/// toward the limit, and ends with the gateway.
enum Upgraded {
    Splice(Splice),
    /// A tunnel to a host whose backend depends on the path, so the requests within must be read.
    Requests(OnUpgrade),
}

/// Runs until it is dropped.
pub async fn serve(listener: TcpListener, store: Store<Object>, dialer: Dialer) {
    let address = match listener.local_addr() {
        Ok(address) => address,
        Err(error) => return tracing::error!("the gateway cannot serve, since its socket has no address: {error}"),
    };
    let turns = Mutex::new(LruCache::sparse(MAX_TURNS));
    let gateway = Arc::new(Gateway { address, store, dialer, turns, sticky: StickyClients::default() });
    // Each takes two descriptors, so half of them are left for the rest of the process.
    let max = descriptors::quarter().min(MAX_CONNECTIONS);
    accept::each(listener, "the gateway", max, |client, from| gateway.clone().serve_client(client, from)).await;
}

impl Gateway {
    fn take_turn(&self, backends: &Backends) -> usize {
        let mut turns = lock(&self.turns);
        let turn = turns.get_or_insert_mut(backends.name.clone(), || 0);
        std::mem::replace(turn, turn.wrapping_add(1))
    }

    async fn serve_client(self: Arc<Self>, client: TcpStream, from: IpAddr) {
        let mut upgraded = self.serve_http(TokioIo::new(client), from).await;
        // Only once, or a client could nest tunnels until the stack ran out.
        if let Some(Upgraded::Requests(tunnel)) = upgraded {
            upgraded = match tunnel.await {
                Ok(client) => self.serve_http(client, from).await,
                Err(error) => return tracing::debug!("a tunnel to the gateway did not open: {error}"),
            };
        }
        if let Some(Upgraded::Splice(splice)) = upgraded {
            splice.await;
        }
    }

    /// Answers requests until the connection ends, or stops being HTTP.
    async fn serve_http<C>(&self, client: C, from: IpAddr) -> Option<Upgraded>
    where
        C: hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
    {
        let last = Mutex::new(None);
        let respond = service_fn(|request| async {
            let (answer, upgraded) = self.answer(request, from).await.unwrap_or_else(|no| (no.answer(), None));
            *lock(&last) = upgraded;
            Ok::<_, Infallible>(answer)
        });
        let mut server = http1::Builder::new();
        server.timer(TokioTimer::new()).header_read_timeout(TIMEOUT).max_header_size(MAX_HEAD_BYTES);
        if let Err(error) = server.preserve_header_case(true).serve_connection(client, respond).with_upgrades().await {
            tracing::debug!("a connection to the gateway ended: {error}");
        }
        lock(&last).take()
    }

    async fn answer(&self, request: Request<Incoming>, from: IpAddr) -> Result<(Answer, Option<Upgraded>), Refusal> {
        let (mut head, body) = request.into_parts();
        let asked = RequestTarget::of(&head, self.address)?;
        if head.method == Method::CONNECT {
            let upgraded = self.tunnel(head, &asked, from).await?;
            return Ok((Response::new(Either::Right(Full::default())), Some(upgraded)));
        }
        if list(&head.headers, "via").filter(|&pass| pass == VIA_ENTRY).count() >= MAX_PASSES {
            return Err(Refusal::Loop);
        }
        forward::prepare(&mut head, &body);
        add_forwarded_headers(&mut head.headers, &asked, from);

        // A backend that is stopping may drop a connection that the kernel had already accepted for it. Whether it
        // has acted on the request is then unknown, so only a harmless one, with no body to lose, is sent again.
        let may_repeat = head.method.is_idempotent() && body.is_end_stream();
        let (mut attempts, mut body) = (Attempts::new(self, &asked, from)?, Some(body));
        loop {
            let backend = attempts.connect().await?;
            let body = body.take().map_or(Either::Right(Empty::<Bytes>::new()), Either::Left);
            match forward::send(Request::from_parts(head.clone(), body), backend).await {
                Ok((answer, splice)) => return Ok((answer.map(Either::Left), splice.map(Upgraded::Splice))),
                Err(error) => attempts.record_failure(&error, may_repeat)?,
            }
        }
    }

    async fn tunnel(&self, mut head: Parts, asked: &RequestTarget, from: IpAddr) -> Result<Upgraded, Refusal> {
        let client = head.extensions.remove::<OnUpgrade>().ok_or(Refusal::Malformed("CONNECT needs HTTP/1.1"))?;
        if asked.is_routed_by_path(&self.store.snapshot()) {
            return Ok(Upgraded::Requests(client));
        }
        let backend = Attempts::new(self, asked, from)?.connect().await?;
        Ok(Upgraded::Splice(splice(client, async { Ok(backend) })))
    }
}

/// Tells the backend whom the request is from, and what it asked for.
fn add_forwarded_headers(headers: &mut HeaderMap, asked: &RequestTarget, from: IpAddr) {
    let after = |name, last: &str| list(headers, name).chain([last]).collect::<Vec<_>>().join(", ");
    let all = [
        ("host", asked.authority.to_string()),
        ("via", after("via", VIA_ENTRY)),
        ("x-forwarded-for", after("x-forwarded-for", &from.to_string())),
        ("x-forwarded-host", asked.authority.to_string()),
        ("x-forwarded-port", asked.port.to_string()),
        ("x-forwarded-proto", "http".into()),
    ];
    for (name, value) in all {
        // Each is made of what was a header's text already.
        if let Ok(value) = HeaderValue::try_from(value) {
            headers.insert(name, value);
        }
    }
}

/// The items of a header that is a list with commas, and may be repeated.
fn list<'a>(headers: &'a HeaderMap, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let values = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).map(str::trim).filter(|item| !item.is_empty())
}
