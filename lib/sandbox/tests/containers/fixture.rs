//! A node process with one image and one sandbox, in a temporary folder.

use std::fs::{self, File};
use std::io::Read;
use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use kicksled_sandbox::*;

const NODE: Ipv4Addr = Ipv4Addr::new(127, 64, 80, 1);

pub(crate) struct Fixture {
    pub node: NodeProcess,
    pub folder: PathBuf,
    pub ids: Ids,
}

impl Fixture {
    pub(crate) async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap().keep();
        let [layers, pods, volumes, nodes, real] =
            ["layers", "pods", "volumes", "nodes", "real"].map(|it| folder.join(it));
        fs::create_dir(&real).unwrap();
        let pod_range = "10.244.0.0/16".parse().unwrap();
        let config = Config {
            binary: "/proc/self/exe".into(),
            folders: Folders { layers, pods, volumes, nodes, host_paths: vec![real] },
            network: net::Config { pods: pod_range, nodes: vec![NODE], ..net::Config::default() },
        };
        let fixture = Self { node: NodeProcess::start(config).await.unwrap(), folder, ids: Ids::detect() };
        fixture.write("layers/base/bin/busybox", &fs::read("/bin/busybox").unwrap(), 0o755);
        fixture.write("layers/base/etc/passwd", b"root:x:0:0::/root:/bin/sh\nweb:x:999:998::/web:/bin/sh\n", 0o644);
        fixture.write("layers/base/etc/group", b"root:x:0:\nweb:x:998:\n", 0o644);
        let applets = Command::new("/bin/busybox").arg("--list").output().unwrap().stdout;
        for applet in String::from_utf8(applets).unwrap().lines().filter(|name| *name != "busybox") {
            symlink("busybox", fixture.folder.join("layers/base/bin").join(applet)).unwrap();
        }
        fixture.node.create_sandbox(sandbox("pod", 2)).await.unwrap();
        fixture
    }

    pub(crate) fn write(&self, path: &str, content: &[u8], mode: u32) {
        let file = self.folder.join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, content).unwrap();
        for step in Path::new(path).ancestors().filter(|step| *step != Path::new("")) {
            self.ids.give(&self.folder.join(step)).unwrap();
        }
        fs::set_permissions(file, fs::Permissions::from_mode(mode)).unwrap();
    }

    /// All that a container prints, on one line.
    pub(crate) async fn output(&self, spec: ContainerSpec) -> String {
        output(self.node.start_container(spec).await.unwrap()).await
    }

    pub(crate) async fn failure(&self, spec: ContainerSpec) -> Error {
        self.node.start_container(spec).await.unwrap_err()
    }

    pub(crate) async fn finish(self) {
        self.node.stop().await;
        let left = rustix::process::wait(rustix::process::WaitOptions::NOHANG);
        assert_eq!(left.err(), Some(rustix::io::Errno::CHILD));
        Inside::new("/proc/self/exe").unwrap().remove(&self.folder).unwrap();
        assert!(!self.folder.exists());
    }
}

pub(crate) fn sandbox(id: &str, number: u8) -> SandboxSpec {
    SandboxSpec {
        id: id.into(),
        node_name: "node".into(),
        node_address: NODE,
        address: Some(Ipv4Addr::new(10, 244, 0, number)),
        hostname: id.into(),
        host_ipc: false,
        host_pid: false,
        share_pids: false,
        sysctls: Vec::new(),
        hosts: "10.0.0.1 known\n".into(),
        resolv_conf: "nameserver 10.244.0.1\n".into(),
        fs_group: None,
        skips_matching_volumes: false,
    }
}

pub(crate) fn shell(script: &str) -> Vec<String> {
    vec!["sh".into(), "-c".into(), script.into()]
}

pub(crate) fn script(script: &str) -> ContainerSpec {
    script_in("pod", script)
}

pub(crate) fn script_in(sandbox: &str, script: &str) -> ContainerSpec {
    let (sandbox, layers) = (sandbox.into(), vec!["base".into()]);
    ContainerSpec { sandbox, name: "main".into(), layers, command: shell(script), ..ContainerSpec::default() }
}

pub(crate) fn mount(source: Source, target: &str) -> Mount {
    Mount { source, sub_path: String::new(), target: target.into(), read_only: false }
}

pub(crate) async fn output((process, streams): (Process, Streams)) -> String {
    let fds = match streams {
        Streams::Pipes { stdout, stderr, .. } => vec![stdout, stderr],
        Streams::Terminal(master) => vec![master],
    };
    let read = |fd: OwnedFd| {
        let mut text = Vec::new();
        // A terminal ends with an error.
        _ = File::from(fd).read_to_end(&mut text);
        String::from_utf8(text).unwrap()
    };
    let text = tokio::task::spawn_blocking(move || String::from_iter(fds.into_iter().map(read))).await.unwrap();
    process.wait().await;
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// Waits until a container has printed something.
pub(crate) async fn await_output(streams: &Streams) {
    let Streams::Pipes { stdout, .. } = streams else { panic!("it has a terminal") };
    let mut file = File::from(stdout.try_clone().unwrap());
    assert_ne!(tokio::task::spawn_blocking(move || file.read(&mut [0; 100])).await.unwrap().unwrap(), 0);
}
