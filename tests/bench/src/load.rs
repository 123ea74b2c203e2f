//! The load generator. Each connection makes its next call as soon as its last has been answered and checked.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;

use crate::client::{Api, Connection};

/// For setting up, and for the rows that name no other number.
pub(crate) const CONNECTIONS: usize = 32;

/// When a load ends.
#[derive(Clone, Copy)]
pub(crate) enum Until {
    Count(usize),
    Elapsed(Duration),
}

/// What a load came to.
pub(crate) struct Done {
    pub seconds: f64,
    /// Of each call.
    pub milliseconds: Vec<f64>,
}

impl Done {
    pub(crate) fn per_second(&self) -> f64 {
        self.milliseconds.len() as f64 / self.seconds
    }
}

/// Gives each call the next number, from 0.
pub(crate) async fn drive<C>(
    connections: &mut [C],
    until: Until,
    call: impl AsyncFn(&mut C, usize) -> Result<()>,
) -> Result<Done> {
    let (began, next) = (Instant::now(), Cell::new(0));
    let is_over = || match until {
        Until::Count(count) => next.get() >= count,
        Until::Elapsed(time) => began.elapsed() >= time,
    };
    let keep_calling = async |connection: &mut C| {
        let mut times = Vec::new();
        while !is_over() {
            let (called, number) = (Instant::now(), next.replace(next.get() + 1));
            call(connection, number).await?;
            times.push(milliseconds_since(called));
        }
        anyhow::Ok(times)
    };
    let milliseconds = try_join_all(connections.iter_mut().map(keep_calling)).await?.concat();
    Ok(Done { seconds: began.elapsed().as_secs_f64(), milliseconds })
}

pub(crate) fn milliseconds_since(moment: Instant) -> f64 {
    moment.elapsed().as_secs_f64() * 1000.0
}

/// One round's two figures. The sides take turns to go first.
pub(crate) async fn paired<T>(
    round: u32,
    ours: impl Future<Output = Result<T>>,
    theirs: impl Future<Output = Result<T>>,
) -> Result<(T, T)> {
    if round.is_multiple_of(2) {
        Ok((ours.await?, theirs.await?))
    } else {
        let theirs = theirs.await?;
        Ok((ours.await?, theirs))
    }
}

impl Api {
    /// The clock starts once the connections are open.
    pub(crate) async fn load(
        &self,
        connections: usize,
        until: Until,
        call: impl AsyncFn(&mut Connection, usize) -> Result<()>,
    ) -> Result<Done> {
        drive(&mut try_join_all((0..connections).map(|_| self.connect())).await?, until, call).await
    }

    /// Makes so many calls as fast as it can.
    pub(crate) async fn each(
        &self,
        count: usize,
        call: impl AsyncFn(&mut Connection, usize) -> Result<()>,
    ) -> Result<Done> {
        self.load(CONNECTIONS, Until::Count(count), call).await
    }
}
