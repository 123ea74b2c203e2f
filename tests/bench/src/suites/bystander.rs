//! Somebody who goes on with small things while a cluster is busy with a large one: a get, and a request through a
//! ClusterIP, every few milliseconds.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::proxy::{Client, Load};
use crate::client::Api;
use crate::load::milliseconds_since;
use crate::report::{Table, Target, Work, quantile};

/// About what a person would notice.
const STALL_MILLISECONDS: f64 = 100.0;

const PAUSE: Duration = Duration::from_millis(2);

/// Does `work`, and adds a round of how long the bystander had to wait meanwhile. `service` is from `proxy::serve`.
pub(super) async fn during<T>(
    what: &str,
    (api, service): (&Api, SocketAddr),
    table: &mut Table,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    // On a thread of its own, so that the generator's other work is not taken for the cluster's.
    let (is_over, api) = (Arc::new(AtomicBool::new(false)), api.clone());
    let (runtime, stop) = (tokio::runtime::Builder::new_current_thread().enable_all().build()?, is_over.clone());
    let bystander = thread::spawn(move || runtime.block_on(go_on(api, service, &stop)));
    let outcome = work.await;
    is_over.store(true, Ordering::Relaxed);
    let waits = bystander.join().map_err(|_| anyhow!("the bystander has panicked"))??;
    for (call, times) in ["a get", "a proxied request"].into_iter().zip(waits) {
        let work = Work::cost(format!("{call} during {what}: longest wait (ms)"), Target::AtMost(STALL_MILLISECONDS));
        table.alone(work, quantile(&times, 1.0));
    }
    outcome
}

async fn go_on(api: Api, service: SocketAddr, is_over: &AtomicBool) -> Result<[Vec<f64>; 2]> {
    let (mut to, mut client) = (api.connect().await?, Client::connect(service).await?);
    let get = async || to.get("/api/v1/namespaces/default").await?.must_hold("Active");
    Ok(tokio::try_join!(repeat(get, is_over), repeat(async || client.ask(Load::Small).await, is_over))?.into())
}

async fn repeat(mut call: impl AsyncFnMut() -> Result<()>, is_over: &AtomicBool) -> Result<Vec<f64>> {
    let mut times = Vec::new();
    while !is_over.load(Ordering::Relaxed) {
        let began = Instant::now();
        call().await?;
        times.push(milliseconds_since(began));
        tokio::time::sleep(PAUSE).await;
    }
    Ok(times)
}
