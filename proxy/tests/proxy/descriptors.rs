//! These count or limit the descriptors of a whole process, so each runs again in a process of its own.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, iter, thread};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle};

use crate::cluster::{Cluster, POD, SOCKETS, skip};
use crate::http::{Gateway, answer};
use crate::manifests::{PORT, at, pod, service, slice};
use crate::wire::{Flow, ask, both_ends, line, rest, vanish};

const LIMIT: usize = 256;

/// Runs the calling test in a new process, which may have [`LIMIT`] descriptors.
fn alone(test: impl Future<Output = ()>) {
    if env::var_os("KICKSLED_TEST_IS_ALONE").is_some() {
        setrlimit(Resource::Nofile, Rlimit { current: Some(LIMIT as u64), ..getrlimit(Resource::Nofile) }).unwrap();
        return Builder::new_current_thread().enable_all().build().unwrap().block_on(test);
    }
    let mut again = Command::new(env::current_exe().unwrap());
    again.args(["--exact", thread::current().name().unwrap()]).env("KICKSLED_TEST_IS_ALONE", "1");
    let child = SOCKETS.write().map(|_quiet| again.stdout(Stdio::piped()).spawn().unwrap()).unwrap();
    let output = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(output.contains("ok. 1 passed"), "{output}");
}

fn take_all() -> Vec<File> {
    iter::from_fn(|| File::open("/dev/null").ok()).collect()
}

fn free() -> usize {
    take_all().len()
}

#[test]
fn the_soft_limit_is_raised() {
    alone(async {
        let raised = kicksled_proxy::raise_descriptor_limit().unwrap();
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        assert_eq!((current, maximum.unwrap_or(raised)), (Some(raised), raised));
    });
}

#[test]
fn fifty_thousand_udp_clients_take_a_bounded_share_and_then_expire() {
    alone(async {
        let cluster = Cluster::start();
        let web = cluster.web_over("UDP", &[cluster.backend("a").await, cluster.backend("b").await]).await;
        let (regular, before) = (Flow::to(web).await, free());
        for ip in [(); 5].map(|()| cluster.ip()) {
            for port in 10_000..20_000 {
                if port % 25 == 0 {
                    assert_eq!(regular.ask().await, "a");
                }
                assert_ne!(Flow::between(at(ip, port), web).await.ask().await, "refused");
            }
            assert_eq!(before - free(), LIMIT / 4);
        }
        skip(Duration::from_secs(121)).await;
        assert_eq!(free(), before);
    });
}

#[test]
fn both_sockets_are_freed_however_a_client_vanishes() {
    alone(async {
        let cluster = Cluster::start();
        let backend = TcpListener::bind(cluster.vacancy()).await.unwrap();
        let web = cluster.web(&[backend.local_addr().unwrap()]).await;
        let before = free();

        let (idle, _silent) = both_ends(web, &backend).await;
        let (mut half_closed, mut thinking) = both_ends(web, &backend).await;
        half_closed.shutdown().await.unwrap();
        assert_eq!(rest(&mut thinking).await.unwrap(), "");
        let (blocked, _not_reading) = both_ends(web, &backend).await;
        let mut blocked = blocked.into_std().unwrap();
        while blocked.write(&[0; 1 << 16]).is_ok() {
            skip(Duration::from_millis(10)).await;
        }
        assert_eq!(before - free(), 3 * 4 + 2, "four sockets each, and a pipe for the bulk that is stuck");

        [idle, half_closed, TcpStream::from_std(blocked).unwrap()].into_iter().for_each(vanish);
        skip(Duration::from_secs(1)).await;
        skip(Duration::from_secs(2)).await;
        assert_eq!(before - free(), 3, "only the backend's own ends should be left");
    });
}

#[test]
fn running_out_delays_clients_and_listeners_but_loses_neither() {
    alone(async {
        let cluster = Cluster::start();
        let (backend, late) = (cluster.backend("a").await, cluster.ip());
        let web = cluster.web(&[backend]).await;
        let waiting = std::net::TcpStream::connect(web).unwrap();
        let hoard = take_all();
        cluster.apply([service("late", late), slice("late", &[backend])]).await;
        assert!(cluster.complaint().contains("no file descriptors left"));
        // A paused clock moves only while no task runs, so an accept loop that spun would never get past this.
        skip(Duration::from_secs(5)).await;

        drop(hoard);
        cluster.recovered().await;
        waiting.set_nonblocking(true).unwrap();
        assert_eq!(line(&mut TcpStream::from_std(waiting).unwrap()).await.unwrap(), "a");
        assert_eq!(ask(at(late, PORT)).await, "a");
    });
}

