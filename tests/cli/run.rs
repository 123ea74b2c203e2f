//! `kicksled run`. The commands are shell scripts; one that has to wait reads its standard input.

use std::path::PathBuf;
use std::time::Duration;

use rustix::process::Signal;

use crate::api::Api;
use crate::machine::{Machine, Process, has_gone, with_timeout};

fn script(machine: &Machine, flags: &str, script: &str) -> Process {
    Process::spawn(machine.command(&format!("run {flags} -- sh -c")).arg(script).env("KUBECONFIG", "the user's own"))
}

#[tokio::test]
async fn the_command_finds_a_settled_cluster_in_kubeconfig_and_nothing_is_left_behind() {
    let machine = Machine::new();
    machine.write("hello.yaml", include_str!("../../examples/hello.yaml"));
    let mut process = script(&machine, "-f hello.yaml", r#"echo "$KUBECONFIG"; read line"#);
    let api = Api::connect(&PathBuf::from(process.line().await)).await;

    assert_eq!(api.object("endpoints/hello").await["subsets"][0]["addresses"].as_array().unwrap().len(), 2);
    assert_eq!(process.feed("done\n").await.wait().await.status.code(), Some(0));
    assert_eq!(machine.list(""), ["hello.yaml", "home", "tmp"]);
    assert_eq!([machine.list("home"), machine.list("tmp")], [[""; 0]; 2]);
}

#[tokio::test]
async fn commands_that_share_a_kubeconfig_each_keep_their_own_cluster() {
    let machine = Machine::new();
    let mut runs = Vec::new();
    for nodes in [1, 2] {
        let mut process =
            script(&machine, &format!("--nodes {nodes} --kubeconfig config"), r#"echo "$KUBECONFIG"; read line"#);
        runs.push((PathBuf::from(process.line().await), nodes, process));
    }
    assert!(runs[0].0.ends_with("config") && machine.read("config").contains("name: kicksled-2"));
    assert!(machine.read("config").contains("current-context: kicksled\n"));

    for (kubeconfig, nodes, process) in runs {
        let api = Api::connect(&kubeconfig).await;
        assert_eq!(api.get("/api/v1/nodes").await["items"].as_array().unwrap().len(), nodes);
        assert_eq!(process.feed("done\n").await.wait().await.status.code(), Some(0));
    }
    assert_eq!(machine.list("tmp"), [""; 0]);
}

#[tokio::test]
async fn a_kill_leaves_no_temporary_folder_though_it_holds_read_only_ones() {
    let machine = Machine::new();
    let text = r#"cd "${KUBECONFIG%/*}"; mkdir -p a/b/c; chmod 0 a/b; chmod 555 a; echo made; read line"#;
    let mut process = script(&machine, "", text);
    assert_eq!(process.line().await, "made");

    process.signal(Signal::KILL);

    // Nothing announces it.
    with_timeout(async {
        while !machine.list("tmp").is_empty() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

#[tokio::test]
async fn the_standard_streams_are_the_commands_alone() {
    let machine = Machine::new();
    let echo = r#"read line; echo "out $line"; echo "err $line" >&2"#;

    let quiet = script(&machine, "", echo).feed("in\n").await.wait().await;
    assert_eq!((&*quiet.stdout, &*quiet.stderr), ("out in\n", "err in\n"));

    machine.write("empty.yaml", "");
    let noisy = script(&machine, "-vv -f empty.yaml", echo).feed("in\n").await.wait().await;
    assert_eq!(noisy.stdout, "out in\n");
    assert!(noisy.stderr.contains("empty.yaml holds no objects"), "{noisy:?}");
}

#[tokio::test]
async fn the_exit_code_is_the_commands() {
    let machine = Machine::new();
    for (text, code) in [("exit 0", 0), ("exit 7", 7), ("exit 255", 255), ("kill -KILL $$", 137)] {
        assert_eq!(script(&machine, "", text).wait().await.status.code(), Some(code), "{text}");
    }
    assert_eq!(machine.list("tmp"), [""; 0]);
}

#[tokio::test]
async fn a_command_that_cannot_run_gets_the_code_that_a_shell_gives() {
    let machine = Machine::new();
    machine.write("plain", "");
    for (command, code) in [("./absent", 127), ("./plain", 126)] {
        let ended = machine.run(&format!("run -- {command}")).await;

        assert_eq!(ended.status.code(), Some(code));
        assert!(ended.stderr.starts_with(&format!("kicksled: cannot run {command}: ")), "{ended:?}");
    }
    assert_eq!(machine.list("tmp"), [""; 0]);
}

#[tokio::test]
async fn a_signal_is_passed_on_to_the_command() {
    let machine = Machine::new();
    // If the tests run under `nohup`, catching the signal here keeps their children from ignoring it too.
    let _caught = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup()).unwrap();
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143), (Signal::HUP, 129)] {
        let mut process = script(&machine, "", "echo waiting; exec cat");
        process.line().await;
        process.signal(signal);

        assert_eq!(process.wait().await.status.code(), Some(code));
        assert_eq!(machine.list("tmp"), [""; 0]);
    }
}

#[tokio::test]
async fn the_cluster_stays_up_while_a_signalled_command_cleans_up() {
    let machine = Machine::new();
    // A shell may put off a trap until its `read` returns, so this one spins for as long as kicksled lives.
    let text = r#"trap 'echo cleaning; read line; exit 3' TERM; echo "$KUBECONFIG"; while kill -0 $PPID; do :; done"#;
    let mut process = script(&machine, "", text);
    let api = Api::connect(&PathBuf::from(process.line().await)).await;
    process.signal(Signal::TERM);

    assert_eq!(process.line().await, "cleaning");
    api.settled().await;
    assert_eq!(process.feed("done\n").await.wait().await.status.code(), Some(3));
}

#[tokio::test]
async fn neither_the_command_nor_its_descendants_outlive_a_kill() {
    let machine = Machine::new();
    for line in ["run -- sh -c", "envtest -- sh -c"] {
        let text = "setsid sleep 600 & echo $$ $!; wait";
        let mut process = Process::spawn(machine.command(line).arg(text));
        let ids = process.line().await;

        process.signal(Signal::KILL);

        for id in ids.split(' ') {
            has_gone(id).await;
        }
    }
}

#[tokio::test]
async fn the_command_keeps_nohup_and_may_leave_a_daemon_behind() {
    let machine = Machine::new();
    machine.write("script", "kill -HUP $$; mkfifo fifo; cat fifo >heard 2>&1 & echo $!");
    let ended = machine.spawn_after("trap '' HUP", "run -- sh script").wait().await;
    assert_eq!(ended.status.code(), Some(0));

    // It stays until it has read the FIFO.
    assert!(PathBuf::from("/proc").join(ended.stdout.trim()).exists());
    machine.write("fifo", "");
}

#[tokio::test]
async fn a_start_removes_abandoned_temporary_folders_and_no_others() {
    let machine = Machine::new();
    let running = machine.up("--ephemeral").await;
    let name = |digit: &str| format!("kicksled-tmp-{}", digit.repeat(32));
    machine.write("tmp/kicksled-tmp-notes/mine", "");
    std::os::unix::fs::symlink("kicksled-tmp-notes", machine.path("tmp").join(name("1"))).unwrap();
    let before = machine.list("tmp");
    machine.write(&format!("tmp/{}/kubeconfig", name("0")), "token");

    assert!(machine.run("run --data-dir mine --port 0 -- true").await.status.success());

    assert_eq!(machine.list("tmp"), before);
    assert!(running.kubeconfig.exists() && machine.path("tmp/kicksled-tmp-notes/mine").exists());
}

#[tokio::test]
async fn the_command_does_not_run_if_the_cluster_cannot_start() {
    let machine = Machine::new();
    machine.write("bad.yaml", "{apiVersion: v1, kind: Pod}");
    let ended = script(&machine, "-f bad.yaml", "echo ran").wait().await;

    assert!(ended.refusal().starts_with("bad.yaml, document 1: "), "{ended:?}");
    assert_eq!(machine.list("tmp"), [""; 0]);
}
