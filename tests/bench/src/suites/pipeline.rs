//! The time from sending "this Pod is ready" until a connection to its Service is answered by it.
//!
//! Upstream needs kube-proxy, which rewrites the kernel's rules. So the suite runs itself again through
//! `with-kube-proxy`, in a network namespace that has no link to anywhere and owns every address used.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::Flags;

use crate::client::Api;
use crate::contender::Running;
use crate::load::{milliseconds_since, paired};
use crate::manifests::{create_node, create_pod, create_service, new_namespace, set_ready};
use crate::report::{Table, Target, Work, quantile};

/// `with-kube-proxy` makes this address local. Upstream refuses a backend on loopback.
const UPSTREAM_POD: Ipv4Addr = Ipv4Addr::new(10, 244, 1, 1);

const GREETING: &[u8; 5] = b"hello";
const TIMEOUT: Duration = Duration::from_secs(120);

/// After the Pod has stopped answering, so that no work of that change is left to be timed with the next.
const PAUSE: Duration = Duration::from_millis(50);

pub(super) async fn measure(flags: &Flags, table: &mut Table) -> Result<()> {
    let Some(upstream) = flags.upstream_beside()? else { return run_again_beside_kube_proxy(flags, table) };
    let (small, large) = (Running::kicksled(flags)?, Running::kicksled(flags)?);

    let theirs = Served::on(&upstream, UPSTREAM_POD).await?;
    let among_few = Served::on(&small.api, Ipv4Addr::LOCALHOST).await?;
    let among_many = Served::on(&large.api, Ipv4Addr::LOCALHOST).await?;
    for served in [&theirs, &among_few, &among_many] {
        served.add_neighbours(1..10).await?;
    }
    for round in 0..flags.rounds {
        let times = paired(round, among_few.median_of(21), theirs.median_of(5)).await?;
        let work = Work::cost("Pod ready to connection, 10 Services (ms)", Target::SpeedUp(30.0));
        table.pair(work.with_floor(Target::SpeedUp(5.0)), times);
    }

    for served in [&theirs, &among_many] {
        served.add_neighbours(10..10_000).await?;
    }
    large.api.settled().await?;
    // This change queues behind all that upstream's controllers and proxy have yet to do.
    theirs.median_of(3).await?;
    for round in 0..flags.rounds {
        let times = paired(round, among_many.median_of(5), theirs.median_of(3)).await?;
        table.pair(Work::cost("the same, 10,000 Services (ms)", Target::None), times);
    }
    for round in 0..flags.rounds {
        let (many, few) = paired(round, among_many.median_of(21), among_few.median_of(21)).await?;
        let work = Work::cost("the same, against its own figure (ms)", Target::SpeedUp(1.0 / 1.5));
        table.pair(work.against("itself at 10"), (many, few));
    }
    Ok(())
}

fn run_again_beside_kube_proxy(flags: &Flags, table: &mut Table) -> Result<()> {
    let script = flags.reference.with_file_name("with-kube-proxy");
    let mut command = Command::new(&script);
    flags.pass_to(&mut command, "pipeline")?;
    // By default kube-proxy waits a second between changes, which would flatter kicksled.
    command.env("PROXY_FLAGS", "--iptables-min-sync-period=0").env("TMPDIR", std::path::absolute(&flags.scratch)?);
    table.has_failed_elsewhere = !command.status().with_context(|| format!("cannot run {script:?}"))?.success();
    Ok(())
}

/// A Service with one Pod, for which a thread answers.
struct Served<'a> {
    api: &'a Api,
    namespace: String,
    pod: String,
    address: SocketAddr,
}

impl<'a> Served<'a> {
    async fn on(api: &'a Api, pod_address: Ipv4Addr) -> Result<Self> {
        let backend = TcpListener::bind((pod_address, 0))?;
        let port = backend.local_addr()?.port();
        // A client that has given up needs no greeting.
        thread::spawn(move || backend.incoming().flatten().for_each(|mut client| drop(client.write_all(GREETING))));

        create_node(api).await?;
        let (namespace, mut to) = (new_namespace(api, "pipeline").await?, api.connect().await?);
        let address = create_service(&mut to, &namespace, "web", port).await?;
        let pod = create_pod(&mut to, &namespace, ("web", 0), pod_address).await?;
        until_answering_is(true, address, Instant::now())?;
        Ok(Self { api, namespace, pod, address })
    }

    async fn add_neighbours(&self, numbers: std::ops::Range<usize>) -> Result<()> {
        let name = |number| format!("app-{}", numbers.start + number);
        let create = async |to: &mut _, number| create_service(to, &self.namespace, &name(number), 80).await.map(drop);
        self.api.each(numbers.len(), create).await.map(drop)
    }

    async fn median_of(&self, count: usize) -> Result<f64> {
        let (mut to, address, mut times) = (self.api.connect().await?, self.address, Vec::new());
        for _ in 0..count {
            set_ready(&mut to, &self.pod, false).await?;
            until_answering_is(false, address, Instant::now())?;
            tokio::time::sleep(PAUSE).await;

            let began = Instant::now();
            let answered = tokio::task::spawn_blocking(move || until_answering_is(true, address, began));
            set_ready(&mut to, &self.pod, true).await?;
            times.push(answered.await??);
        }
        Ok(quantile(&times, 0.5))
    }
}

/// Returns the milliseconds since `began`. It tries less and less often, so that it takes little of the CPU.
fn until_answering_is(wanted: bool, address: SocketAddr, began: Instant) -> Result<f64> {
    let ask = || {
        let (mut connection, mut greeting) = (TcpStream::connect_timeout(&address, PAUSE)?, [0; GREETING.len()]);
        connection.set_read_timeout(Some(Duration::from_secs(1)))?;
        connection.read_exact(&mut greeting).map(|()| greeting)
    };
    while ask().is_ok_and(|greeting| greeting == *GREETING) != wanted {
        ensure!(began.elapsed() < TIMEOUT, "{address} has not followed its Pod in {TIMEOUT:?}");
        thread::sleep((began.elapsed() / 50).max(Duration::from_micros(100)));
    }
    Ok(milliseconds_since(began))
}
