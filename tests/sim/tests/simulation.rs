//! Half a minute of fixed seeds. `cargo run --release -p kicksled-sim` runs as many as asked.

use kicksled_apiserver::DEFINITION_CONTROLLER;
use kicksled_sim::faulty::{FAULTS, Fault};
use kicksled_sim::{Edit, Failure, Guarantee, Step, Summary, System, WRITES, replay, simulate};

/// Seeds that show a fault early in their histories. They only save time: if one no longer does, the search goes on.
const QUICK_SEEDS: [(&str, u64); 11] = [
    ("port-rename", 6),
    ("recreate", 5),
    ("replay", 7),
    ("address-move", 4),
    ("owners-from-history", 9),
    ("head-from-records", 9),
    ("pages-from-the-newest", 67),
    ("skipped-deletes", 7),
    ("unguarded", 5),
    ("stale-quota", 4),
    ("released-range", 2),
];

fn fault(name: &str) -> &'static Fault {
    FAULTS.iter().find(|fault| fault.name == name).expect("there is such a fault")
}

/// The first failure that the fault's own checker finds.
fn catch(fault: &Fault) -> Failure {
    let first = QUICK_SEEDS.iter().find(|(name, _)| *name == fault.name).map_or(0, |(_, seed)| *seed);
    let mut failures = (first..first + 100).filter_map(|seed| simulate(fault.system, seed, false).err());
    let failure = failures.find(|failure| failure.violation.guarantee == fault.caught_by);
    failure.unwrap_or_else(|| panic!("{} was not caught", fault.name))
}

#[test]
fn the_real_system_keeps_every_guarantee_through_hostile_histories() {
    let mut total = Summary::default();
    for seed in 0..9 {
        let summary =
            simulate(System::REAL, seed, false).unwrap_or_else(|failure| panic!("{}", failure.shrink(System::REAL)));
        assert!(summary.client_writes >= WRITES);
        total.add(&summary);
    }
    // Otherwise the histories would be too gentle to show anything.
    assert!(total.lost_races > 100 && total.power_cuts > 10 && total.expired_reads > 10, "{total:?}");
    let seldom_needed = "csrsigning clusterrole-aggregation service-warnings proxy-events resourcequota taint-eviction \
        nodelifecycle podgc serviceaccount-token service-cidr ipaddress ephemeral-volume";
    for writer in seldom_needed.split(' ').chain([DEFINITION_CONTROLLER]) {
        assert!(total.writers.contains(writer), "{writer} has had nothing to do");
    }
}

#[test]
fn a_workload_that_a_quota_refuses_stays_quiet_when_the_usage_rises() {
    let write = |kind, variety| Step::Write(Edit::Compete { kind, variety });
    let (set, quota, pod) = (write("replicasets.apps", 6302), write("resourcequotas", 8733), write("pods", 40915));

    let failure = replay(System::REAL, 1012, vec![set, quota, Step::Settle, pod, Step::Settle]);

    assert!(failure.inspect(|failure| println!("{failure}")).is_none());
}

#[test]
fn one_seed_gives_one_log_to_the_byte() {
    let log = |seed| simulate(System::REAL, seed, true).unwrap().log;
    let first = log(0);

    assert!(first.lines().count() > WRITES);
    assert!(first == log(0));
    assert!(first != log(6));
}

#[test]
fn each_known_bug_is_caught_by_its_checker() {
    for fault in &FAULTS {
        let failure = catch(fault);

        assert!(replay(System::REAL, failure.seed, failure.history).is_none(), "{} is not to blame", fault.name);
    }
}

#[test]
fn a_race_for_a_quota_breaks_only_the_faulty_transactions() {
    let race = |system, seed| replay(system, seed, vec![Step::QuotaRace(seed)]).map(|failure| failure.violation);
    assert!((0..12).find_map(|seed| race(System::REAL, seed)).inspect(|found| println!("{found}")).is_none());
    for name in ["split-transactions", "torn-transaction", "unbounded-sums"] {
        let fault = fault(name);
        let caught =
            (0..12).filter_map(|seed| race(fault.system, seed)).filter(|it| it.guarantee == fault.caught_by).count();
        assert!(caught >= 3, "{} was caught in only {caught} races", fault.name);
    }
}

/// One plan never gives the same room away twice, so this takes a Pod that names its node, and lands between a plan and
/// its commit. Chance seldom arranges that.
#[test]
fn a_scheduler_whose_sums_are_not_guarded_overcommits_a_node() {
    let system = fault("unbounded-sums").system;
    let pod = |variety| Step::Write(Edit::Compete { kind: "pods", variety });
    let plan = |subscriber| [Step::Observe(subscriber), Step::Plan { subscriber, keys: 1 }];
    let mut history = vec![Step::Settle, Step::Write(Edit::NodeStatus { nth: 0, gpus: 3, ready: true }), Step::Settle];
    // The first waits for the scheduler, and some of the others name the node.
    history.extend([pod(0), Step::Commit { skip: 0, take: 1 }]);
    history.extend((1..10).map(pod).chain((0..64).flat_map(plan)));
    history.push(Step::Settle);

    let failure = replay(system, 0, history.clone()).expect("the node is overcommitted");

    assert!(failure.violation.evidence.contains("overcommits"), "{failure}");
    assert!(replay(System::REAL, 0, history).inspect(|failure| println!("{failure}")).is_none());
}

#[test]
fn a_collector_that_reads_the_history_leaves_the_dependent_of_a_custom_object() {
    let failure = catch(fault("owners-from-history"));

    assert!(failure.violation.evidence.contains(r#"has outlived its owner "w"#), "{}", failure.violation);
}

#[test]
fn each_checker_has_a_bug_to_catch_and_the_docs_say_which() {
    use Guarantee::*;
    for guarantee in [Ordered, Durable, Complete, Consistent, Unique, Convergent, Quiet, Atomic, Bounded] {
        assert!(FAULTS.iter().any(|fault| fault.caught_by == guarantee), "{guarantee}");
    }
    let docs = include_str!("../../../docs/guarantees.md");
    for fault in FAULTS {
        let row = docs.lines().find(|line| line.starts_with(&format!("| `{}` |", fault.name)));
        assert!(row.is_some_and(|row| row.ends_with(&format!("| {} |", fault.caught_by))), "{}", fault.name);
    }
}

#[test]
fn a_failure_shrinks_to_a_few_steps_and_prints_them_with_its_seed() {
    let (system, failure) = (fault("port-change").system, catch(fault("port-change")));
    let (seed, whole) = (failure.seed, failure.history.len());

    let shrunk = failure.shrink(system);

    assert!(shrunk.history.len() <= 8 && whole > 30, "from {whole} steps to {shrunk}");
    assert!(shrunk.to_string().starts_with(&format!("seed {seed} breaks convergent: the listeners")), "{shrunk}");
    assert!(shrunk.to_string().ends_with("Settle\n"), "{shrunk}");
}
