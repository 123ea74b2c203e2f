//! Many watchers at once, each on a connection of its own, and each checking all that it hears.

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use hyper::Method;
use hyper::body::Incoming;

use crate::client::{Answer, Api, Connection, read_until};
use crate::contender::Running;
use crate::load::Until;
use crate::manifests::{create_config_map, new_namespace};
use crate::process::cpu_seconds;

/// So many ConfigMaps are created before so many watchers.
#[derive(Clone, Copy)]
pub(crate) struct FanOut {
    pub watchers: usize,
    pub writers: usize,
    pub writes: usize,
}

impl FanOut {
    /// The creating is part of the cost.
    pub(crate) async fn events_per_cpu_second(self, cluster: &Running, namespace: &str) -> Result<f64> {
        let (Self { watchers, writers, writes }, Running { api, pids, .. }) = (self, cluster);
        let path = new_namespace(api, namespace).await? + "/configmaps";
        let open = Watcher::each(api, &path, (0..watchers).map(|_| String::new())).await?;

        let before = cpu_seconds(pids)?;
        let create = async |to: &mut Connection, number| create_config_map(to, &path, number).await;
        let hearing = try_join_all(open.into_iter().map(|watcher| watcher.hear_of_additions(writes)));
        tokio::try_join!(api.load(writers, Until::Count(writes), create), hearing)?;
        Ok((watchers * writes) as f64 / (cpu_seconds(pids)? - before))
    }
}

pub(crate) struct Watcher<'a> {
    api: &'a Api,
    /// Up to the revision.
    path: String,
    revision: u64,
    body: Incoming,
}

impl<'a> Watcher<'a> {
    /// One for each query, from the newest revision.
    pub(crate) async fn each(api: &'a Api, path: &str, queries: impl Iterator<Item = String>) -> Result<Vec<Self>> {
        let (revision, mut all) = (api.connect().await?.get(&format!("{path}?limit=1")).await?.revision()?, Vec::new());
        for query in queries {
            all.push(Self::open(api, format!("{path}?watch=true&{query}&resourceVersion="), revision).await?);
        }
        Ok(all)
    }

    async fn open(api: &'a Api, path: String, revision: u64) -> Result<Self> {
        let body = api.connect().await?.open(Method::GET, &format!("{path}{revision}"), String::new()).await?;
        Ok(Self { api, path, revision, body })
    }

    /// Returns when it has heard of so many new objects, in the order of their revisions, and gives the last.
    pub(crate) async fn hear_of_additions(mut self, wanted: usize) -> Result<u64> {
        let mut heard = 0;
        loop {
            let (revision, mut unread) = (&mut self.revision, Vec::new());
            let read = |piece: &[u8]| {
                unread.extend_from_slice(piece);
                let mut start = 0;
                for end in memchr::memchr_iter(b'\n', &unread) {
                    let line = &unread[std::mem::replace(&mut start, end + 1)..end];
                    let last = std::mem::replace(revision, Answer(line).revision().unwrap_or_default());
                    heard += 1;
                    let is_next = line.starts_with(br#"{"type":"ADDED""#) && last < *revision && heard <= wanted;
                    let shown = || String::from_utf8_lossy(line);
                    ensure!(is_next, "event {heard} of {wanted}, after revision {last}, is {}", shown());
                }
                unread.drain(..start);
                Ok(heard == wanted)
            };
            if read_until(self.body, read).await? {
                return Ok(self.revision);
            }
            // Upstream hangs up on a watcher that it cannot keep up with, and a real one comes back.
            self = Self::open(self.api, self.path, self.revision).await?;
        }
    }
}
