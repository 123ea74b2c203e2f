//! On a full disk, writes fail and say why, all else goes on, and nothing is lost.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;

use rustix::process::Signal;

use crate::api::config_maps::Listed;
use crate::machine::{Machine, Process, Up};

const UP: &str = "up --port 0 --data-dir disk/mine -f hello.yaml";

#[tokio::test]
async fn a_limit_on_the_size_of_files_stops_writes_and_nothing_else() {
    fills_up(&Disk::new(None), "file too large").await;
}

#[tokio::test]
async fn a_start_that_meets_the_limit_is_refused_and_spoils_nothing() {
    starts_with_little_room(&Disk::new(None)).await;
}

#[tokio::test]
#[ignore = "needs a small file system of its own; .ci/outside runs it"]
async fn a_disk_that_is_really_full_does_the_same() {
    let disk = Disk::new(Some(std::env::var_os("KICKSLED_SMALL_DISK").unwrap().into()));
    fills_up(&disk, "no storage space").await;
    starts_with_little_room(&disk).await;
}

async fn fills_up(disk: &Disk, cause: &str) {
    let up = disk.start_with_room(2 << 20).ready().await;
    let (before, text) = (up.api.list().await, "x".repeat(100_000));
    let mut written = Vec::new();
    let error = loop {
        match up.api.create(&format!("c{}", written.len()), &text).await {
            Ok(change) => written.push(change),
            Err(error) => break error,
        }
    };

    let later = up.api.delete("c0").await.unwrap_err();
    for error in [error, later, up.api.try_get("/readyz").await.unwrap_err()] {
        let kube::Error::Api(status) = error else { panic!("{error}") };
        assert_eq!(status.code, 500);
        assert!(status.message.contains("free some space") && status.message.trim().ends_with(cause), "{status:?}");
    }
    assert_eq!(up.api.try_get("/livez").await.unwrap(), "ok");
    let mut expected = before.clone();
    written.iter().for_each(|change| expected.apply(change));
    assert_eq!(up.api.list().await, expected);
    assert_eq!(up.api.history(before.revision, expected.revision).await.unwrap(), written);

    let ended = up.end(Signal::TERM).await;
    assert_eq!((ended.status.code(), ended.log().len()), (Some(0), 1), "{ended:?}");
    assert!(ended.stderr.contains(cause), "{ended:?}");

    let refusal = disk.start_with_room(0).ready_or_refused().await.err().unwrap();
    let advice = "free some space, and start again";
    assert_eq!(refusal, format!("the data directory disk/mine has no room to write in ({cause}); {advice}"));

    let up = disk.start_with_enough_room().await;
    // The write that failed is the one write that may or may not have been kept.
    up.api.delete(&format!("c{}", written.len())).await.ok();
    assert_eq!(up.api.list().await.objects, expected.objects);
    up.api.delete("c0").await.unwrap();
    assert_eq!(up.api.try_get("/readyz").await.unwrap(), "ok");
    up.stop().await;
}

/// Each amount of room stops the start at another step.
async fn starts_with_little_room(disk: &Disk) {
    for room in [0, 4, 8, 12, 16, 20, 32, 300, 600].map(|kilobytes| kilobytes << 10) {
        fs::remove_dir_all(disk.machine.path("disk/mine")).ok();
        let mut kept = Listed::default();
        for _ in ["the first start", "a restart"] {
            match disk.start_with_room(room).ready_or_refused().await {
                Ok(up) => drop(up.stop().await),
                Err(refusal) => assert!(refusal.contains("free some space"), "with {room} bytes: {refusal}"),
            }
            let up = disk.start_with_enough_room().await;
            assert_eq!(up.api.names("pods").await, ["hello-1", "hello-2"]);
            assert!(kept.objects.is_empty() || up.api.list().await.objects == kept.objects);
            up.api.create(&format!("c{}", kept.revision), "kept").await.unwrap();
            kept = up.api.list().await;
            up.stop().await;
        }
    }
}

/// The machine's folder `disk`. Either it is a small file system, or a limit on each file's size stands in for one.
struct Disk {
    machine: Machine,
    is_real: bool,
}

impl Disk {
    fn new(mounted_at: Option<PathBuf>) -> Self {
        let machine = Machine::new();
        machine.write("hello.yaml", include_str!("../../examples/hello.yaml"));
        if let Some(path) = &mounted_at {
            std::os::unix::fs::symlink(path, machine.path("disk")).unwrap();
        }
        Self { machine, is_real: mounted_at.is_some() }
    }

    fn start_with_room(&self, bytes: u64) -> Process {
        if !self.is_real {
            // The limit counts blocks of 512 bytes, and holds for standard error too.
            return self.machine.spawn_after(&format!("ulimit -f {}", (bytes / 512).max(1)), UP);
        }
        let mut ballast = File::create(self.machine.path("disk/ballast")).unwrap();
        let filled = io::copy(&mut io::repeat(1).take(64 << 20), &mut ballast);
        assert_eq!(filled.unwrap_err().kind(), io::ErrorKind::StorageFull);
        ballast.set_len(ballast.metadata().unwrap().len() - bytes).unwrap();
        self.machine.spawn(UP)
    }

    async fn start_with_enough_room(&self) -> Up {
        if self.is_real {
            fs::remove_file(self.machine.path("disk/ballast")).unwrap();
        }
        self.machine.spawn(UP).ready().await
    }
}
