//! What a history is made of. Any step may follow any other, and one that makes no sense does nothing, so any part
//! of a history is a history too. That is what lets a failure be shrunk.

use fastrand::Rng;

use crate::clients::{Edit, Favourites, Query, WORKLOADS, pick};

/// Subscribers and readers are given by number, which wraps around.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// A client's request is prepared from the newest snapshot, and its commit joins the writer's queue.
    Write(Edit),
    /// The writer takes a batch from its queue, passing over the first few.
    Commit { skip: u8, take: u8 },
    /// A subscriber takes the newest snapshot. For the proxy, that is all there is to do.
    Observe(u8),
    /// A controller plans some keys from the snapshot that it took, and their commits join the queue.
    Plan { subscriber: u8, keys: u8 },
    /// A subscriber ignores this many of its next steps.
    Pause { subscriber: u8, steps: u8 },
    /// A subscriber forgets everything. Its commits stay in the queue.
    Restart(u8),
    /// Some subscribers act this many times, so that the others fall far behind. `running` has a bit for each.
    Rounds { count: u8, running: u64 },
    /// The proxy says that it cannot listen for one of the Services, or that it can again.
    ProxyProblem { service: u8, is_over: bool },
    /// A reader opens a watch, so many revisions behind the newest, or else with what exists.
    Watch { reader: u8, query: Query, behind: Option<u8> },
    /// A reader takes up to this many events from its watch.
    Read { reader: u8, events: u8 },
    /// A watch is dropped, and opened again from the last revision that it was told.
    Resume(u8),
    /// A reader asks for the first page of a list.
    List { reader: u8, query: Query, limit: u8 },
    /// A reader asks for the next page of its list.
    NextPage(u8),
    /// The clock moves on.
    Wait { millis: u16 },
    /// The power fails while the queue is being written, before or after the disk has it. Everything starts again.
    PowerCut { reaches_disk: bool },
    /// Controllers race for a quota, on a store of their own, as this seed decides.
    QuotaRace(u64),
    /// Clients stop writing until nothing is left to do.
    Settle,
}

type Maker = fn(&mut Rng, Favourites) -> Step;

/// Each kind of step: how often it usually comes up, and how to make one.
const KINDS: [(u32, Maker); 16] = [
    (100, |random, favourites| Step::Write(Edit::random(random, favourites))),
    (80, |random, _| Step::Commit { skip: random.u8(..8).saturating_sub(4), take: random.u8(1..8) }),
    (300, |random, _| Step::Observe(random.u8(..))),
    (300, |random, _| Step::Plan { subscriber: random.u8(..), keys: random.u8(1..5) }),
    (10, |random, _| Step::Pause { subscriber: random.u8(..), steps: random.u8(..40) }),
    (7, |random, _| Step::Restart(random.u8(..))),
    (8, |random, _| Step::Rounds { count: random.u8(1..8), running: random.u64(..) }),
    (2, |random, _| Step::ProxyProblem { service: random.u8(..), is_over: random.bool() }),
    (8, |random, _| {
        let behind = random.bool().then(|| random.u8(..40));
        Step::Watch { reader: random.u8(..3), query: Query::random(random), behind }
    }),
    (40, |random, _| Step::Read { reader: random.u8(..3), events: random.u8(1..6) }),
    (8, |random, _| Step::Resume(random.u8(..3))),
    (5, |random, _| Step::List { reader: random.u8(..3), query: Query::random(random), limit: random.u8(1..4) }),
    (10, |random, _| Step::NextPage(random.u8(..3))),
    (5, |random, _| Step::Wait { millis: random.u16(..) }),
    (1, |random, _| Step::PowerCut { reaches_disk: random.bool() }),
    (2, |_, _| Step::Settle),
];

/// How often each kind of step comes up in one history.
pub(crate) struct Odds {
    weights: [u32; KINDS.len()],
    favourites: Favourites,
}

impl Odds {
    pub(crate) fn random(random: &mut Rng) -> Self {
        let weights = KINDS.map(|(usual, _)| usual * random.u32(1..=4));
        Self { weights, favourites: std::array::from_fn(|_| pick(random, &WORKLOADS)) }
    }
}

impl Step {
    pub(crate) fn random(random: &mut Rng, Odds { weights, favourites }: &Odds) -> Self {
        let (mut left, mut kind) = (random.u32(..weights.iter().sum::<u32>()), 0);
        while left >= weights[kind] {
            left -= weights[kind];
            kind += 1;
        }
        let (_, make) = KINDS[kind];
        make(random, *favourites)
    }
}
