//! The probes and hooks that connect to a Pod: TCP, HTTP, HTTPS and gRPC. They are the same for every real runtime.

use std::error::Error;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Full, Limited};
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo};
use kicksled_model::api::{Container, GRPCAction, HTTPGetAction, IntOrString, TCPSocketAction, port_number};
use kicksled_proxy::{Dialer, gateway};
use kicksled_sandbox::NodeProcess;
use kicksled_sandbox::net::{self, SocketKind};
use prost::Message;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use tokio::net::{TcpSocket, TcpStream};
use tokio_rustls::TlsConnector;
use tokio_util::either::Either;
use tokio_util::task::AbortOnDropHandle;
use url::{Position, Url};

pub(crate) type Failure = Box<dyn Error + Send + Sync>;

const MAX_REDIRECTS: usize = 10;
const MAX_GRPC_BYTES: usize = 10 << 10;
/// Each gRPC message follows a byte that says whether it is compressed, and four that hold its length.
const GRPC_PREFIX: usize = 5;

/// One container, as the kubelet reaches it over the network.
pub(crate) struct Target<'a> {
    pub dialer: &'a Dialer,
    pub address: Ipv4Addr,
    pub container: &'a Container,
    /// For a container of an image: the node process, and its node's address.
    pub node: Option<(&'a NodeProcess, Ipv4Addr)>,
}

impl Target<'_> {
    pub(crate) async fn tcp(&self, action: &TCPSocketAction) -> Result<(), Failure> {
        self.connect(self.resolve(&action.host, &action.port)?).await.map(drop)
    }

    /// Returns the last status. As upstream, it follows redirects, except to another host.
    pub(crate) async fn http(&self, action: &HTTPGetAction, user_agent: &str) -> Result<StatusCode, Failure> {
        let mut address = self.resolve(&action.host, &action.port)?;
        let mut url = Url::parse(&format!("{}://{address}/{}", action.scheme, action.path.trim_start_matches('/')))?;
        for _ in 0..MAX_REDIRECTS {
            address.set_port(url.port_or_known_default().ok_or("it redirects to a URL that is not HTTP")?);
            let mut request = Request::get(&url[Position::BeforePath..Position::AfterQuery]);
            for header in &action.http_headers {
                request = request.header(&header.name, &header.value);
            }
            for (name, value) in [("host", &*address.to_string()), ("user-agent", user_agent), ("accept", "*/*")] {
                if request.headers_ref().is_some_and(|headers| !headers.contains_key(name)) {
                    request = request.header(name, value);
                }
            }
            let (request, connection) = (request.body(Empty::<Bytes>::new())?, self.connect(address).await?);
            let response = match url.scheme() {
                "https" => gateway::forward(request, tls()?.connect(address.ip().into(), connection).await?).await?,
                _ => gateway::forward(request, connection).await?,
            };
            let is_redirect = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
            let location = response.headers().get("location").filter(|_| is_redirect);
            match location.map(|location| url.join(&String::from_utf8_lossy(location.as_bytes()))).transpose()? {
                Some(next) if next.host() == url.host() => url = next,
                _ => return Ok(response.status()),
            }
        }
        Err(format!("stopped after {MAX_REDIRECTS} redirects").into())
    }

    /// Calls `grpc.health.v1.Health/Check`. Its request has only a string, and its response only a number, each as
    /// field 1, which is how `prost` encodes a `String` and an `i32`.
    pub(crate) async fn grpc(&self, action: &GRPCAction) -> Result<(), Failure> {
        let address = self.resolve("", &IntOrString::Int(action.port))?;
        let message = action.service.clone().unwrap_or_default().encode_to_vec();
        let body = [&[0][..], &u32::try_from(message.len())?.to_be_bytes(), &message].concat();
        let request = Request::post(format!("http://{address}/grpc.health.v1.Health/Check"))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .body(Full::new(Bytes::from(body)))?;
        let connection = TokioIo::new(self.connect(address).await?);
        let (mut sender, connection) = hyper::client::conn::http2::handshake(TokioExecutor::new(), connection).await?;
        let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body = Limited::new(body, MAX_GRPC_BYTES).collect().await?;
        match body.trailers().unwrap_or(&head.headers).get("grpc-status") {
            Some(status) if status == "0" => {}
            Some(status) => return Err(format!("its health check failed with gRPC status {status:?}").into()),
            None => return Err("its answer is not gRPC".into()),
        }
        match i32::decode(body.to_bytes().get(GRPC_PREFIX..).unwrap_or_default())? {
            1 => Ok(()),
            status => Err(format!("its health check answered {status}, which is not SERVING").into()),
        }
    }

    async fn connect(&self, address: SocketAddr) -> Result<kicksled_proxy::Connection, Failure> {
        let connection = match self.node.filter(|_| address.ip() != self.address) {
            Some((process, node)) => connect_from_node(process, node, address).await.map(Either::Left),
            None => self.dialer.connect(address, Ipv4Addr::LOCALHOST.into()).await,
        };
        connection.map_err(|error| format!("cannot connect to {address}: {error}").into())
    }

    fn resolve(&self, host: &str, port: &IntOrString) -> Result<SocketAddr, Failure> {
        let host: IpAddr = match host {
            "localhost" if self.node.is_some() => Ipv4Addr::LOCALHOST.into(),
            "" | "localhost" => self.address.into(),
            host => host.parse().map_err(|_| format!("its host, {host:?}, is not an IP address"))?,
        };
        let number = match port {
            IntOrString::Int(number) => Some(*number),
            IntOrString::String(name) => {
                self.container.ports.iter().find(|port| port.name == *name).map(|port| port.container_port)
            }
        };
        Ok((host, number.and_then(port_number).ok_or_else(|| format!("the container has no port {port}"))?).into())
    }
}

/// A `host` of the Pod's choosing is dialled from its node's network, so that 127.0.0.1 is the node's, as upstream, and
/// a probe reaches nothing on this machine that the container could not.
async fn connect_from_node(process: &NodeProcess, node: Ipv4Addr, address: SocketAddr) -> io::Result<TcpStream> {
    let kind = if address.is_ipv4() { SocketKind::Tcp } else { SocketKind::Tcp6 };
    let socket = process.open(net::Request::Socket { namespace: Some(node), kind, is_listener: false }).await?;
    TcpSocket::from_std_stream(socket.into()).connect(address).await
}

pub(crate) fn tls() -> Result<TlsConnector, rustls::Error> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, which loopback does not need")]
    let provider = rustls::crypto::ring::default_provider();
    let verifier = AnyCertificate(provider.signature_verification_algorithms.supported_schemes());
    let config = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(Arc::new(config.with_no_client_auth()).into())
}

/// As upstream, a probe asks whether a server answers, and not who it is.
#[derive(Debug)]
struct AnyCertificate(Vec<SignatureScheme>);

type Verified = Result<HandshakeSignatureValid, rustls::Error>;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Verified {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Verified {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.clone()
    }
}
