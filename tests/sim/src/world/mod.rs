//! The simulated cluster. [`World::take`] does the work of its async drivers, one step at a time.
//!
//! Whoever writes puts commits in a queue, and a later step hands some of the queue to the writer. That gap is where
//! races are lost. The readers of the log are the [subscribers].

mod disk;
mod quota;
mod subscribers;

use std::collections::VecDeque;
use std::net::Ipv4Addr;
use std::panic::{self, AssertUnwindSafe};
use std::time::UNIX_EPOCH;

use fastrand::Rng;
use ipnet::Ipv4Net;
use jiff::{SignedDuration, Timestamp};
use kicksled_apiserver::Stop;
use kicksled_apiserver::registry::{Action, NAMESPACES, Registry, Request, Write, decode_stored};
use kicksled_controllers::{Attempt, ProxyProblems};
use kicksled_lessons::faulty::Proxy;
use kicksled_model::Object;
use kicksled_store::{Activity, Key, Origin, Retention, Revision, Transaction, Writer};
use serde_json::json;

use self::disk::MemoryDisk;
use self::subscribers::{SimulatedController, controllers, proxy};
use crate::checkers::reference_log::ReferenceLog;
use crate::checkers::{Checked, Guarantee, Violation, consistent, convergent, durable, limits, ordered, quiet, unique};
use crate::clients::{Context, LIMITED_NAMESPACE, OTHER_NAMESPACE, Reader};
use crate::{Step, Summary, System};

/// The cluster's own nodes, by name and address.
pub(crate) const NODES: [(&str, Ipv4Addr); 3] = [
    ("kicksled", Ipv4Addr::new(127, 64, 80, 1)),
    ("kicksled-2", Ipv4Addr::new(127, 64, 80, 2)),
    ("kicksled-3", Ipv4Addr::new(127, 64, 80, 3)),
];

/// The ranges are tiny, so that two writers often choose the same address.
const SERVICES: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(127, 64, 0, 0), 29);
const LOAD_BALANCERS: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(127, 64, 64, 0), 29);
const PODS: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(127, 240, 0, 0), 26);

/// No chain of consequences is nearly this long.
const MAX_ROUNDS_TO_SETTLE: usize = 200;

pub(crate) struct World {
    system: System,
    now: Timestamp,
    random: Rng,
    registry: Registry,
    retention: Retention,
    disk: MemoryDisk,
    writer: Writer<Object>,
    queue: VecDeque<Message>,
    controllers: Vec<SimulatedController>,
    proxy: Box<dyn Proxy>,
    problems: ProxyProblems,
    /// For each controller, and last for the proxy: how many more steps it ignores.
    pauses: Vec<u8>,
    readers: [Reader; 3],
    log: ReferenceLog,
    unique: unique::Checker,
    pub summary: Summary,
}

/// Commits that wait for the writer, and who waits for them.
struct Message {
    commits: Vec<Transaction<Object>>,
    sender: Sender,
}

enum Sender {
    Client(Box<Request>),
    /// Its index, its attempts, and the revision that they were planned at.
    Controller(usize, Vec<Attempt>, Revision),
    /// It has been restarted since.
    Nobody,
}

impl World {
    pub(crate) fn new(system: System, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let retention = Retention { changes: random.u64(4..80), bytes: random.usize(4_000..60_000) };
        let (disk, registry) = (MemoryDisk::default(), Registry::new(SERVICES));
        let problems = ProxyProblems::default();
        let controllers = controllers(&system, &registry, &problems);
        let mut world = Self {
            writer: load(&system, &disk, retention).expect("an empty disk loads"),
            pauses: vec![0; controllers.len() + 1],
            proxy: proxy(&system),
            now: Timestamp::constant(1_800_000_000, 0),
            queue: VecDeque::new(),
            readers: Default::default(),
            log: ReferenceLog::default(),
            unique: unique::Checker::default(),
            summary: Summary::default(),
            system,
            random,
            registry,
            retention,
            disk,
            controllers,
            problems,
        };
        for name in ["default", "kube-system", OTHER_NAMESPACE, LIMITED_NAMESPACE] {
            let namespace = json!({"metadata": {"name": name}});
            world.request(Write::new(Key::new(NAMESPACES, "", name), Action::Create(namespace)));
        }
        world
    }

    /// A panic counts as a violation too, so that it gets a seed and a shrunk history.
    pub(crate) fn take(&mut self, step: Step) -> Checked {
        panic::catch_unwind(AssertUnwindSafe(|| self.take_unguarded(step)))
            .unwrap_or_else(|_| Err(Guarantee::Convergent.broken("the last step panicked".to_owned())))
    }

