//! The subscribers to the log: each controller, and after the last of them the proxy.
//!
//! To observe and to plan are separate steps, so a controller may plan from a snapshot that is long out of date.

use std::sync::Arc;

use kicksled_apiserver::registry::Registry;
use kicksled_controllers::{Controller, Node, Nodes, Problem, ProxyProblems, Runner, Settings};
use kicksled_lessons::faulty::Proxy;
use kicksled_model::Object;
use kicksled_store::{Prefix, Snapshot};

use super::{LOAD_BALANCERS, Message, NODES, PODS, SERVICES, Sender, World};
use crate::System;
use crate::checkers::{Checked, consistent, convergent};

/// A controller, with what its driver would hold.
pub(super) struct SimulatedController {
    pub controller: Arc<dyn Controller>,
    pub runner: Runner,
    /// What it has observed, and not yet planned from.
    view: Option<Snapshot<Object>>,
    /// Whether its commits are in the queue. It observes nothing until they are answered.
    pub is_waiting: bool,
}

impl World {
    /// A step names a subscriber by any number.
    pub(super) fn index_of(&self, subscriber: u8) -> usize {
        usize::from(subscriber) % self.pauses.len()
    }

    pub(super) fn pause(&mut self, subscriber: u8, steps: u8) {
        let index = self.index_of(subscriber);
        self.pauses[index] = steps;
    }

    /// Whether the subscriber is paused. If so, this step counts towards the end of its pause.
    pub(super) fn skips_step(&mut self, subscriber: u8) -> bool {
        let steps = self.pauses[self.index_of(subscriber)];
        self.pause(subscriber, steps.saturating_sub(1));
        steps > 0
    }

    pub(super) fn observe(&mut self, index: usize) -> Checked {
        let snapshot = self.writer.snapshot();
        match self.controllers.get_mut(index) {
            None => {
                self.proxy.follow(snapshot);
                convergent::health_checks_answer(&self.log, &self.proxy.sockets())?;
            }
            Some(simulated) if simulated.is_waiting => {}
            Some(simulated) => {
                simulated.runner.observe(snapshot, self.now);
                simulated.view = Some(snapshot.clone());
            }
        }
        Ok(())
    }

    pub(super) fn plan(&mut self, index: usize, keys: usize) -> Checked {
        let Some(simulated) = self.controllers.get_mut(index) else { return Ok(()) };
        let Some(view) = simulated.view.take().filter(|_| simulated.runner.has_dirty_keys()) else { return Ok(()) };
        consistent::snapshot(&self.log, &view)?;
        let (mut attempts, mut commits) = (Vec::new(), Vec::new());
        while attempts.len() < keys
            && let Some((attempt, more)) = simulated.runner.plan(&self.registry, &view, self.now, &mut self.random)
        {
            attempts.push(attempt);
            commits.extend(more);
        }
        simulated.is_waiting = !commits.is_empty();
        if simulated.is_waiting {
            self.queue.push_back(Message { commits, sender: Sender::Controller(index, attempts, view.revision()) });
        } else {
            simulated.runner.finish(attempts, &[], self.now);
        }
        Ok(())
    }

    /// As the real proxy's driver does when a port is taken, and when it has come free.
    pub(super) fn post_problem(&mut self, nth: u8, is_over: bool) {
        let services = Vec::from_iter(self.writer.snapshot().under(&Prefix::collection("services")));
        let Some(service) = usize::from(nth).checked_rem(services.len()).map(|it| &services[it].key) else { return };
        let problem = Problem { reason: "PortInUse", message: "Its port is taken".to_owned(), address: None };
        self.problems.post(service, Vec::from_iter((!is_over).then_some(problem)));
        for simulated in self.controllers.iter_mut().filter(|it| it.controller.name() == ProxyProblems::NAME) {
            simulated.runner.mark(service.clone(), None);
        }
    }

    pub(super) fn restart(&mut self, index: usize) {
        let Some(fresh) = controllers(&self.system, &self.registry, &self.problems).into_iter().nth(index) else {
            self.proxy = proxy(&self.system);
            return;
        };
        self.controllers[index] = fresh;
        for message in &mut self.queue {
            if matches!(message.sender, Sender::Controller(sender, ..) if sender == index) {
                message.sender = Sender::Nobody;
            }
        }
    }
}

pub(super) fn controllers(system: &System, registry: &Registry, problems: &ProxyProblems) -> Vec<SimulatedController> {
    let nodes = NODES.map(|(name, address)| Node { name: name.to_owned(), address });
    let controllers = kicksled_controllers::all(&Settings {
        nodes: Nodes::new(nodes.into(), PODS),
        load_balancers: LOAD_BALANCERS,
        registry: registry.clone(),
        services: SERVICES,
        proxy_problems: problems.clone(),
        ..Settings::default()
    });
    let simulated = |controller: Arc<dyn Controller>| SimulatedController {
        runner: Runner::new(controller.clone()),
        controller,
        view: None,
        is_waiting: false,
    };
    controllers.into_iter().map(system.controller).map(simulated).collect()
}

pub(super) fn proxy(system: &System) -> Box<dyn Proxy> {
    (system.proxy)(NODES.map(|(name, address)| kicksled_proxy::NodeAddress { name: name.to_owned(), address }).into())
}
