//! From a socket to requests: accept, TLS, then HTTP/1.1 or HTTP/2 as the client chooses.

use std::pin::pin;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_rustls::TlsAcceptor;

use super::certificates::PeerCertificate;
use super::connections::{ConnectionResult, Connections, Peer};
use super::faults::Lost;
use super::handler_chain::HandlerChain;
use super::resets::{MAX_PENDING_RESETS, ReadBudget};
use super::stall::{Streams, Timed, unless_stalled};
use super::upgrade::Session;

/// For a request's URL and headers together. It is also about what an answer's unsent chunks may come to.
const MAX_HEAD_BYTES: u32 = 64 << 10;

/// A Go client keeps all its watches on one connection.
const MAX_STREAMS: u32 = 1000;

/// For a handshake and the first request's headers; and on HTTP/1.1, for each later request's.
const HEADER_TIMEOUT: Duration = Duration::from_secs(32);

/// For requests that are under way when the server stops.
const STOP_TIMEOUT: Duration = Duration::from_millis(500);

/// After a failed accept. The usual cause is a lack of descriptors, which trying again at once would not cure.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);

/// Near the limit, accepts alternately fail and succeed, and must not fill the log.
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub(super) async fn serve(
    listener: TcpListener,
    tls: TlsAcceptor,
    chain: Arc<HandlerChain>,
    shutdown: impl Future<Output = ()>,
) {
    let (mut shutdown, stopping) = (pin!(shutdown), &chain.shared.stopping);
    let mut connections = Connections::new();
    let mut warned: Option<Instant> = None;
    loop {
        let accepted = tokio::select! {
            biased;
            () = &mut shutdown => break,
            Some(()) = connections.reap() => continue,
            accepted = listener.accept() => accepted,
        };
        let failure = match accepted {
            // A connection over the limit is closed at once, since telling it why would take a TLS handshake.
            Ok((socket, _)) => connections
                .admit(|peer| serve_connection(socket, peer, tls.clone(), chain.clone(), stopping.subscribe()))
                .err(),
            Err(error) => {
                connections.close_unauthenticated();
                sleep(ACCEPT_RETRY_DELAY).await;
                Some(error.to_string())
            }
        };
        if let Some(why) = failure.filter(|_| warned.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL)) {
            tracing::warn!("cannot accept API connections for now: {why}");
            warned = Some(Instant::now());
        }
    }
    drop(listener);
    stopping.send_replace(true);
    if timeout(STOP_TIMEOUT, async { while connections.reap().await.is_some() {} }).await.is_err() {
        connections.close().await;
    }
}

async fn serve_connection(
    socket: TcpStream,
    peer: Arc<Peer>,
    tls: TlsAcceptor,
    chain: Arc<HandlerChain>,
    mut stopping: watch::Receiver<bool>,
) -> ConnectionResult {
    let deadline = Instant::now() + HEADER_TIMEOUT;
    socket.set_nodelay(true)?;
    let stream = timeout_at(deadline, tls.accept(socket)).await??;
    if let Some([certificate, ..]) = stream.get_ref().1.peer_certificates() {
        peer.certificate
            .get_or_init(|| PeerCertificate { certificate: certificate.clone(), verdict: Mutex::default() });
    }

    let budget = ReadBudget::new(stream.get_ref().1.alpn_protocol() == Some(b"h2"));
    let upgraded = Arc::new(OnceLock::new());

    let service = service_fn(|request: Request<Incoming>| {
        peer.has_sent_request.store(true, Ordering::Relaxed);
        let (chain, peer, upgraded) = (chain.clone(), peer.clone(), upgraded.clone());
        // Boxed, so that a connection which only waits does not hold room for it.
        Box::pin(async move {
            let response = chain.answer(&peer, request.map(Body::new)).await;
            if let Some(session) = response.extensions().get::<Session>() {
                upgraded.get_or_init(|| session.clone());
            }
            // For an error, hyper closes the connection on HTTP/1.1, and resets the stream on HTTP/2.
            if response.extensions().get::<Lost>().is_some() { Err(Lost) } else { Ok(response.map(Timed)) }
        })
    });
    let mut builder = auto::Builder::new(Streams);
    let buffer = MAX_HEAD_BYTES as usize;
    builder.http1().timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(buffer);
    builder.http2().max_concurrent_streams(MAX_STREAMS).max_header_list_size(MAX_HEAD_BYTES).max_send_buf_size(buffer);
    builder.http2().max_pending_accept_reset_streams(MAX_PENDING_RESETS);
    let mut connection = pin!(builder.serve_connection_with_upgrades(TokioIo::new(budget.limit(stream)), service));

    let silence = async {
        tokio::time::sleep_until(deadline).await;
        if peer.has_sent_request.load(Ordering::Relaxed) {
            std::future::pending::<()>().await;
        }
    };
    let is_stopping = tokio::select! {
        ended = unless_stalled(budget.renewed_for(&mut connection)) => ended?.map(|()| false)?,
        () = silence => return Err(format!("no request within {HEADER_TIMEOUT:?}").into()),
        _ = stopping.wait_for(|stopping| *stopping) => true,
    };
    if is_stopping {
        connection.as_mut().graceful_shutdown();
        budget.renewed_for(connection).await?;
    }
    if let Some(Session(session)) = upgraded.get() {
        session.clone().await;
    }
    Ok(())
}
