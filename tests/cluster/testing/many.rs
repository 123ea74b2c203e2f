//! Many clusters in one process. This counts the whole process's threads and descriptors, so it must run alone.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use kicksled::Cluster;

use crate::harness::{Answer, TestCluster, ask};

fn held() -> [usize; 2] {
    ["/proc/self/task", "/proc/self/fd"].map(|folder| std::fs::read_dir(folder).unwrap().count())
}

/// A cluster whose Service has answered, on the same port as every other's.
async fn one_in_use() -> Cluster {
    let cluster = Cluster::builder().manifests("examples/hello.yaml").start().await.unwrap();
    let answer = ask(cluster.service_address("default", "hello", 8080).unwrap()).await;
    assert!(matches!(answer, Answer::From("hello-1" | "hello-2")), "{answer:?}");
    cluster
}

#[tokio::test]
#[ignore = "must be the only test in its process; .ci/outside and .ci/full run it"]
async fn a_hundred_run_at_once_and_more_in_turn_and_leave_nothing_behind() {
    drop(one_in_use().await);
    let before = held();

    let together = join_all((0..100).map(|_| one_in_use())).await;
    let addresses =
        BTreeSet::from_iter(together.iter().map(|it| it.service_address("default", "hello", 8080).unwrap()));
    assert_eq!(addresses.len(), 100);
    assert!(addresses.iter().all(|address| address.port() == 8080), "{addresses:?}");
    for cluster in together {
        assert_eq!(TestCluster::around(cluster).await.pods().names("").await.len(), 2);
    }

    let in_turn = std::env::var("KICKSLED_CLUSTERS").map_or(20, |count| count.parse().unwrap());
    for _ in 0..in_turn {
        drop(one_in_use().await);
    }
    assert_eq!(held(), before, "threads and descriptors");
}
