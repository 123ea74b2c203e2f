//! Probes and hooks are the same few actions: run a command, connect, fetch a page, or sleep.

use std::net::{IpAddr, SocketAddr};

use bytes::Bytes;
use http_body_util::Empty;
use hyper::Request;
use kicksled_model::json::{items, text};
use kicksled_model::views::port_number;
use kicksled_proxy::{Connection, gateway};
use serde_json::Value;
use tokio::time::sleep;

use super::container::{Container, Place};
use super::environment::expand;
use super::seconds;
use super::supervised::{Mode, Process};

impl Container<'_> {
    /// Carries out a probe or a hook once, with no time limit. An error says why it failed.
    pub(super) async fn act(&self, action: &Value, place: &Place) -> Result<(), String> {
        if let Some(exec) = action.get("exec") {
            return run(exec, place).await;
        }
        let Some(target) = ["httpGet", "tcpSocket", "grpc"].iter().find_map(|name| action.get(name)) else {
            sleep(seconds(action["sleep"]["seconds"].as_i64().unwrap_or(0))).await;
            return Ok(());
        };
        let address = self.address_of(target)?;
        let connecting = self.pod.context.dialer.connect(address, self.pod.address.into());
        let connection = connecting.await.map_err(|error| format!("cannot connect to {address}: {error}"))?;
        // For HTTPS and gRPC, it is enough that the port is open.
        if target["scheme"] == "HTTP" { fetch(target, address, connection).await } else { Ok(()) }
    }

    fn address_of(&self, target: &Value) -> Result<SocketAddr, String> {
        let host: IpAddr = match target["host"].as_str() {
            None | Some("localhost") => self.pod.address.into(),
            Some(host) => host.parse().map_err(|_| format!("its host, {host:?}, is not an IP address"))?,
        };
        let port = &target["port"];
        let named = items(&self.spec["ports"]).find(|declared| declared["name"] == *port);
        let number = named.map_or(port, |declared| &declared["containerPort"]).as_i64();
        let number = number.and_then(|number| port_number(number.try_into().ok()?));
        Ok((host, number.ok_or_else(|| format!("the container has no port {port}"))?).into())
    }
}

async fn run(exec: &Value, place: &Place) -> Result<(), String> {
    let words = items(&exec["command"]).map(|word| expand(text(word), &place.variables));
    let words: Vec<_> = words.collect::<Result<_, _>>()?;
    let running = async { Process::spawn(&mut place.command(&words, Mode::Detached))?.wait().await };
    match running.await.map_err(|error| error.to_string())? {
        0 => Ok(()),
        code => Err(format!("its command exited with {code}")),
    }
}

async fn fetch(target: &Value, address: SocketAddr, connection: Connection) -> Result<(), String> {
    let path = text(&target["path"]);
    let mut request = Request::get(format!("/{}", path.trim_start_matches('/')));
    for header in items(&target["httpHeaders"]) {
        request = request.header(text(&header["name"]), text(&header["value"]));
    }
    for (name, value) in [("host", &*address.to_string()), ("user-agent", "kube-probe/1.34"), ("accept", "*/*")] {
        if request.headers_ref().is_some_and(|headers| !headers.contains_key(name)) {
            request = request.header(name, value);
        }
    }
    let request = request.body(Empty::<Bytes>::new()).map_err(|error| error.to_string())?;
    match gateway::forward(request, connection).await.map_err(|error| error.to_string())?.status() {
        status if status.is_success() || status.is_redirection() => Ok(()),
        status => Err(format!("it answered {status}")),
    }
}