    fn take_unguarded(&mut self, step: Step) -> Checked {
        if self.log.head() == Revision(0) {
            self.commit(0, usize::MAX)?;
        }
        self.now += SignedDuration::from_micros(100);
        match step {
            Step::Write(edit) => edit
                .write(self.registry.catalog(), self.writer.snapshot())
                .into_iter()
                .for_each(|write| self.request(write)),
            Step::Commit { skip, take } => self.commit(skip.into(), take.into())?,
            Step::Observe(subscriber) | Step::Plan { subscriber, .. } if self.skips_step(subscriber) => {}
            Step::Observe(subscriber) => self.observe(self.index_of(subscriber))?,
            Step::Plan { subscriber, keys } => self.plan(self.index_of(subscriber), keys.into())?,
            Step::Pause { subscriber, steps } => self.pause(subscriber, steps),
            Step::Restart(subscriber) => self.restart(self.index_of(subscriber)),
            Step::Rounds { count, running } => (0..count).try_for_each(|_| self.round(running).map(drop))?,
            Step::ProxyProblem { service, is_over } => self.post_problem(service, is_over),
            Step::Watch { reader, query, behind } => {
                let from =
                    behind.map(|behind| Revision(self.writer.snapshot().revision().0.saturating_sub(behind.into())));
                self.with_reader(reader, |it, cx| it.watch(cx, query, from))?;
            }
            Step::Read { reader, events } => self.with_reader(reader, |it, cx| it.read(cx, events.into()))?,
            Step::Resume(reader) => self.with_reader(reader, Reader::resume)?,
            Step::List { reader, query, limit } => {
                self.with_reader(reader, |it, cx| it.list(cx, query, limit.into()))?
            }
            Step::NextPage(reader) => self.with_reader(reader, Reader::next_page)?,
            Step::Wait { millis } => self.now += SignedDuration::from_millis(millis.into()),
            Step::PowerCut { reaches_disk } => self.cut_power(reaches_disk)?,
            Step::QuotaRace(seed) => quota::race(&self.system, &self.registry, self.now, &mut Rng::with_seed(seed))?,
            Step::Settle => self.settle()?,
        }
        // A runner contains its controller's panics.
        match self.controllers.iter().find_map(|it| Some((it.controller.name(), it.runner.first_panic()?))) {
            Some((name, why)) => Err(Guarantee::Convergent.broken(format!("{name} has a bug: {why}"))),
            None => Ok(()),
        }
    }

    pub(crate) fn finish(self, keep_log: bool) -> Summary {
        let log = if keep_log { self.log.text() } else { String::new() };
        Summary { revisions: self.log.head().0, log, ..self.summary }
    }

    fn request(&mut self, write: Write) {
        // A custom kind may not be defined.
        if let Some(kind) = self.registry.catalog().at(self.writer.snapshot()).by_collection(write.key.collection()) {
            self.submit(Box::new(Request::new(kind, write, Origin::new("client"))));
        }
    }

    /// Clients ask for much that is invalid, and are refused.
    fn submit(&mut self, request: Box<Request>) {
        let prepared = self.registry.prepare(self.writer.snapshot(), &request, self.now, &mut self.random);
        let has_failed = matches!(&prepared, Err(Stop::Denied(error)) if error.code() >= 500);
        assert!(!has_failed, "the registry failed: {prepared:?}");
        if let Some(transaction) = prepared.ok().and_then(|prepared| prepared.transaction) {
            self.queue.push_back(Message { commits: vec![transaction], sender: Sender::Client(request) });
        }
    }

