//! How the route table follows the log, with no sockets.

use std::collections::BTreeMap;
use std::time::SystemTime;

use kicksled_model::Object;
use kicksled_proxy::{RouteChanges, RouteTable, Target};
use kicksled_store::{Commit, Retention};
use serde_json::json;

use crate::manifests::{Manifest, PORT, at, deletion, ip, key, node, service, slice, tcp, write, writer};

/// The table after `before`, and the step that `changes` then cause.
fn step_after(
    before: impl IntoIterator<Item = Manifest>,
    changes: impl IntoIterator<Item = Commit<Object>>,
) -> (RouteTable, RouteChanges) {
    let (mut log, mut table) = (writer(Retention::default()), RouteTable::new(vec![node()]));
    write(&mut log, before.into_iter().map(Manifest::commit));
    table.step(log.snapshot());
    write(&mut log, changes);
    let step = table.step(log.snapshot());
    (table, step)
}

#[test]
fn a_changed_port_closes_one_listener_and_opens_another() {
    let web = service("web", ip(10));
    let (_, step) = step_after([web.clone(), service("db", ip(11))], [web.with("spec.ports.0.port", 9998).commit()]);
    let (close, open) = (vec![tcp(ip(10), PORT)], vec![tcp(ip(10), 9998)]);
    assert_eq!(step, RouteChanges { close, open, update: Vec::new(), services: [key("web")].into() });
}

#[test]
fn renaming_a_port_or_recreating_a_service_moves_nothing() {
    let (web, backends) = (service("web", ip(10)).health_checked(30_001), slice("web", &[at(ip(21), 80)]));
    let renamed = [web.clone().with("spec.ports.0.name", "new"), backends.clone().with("ports.0.name", "new")];
    let (table, step) = step_after([web.clone(), backends.clone()], renamed.map(Manifest::commit));
    assert_eq!(step, RouteChanges::default());
    let check = table.route(&tcp(node().address, 30_001)).unwrap();
    assert_eq!((&check.service, &check.target), (&key("web"), &Target::HealthCheck { local_endpoints: 1 }));

    assert_eq!(step_after([web.clone(), backends], [deletion(key("web")), web.commit()]).1, RouteChanges::default());
}

#[test]
fn a_relabelled_slice_leaves_one_service_and_joins_another() {
    let before = [service("a", ip(10)), service("b", ip(11)), slice("a", &[at(ip(21), 80)])];
    let (table, step) = step_after(before, [slice("b", &[at(ip(21), 80)]).named("a").commit()]);
    assert_eq!(step.update, [tcp(ip(10), PORT), tcp(ip(11), PORT)]);
    assert_eq!(table.listeners().map(|(_, route)| route.backends().len()).collect::<Vec<_>>(), [0, 1]);
}

#[test]
fn who_has_a_shared_external_ip_does_not_depend_on_who_came_first() {
    let [a, b] =
        [("a", 10), ("b", 11)].map(|(name, host)| service(name, ip(host)).with("spec.externalIPs", json!([ip(12)])));
    for (first, second) in [(a.clone(), b.clone()), (b, a)] {
        let (table, _) = step_after([first], [second.commit()]);
        assert_eq!(table.route(&tcp(ip(12), PORT)).unwrap().service, key("a"));
    }
}

#[test]
fn an_external_ip_cannot_take_a_cluster_ip() {
    let thief = service("a", ip(10)).with("spec.externalIPs", json!([ip(11)]));
    let (table, _) = step_after([thief], [service("z", ip(11)).commit()]);
    assert_eq!(table.route(&tcp(ip(11), PORT)).unwrap().service, key("z"));
}

/// The history is so short that compaction often passes the table.
#[test]
fn after_any_history_the_steps_add_up_to_what_a_fresh_table_wants() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut log, mut table) =
            (writer(Retention { changes: 3, ..Retention::default() }), RouteTable::new(vec![node()]));
        let mut open = BTreeMap::new();
        for _ in 0..40 {
            // Some are refused, for an address that is taken or a key that is absent.
            log.commit((0..random.usize(..6)).map(|_| any_change(&mut random)).collect(), SystemTime::UNIX_EPOCH);
            let step = table.step(log.snapshot());
            let route = |listener| table.route(listener).unwrap().clone();
            assert!(step.close.iter().all(|listener| open.remove(listener).is_some()), "seed {seed}");
            assert!(step.open.iter().all(|listener| open.insert(*listener, route(listener)).is_none()), "seed {seed}");
            assert!(
                step.update.iter().all(|listener| open.insert(*listener, route(listener)).is_some()),
                "seed {seed}"
            );

            let mut fresh = RouteTable::new(vec![node()]);
            fresh.step(log.snapshot());
            assert_eq!(open.iter().collect::<Vec<_>>(), fresh.listeners().collect::<Vec<_>>(), "seed {seed}");
            assert_eq!(table.step(log.snapshot()), RouteChanges::default(), "seed {seed}");
        }
    }
}

fn any_change(random: &mut fastrand::Rng) -> Commit<Object> {
    let [name, other] = [(); 2].map(|()| random.choice(["a", "b", "c"]).unwrap());
    let [first, second] = [(); 2].map(|()| ip(random.u8(10..15)));
    let manifest = match random.u8(..4) {
        0 => service(name, first).with("spec.externalIPs", json!([second])),
        1 => service(name, first).node_port(random.u16(30_000..30_003)).health_checked(random.u16(30_003..30_006)),
        _ => slice(name, &[at(first, 80), at(second, 80)]).named(other),
    };
    if random.u8(..4) == 0 { deletion(manifest.key) } else { manifest.commit() }
}