#[test]
fn whatever_else_the_process_holds_the_last_quarter_is_left_free() {
    alone(async {
        let cluster = Cluster::start();
        let backend = cluster.backend("a").await;
        let (web, late) = (cluster.web(&[backend]).await, cluster.ip());
        let mut hoard = take_all();
        hoard.retain(|file| file.as_raw_fd() < LIMIT as i32 * 3 / 4);
        let before = free();
        cluster.apply([service("late", late), slice("late", &[backend])]).await;
        let mut waiting = TcpStream::connect(web).await.unwrap();

        skip(Duration::from_secs(5)).await;

        assert!(cluster.complaint().contains("no file descriptors left"));
        assert_eq!(free(), before - 1, "all but the client's own socket");
        drop(hoard);
        cluster.recovered().await;
        assert_eq!([line(&mut waiting).await.unwrap(), ask(at(late, PORT)).await], ["a", "a"]);
    });
}

#[test]
fn a_client_that_took_the_last_room_waits_for_its_backend() {
    alone(async {
        let cluster = Cluster::start();
        let backend = TcpListener::bind(cluster.vacancy()).await.unwrap();
        let web = cluster.web(&[backend.local_addr().unwrap()]).await;
        // This blocks, so the proxy cannot accept the client yet.
        let client = std::net::TcpStream::connect(web).unwrap();
        client.set_nonblocking(true).unwrap();
        let mut hoard = take_all();
        hoard.remove(0);
        skip(Duration::from_secs(5)).await;
        assert_eq!(free(), 0, "the client has been accepted");

        drop(hoard);

        backend.accept().await.unwrap().0.write_all(b"a\n").await.unwrap();
        assert_eq!(line(&mut TcpStream::from_std(client).unwrap()).await.unwrap(), "a");
    });
}

#[test]
fn a_client_that_is_accepted_into_the_last_quarter_is_moved_out_and_not_lost() {
    alone(async {
        let cluster = Cluster::start();
        let web = cluster.web(&[cluster.backend("a").await]).await;
        let mut hoard = take_all();
        hoard.retain(|file| file.as_raw_fd() < LIMIT as i32 * 3 / 4);
        let mut client = TcpStream::connect(web).await.unwrap();
        skip(Duration::from_secs(5)).await;

        drop(hoard);

        assert_eq!(line(&mut client).await.unwrap(), "a");
    });
}

#[test]
fn udp_flows_make_room_for_each_other_when_descriptors_are_short() {
    alone(async {
        let cluster = Cluster::start();
        let web = cluster.web_over("UDP", &[cluster.backend("a").await]).await;
        let mut clients = Vec::new();
        for _ in 0..40 {
            clients.push(Flow::to(web).await);
        }
        let mut hoard = take_all();
        hoard.retain(|file| file.as_raw_fd() < LIMIT as i32 * 11 / 16 - 10);
        let before = free();

        for client in &clients {
            // The first datagram may be lost, to make room.
            client.tell().await;
            assert_eq!(client.ask().await, "a");
        }
        assert!((1..=10).contains(&(before - free())), "{before} were free, and {} are", free());
    });
}

#[test]
fn a_proxy_with_nothing_to_do_sets_no_timer() {
    alone(async {
        let cluster = Cluster::start();
        let (backend, ip) = (cluster.backend("a").await, cluster.ip());
        let program = TcpListener::bind(at(ip, PORT)).await.unwrap();
        cluster.apply([service("held", ip), service("signal", cluster.ip()).over("SCTP")]).await;
        assert_eq!(Flow::to(cluster.web_over("UDP", &[backend]).await).await.ask().await, "a");
        drop(program);
        cluster.recovered().await;
        skip(Duration::from_secs(200)).await;

        let parks = || Handle::current().metrics().worker_park_count(0);
        let before = parks();
        skip(Duration::from_secs(86_400)).await;
        // The test's own timer wakes the runtime once for each level of the timer wheel.
        assert!(parks() - before < 10);
    });
}

#[test]
fn the_gateway_takes_a_bounded_share_and_counts_its_tunnels() {
    alone(async {
        let (gateway, mut tunnels) = (Gateway::start().await, Vec::new());
        gateway.cluster.apply([pod("a", POD.into())]).await;
        let connect = format!("CONNECT {POD}:80 HTTP/1.1\n\n");
        for _ in 0..LIMIT / 4 {
            let mut tunnel = gateway.send(&connect).await;
            assert_eq!(answer(&mut tunnel).await, "200 ");
            tunnels.push(tunnel);
        }
        let mut late = gateway.send(&connect).await;
        skip(Duration::from_secs(1)).await;
        assert!(late.try_read(&mut [0]).is_err());

        tunnels.pop();
        assert_eq!(answer(&mut late).await, "200 ");
    });
}
