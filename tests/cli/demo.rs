//! `kicksled demo`, on a machine that has nothing else.

use std::collections::BTreeSet;

use crate::machine::{Machine, Process};

fn pods_that_answered(told: &str) -> BTreeSet<&str> {
    told.lines().filter_map(|line| Some(line.split_once(" (simulated Pod, image nginx")?.0)).collect()
}

#[tokio::test]
async fn the_demo_needs_no_file_or_program_and_leaves_nothing_behind() {
    let machine = Machine::new();
    let ended = Process::spawn(machine.command("demo --exit").env_remove("PATH")).wait().await;

    assert_eq!((ended.status.code(), &*ended.stderr), (Some(0), ""));
    assert_eq!(pods_that_answered(&ended.stdout).len(), 2, "{}", ended.stdout);
    for seen in
        ["spec.replicas 2 → 3", "3 of 3 ready", "proxy: route", "set selector service/ingress app=nginx-ingress"]
    {
        assert!(ended.stdout.contains(seen), "no {seen:?} in {}", ended.stdout);
    }
    assert_eq!(machine.list(""), ["home", "tmp"]);
    assert_eq!([machine.list("home"), machine.list("tmp")], [[""; 0]; 2]);
}

#[tokio::test]
async fn after_the_tour_the_cluster_serves_the_commands_that_it_suggests() {
    let machine = Machine::new();
    let up = machine.spawn("demo").ready().await;

    assert_eq!(up.api.object("endpoints/web").await["subsets"][0]["addresses"].as_array().unwrap().len(), 3);
    assert!(up.banner.iter().any(|line| line.starts_with("kicksled why svc/prices")), "{:?}", up.banner);
    let why = machine.run(&format!("why svc/prices --kubeconfig {}", up.kubeconfig.display())).await;
    assert!(why.stdout.contains("The first broken link: ports."), "{why:?}");
    up.stop().await;
}
