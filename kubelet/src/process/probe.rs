//! When a container's probes and hooks run, and what follows from them. What each does is an [action](super::action).

use std::future::pending;
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::container::{Container, Place};
use super::seconds;

/// A process starts in milliseconds, so until a probe first passes it is tried again after this, and twice as long
/// each time, up to its period.
const FIRST_PAUSE: Duration = Duration::from_millis(20);

impl Container<'_> {
    /// Keeps `started` and `ready` true to the probes, and returns when the container must be restarted.
    pub(super) async fn until_unhealthy(&self, place: &Place) -> String {
        // An init container that is no sidecar has neither, and is done only once it has exited.
        if self.is_init && !self.is_sidecar() {
            return pending().await;
        }
        if let Err(why) = self.hook("postStart", place).await {
            return why;
        }
        if let Err(why) = self.start_up(place).await {
            return format!("Startup probe of {} failed, so it is stopped: {why}", self.name());
        }
        self.edit(|status| (status.started, status.ready) = (true, self.spec["readinessProbe"].is_null()));
        tokio::select! {
            why = self.until_dead(place) => format!("Liveness probe of {} failed, so it is stopped: {why}", self.name()),
            never = self.follow_readiness(place) => never,
        }
    }

    pub(super) async fn hook(&self, name: &str, place: &Place) -> Result<(), String> {
        match &self.spec["lifecycle"][name] {
            Value::Null => Ok(()),
            action => {
                self.act(action, place).await.map_err(|why| format!("The {name} hook of {} failed: {why}", self.name()))
            }
        }
    }

    async fn start_up(&self, place: &Place) -> Result<(), String> {
        let Some(probe) = self.probe("startupProbe").await else { return Ok(()) };
        let allowed = time(probe, "periodSeconds").saturating_mul(count(probe, "failureThreshold").saturating_sub(1));
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            match self.check(probe, place).await {
                Err(_) if began.elapsed() < allowed => sleep(pause).await,
                outcome => return outcome,
            }
            pause = time(probe, "periodSeconds").min(pause * 2);
        }
    }

    async fn until_dead(&self, place: &Place) -> String {
        let Some(probe) = self.probe("livenessProbe").await else { return pending().await };
        let mut failures = 0;
        loop {
            match self.check(probe, place).await {
                Ok(()) => failures = 0,
                Err(why) if failures + 1 >= count(probe, "failureThreshold") => return why,
                Err(_) => failures += 1,
            }
            sleep(time(probe, "periodSeconds")).await;
        }
    }

    async fn follow_readiness(&self, place: &Place) -> String {
        let Some(probe) = self.probe("readinessProbe").await else { return pending().await };
        let (period, mut pause) = (time(probe, "periodSeconds"), FIRST_PAUSE);
        // How many results in a row have gone against what is reported.
        let (mut is_ready, mut against, mut has_warned) = (false, 0, false);
        loop {
            let outcome = self.check(probe, place).await;
            against = if outcome.is_ok() == is_ready { 0 } else { against + 1 };
            if against >= count(probe, if is_ready { "failureThreshold" } else { "successThreshold" }) {
                (is_ready, against) = (!is_ready, 0);
                self.edit(|status| status.ready = is_ready);
            }
            pause = if outcome.is_ok() { period } else { period.min(pause * 2) };
            // The first quick tries are expected to fail.
            match outcome {
                Err(why) if pause == period && !std::mem::replace(&mut has_warned, true) => {
                    self.pod.warn("Unhealthy", format!("Readiness probe of {} failed: {why}", self.name()));
                }
                Err(_) => {}
                Ok(()) => has_warned = false,
            }
            sleep(pause).await;
        }
    }

    /// A probe that the container has, once its initial delay is over.
    async fn probe(&self, name: &str) -> Option<&Value> {
        let probe = self.spec.get(name)?;
        sleep(time(probe, "initialDelaySeconds")).await;
        Some(probe)
    }

    async fn check(&self, probe: &Value, place: &Place) -> Result<(), String> {
        let patience = time(probe, "timeoutSeconds");
        timeout(patience, self.act(probe, place)).await.unwrap_or_else(|_| Err(format!("no answer in {patience:?}")))
    }
}

fn time(probe: &Value, field: &str) -> Duration {
    seconds(probe[field].as_i64().unwrap_or(0))
}

fn count(probe: &Value, field: &str) -> u32 {
    probe[field].as_u64().and_then(|count| count.try_into().ok()).unwrap_or(1)
}