    /// Has the writer commit a part of its queue, checks what that did, and answers the senders.
    fn commit(&mut self, skip: usize, take: usize) -> Checked {
        let skip = skip.min(self.queue.len().saturating_sub(1));
        let mut messages = Vec::from_iter(self.queue.drain(skip..self.queue.len().min(skip.saturating_add(take))));
        let counts: Vec<usize> =
            messages.iter().map(|message| message.commits.iter().map(|it| it.writes.len()).sum()).collect();
        let commits =
            messages.iter_mut().flat_map(|message| message.commits.drain(..)).flat_map(self.system.transaction);
        let outcomes = self.writer.commit(commits.collect(), UNIX_EPOCH + self.now.as_duration().unsigned_abs());

        for record in self.disk.take_fresh() {
            ordered::record(&self.log, &record)?;
            self.summary.writers.insert(record.origin.writer.to_string());
            self.log.push(record);
            limits::check(&self.log)?;
        }
        durable::shown(&self.log, self.writer.snapshot(), &outcomes)?;
        if self.writer.failure().is_some() {
            return Ok(());
        }
        if outcomes.iter().flatten().any(|change| change.key.collection() == "services") {
            self.unique.check(&self.log, self.writer.snapshot())?;
        }

        self.summary.lost_races += outcomes.iter().filter(|outcome| outcome.is_err()).count();
        let mut rest = &outcomes[..];
        for (message, count) in messages.into_iter().zip(counts) {
            let own = rest.split_off(..count).unwrap_or_default();
            match message.sender {
                Sender::Client(request) if own.iter().all(Result::is_ok) => {
                    let is_counted = matches!(request.write.key.collection(), "services" | "pods" | "endpoints");
                    self.summary.client_writes += usize::from(is_counted);
                }
                Sender::Client(request) => self.submit(request),
                Sender::Controller(index, attempts, planned_at) => {
                    own.iter().flatten().try_for_each(|change| consistent::landed(&self.log, planned_at, change))?;
                    self.controllers[index].runner.finish(attempts, own, self.now);
                    self.controllers[index].is_waiting = false;
                }
                Sender::Nobody => {}
            }
        }
        Ok(())
    }

    fn with_reader(&mut self, reader: u8, act: impl FnOnce(&mut Reader, &mut Context<'_>) -> Checked) -> Checked {
        let Self { system, registry, writer, log, summary, readers, .. } = self;
        let mut context = Context { system, catalog: registry.catalog(), snapshot: writer.snapshot(), log, summary };
        act(&mut readers[usize::from(reader) % readers.len()], &mut context)
    }

    fn cut_power(&mut self, reaches_disk: bool) -> Checked {
        self.summary.power_cuts += 1;
        self.disk.cut_power_during_next_write(reaches_disk);
        self.commit(0, usize::MAX)?;

        let shown = self.writer.snapshot().revision();
        self.writer = load(&self.system, &self.disk, self.retention)?;
        ordered::restart(shown, self.writer.snapshot())?;
        durable::recovered(&self.log, self.writer.snapshot())?;
        self.unique.check(&self.log, self.writer.snapshot())?;
        self.queue.clear();
        (self.controllers, self.proxy) =
            (controllers(&self.system, &self.registry, &self.problems), proxy(&self.system));
        (0..3).try_for_each(|reader| self.with_reader(reader, Reader::resume))
    }

    /// Lets everybody work until nothing is left to do, and checks the outcome.
    fn settle(&mut self) -> Checked {
        let mut rounds = 0..MAX_ROUNDS_TO_SETTLE;
        while self.round(u64::MAX)? {
            if rounds.next().is_none() {
                let activities = self.controllers.iter().map(|it| (it.controller.name(), it.runner.activity()));
                return quiet::never(&self.log, activities);
            }
        }
        (0..3).try_for_each(|reader| self.with_reader(reader, |it, cx| it.read(cx, usize::MAX)))?;
        convergent::check(&self.log, &self.proxy.sockets())?;
        convergent::problems_are_reported(&self.log, &self.problems)?;
        self.controllers.iter().try_for_each(|it| quiet::check(&*it.controller, self.writer.snapshot(), self.now))
    }

    /// Lets each subscriber act once, if its bit is set. Says whether any had anything to do.
    fn round(&mut self, running: u64) -> Result<bool, Violation> {
        let mut is_busy = !self.queue.is_empty();
        self.commit(0, usize::MAX)?;
        for index in (0..self.pauses.len()).filter(|index| running >> (index % 64) & 1 == 1) {
            self.observe(index)?;
            match self.controllers.get(index).map(|simulated| simulated.runner.activity()) {
                None | Some(Activity::Idle) => continue,
                Some(Activity::Failing(_)) => self.now += SignedDuration::from_secs(1),
                Some(_) => {}
            }
            is_busy = true;
            self.plan(index, usize::MAX)?;
        }
        Ok(is_busy)
    }
}

fn load(system: &System, disk: &MemoryDisk, retention: Retention) -> Result<Writer<Object>, Violation> {
    Writer::load((system.disk)(Box::new(disk.clone())), (system.recover)(disk.power_on()), decode_stored, retention)
        .map_err(|error| Guarantee::Durable.broken(format!("the disk {error}")))
}
