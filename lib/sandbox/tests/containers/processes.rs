//! Starting, stopping and sharing.

use std::io::Write;

use kicksled_sandbox::*;

use crate::fixture::*;

crate::tests![
    a_container_has_its_own_names_and_reports_its_exit,
    a_failed_start_names_its_cause,
    many_layers_stack_and_each_start_is_fresh,
    exec_joins_the_container_with_input_or_a_terminal,
    shared_pids_are_seen_and_end_with_their_container,
    host_namespaces_are_the_nodes,
    sysctls_stay_in_the_sandbox,
    fifty_pods_start_at_once_and_leave_nothing,
    the_end_of_the_node_process_ends_its_containers,
    the_machine_passes_the_checks,
];

async fn a_container_has_its_own_names_and_reports_its_exit(it: &Fixture) {
    let facts = "echo $$ $(hostname) $HOME $A $PWD; cat /etc/hosts /etc/hostname; ip -o -4 a s eth0 | cut -d' ' -f7";
    let (env, working_dir) = (vec![("A".into(), "1".into()), ("A".into(), "2".into())], "/new/folder".into());
    let found = it.output(ContainerSpec { env, working_dir, ..script(facts) }).await;
    assert_eq!(found, "1 pod /root 2 /new/folder 10.0.0.1 known pod 10.244.0.2/32");

    let mut spec = script("trap 'echo -n bye >/dev/last; exit 3' QUIT; echo ready >/dev/stdout; sleep 100 & wait");
    spec.termination_message_path = Some("/dev/last".into());
    let (process, streams) = it.node.start_container(spec).await.unwrap();
    await_output(&streams).await;
    process.signal(signal_number("SIGQUIT").unwrap());
    assert_eq!(process.wait().await, Exit { code: 3, oom_killed: false, message: "bye".into() });
}

async fn a_failed_start_names_its_cause(it: &Fixture) {
    it.write("layers/base/orphan", b"#!/bin/nope\n", 0o755);
    it.write("layers/base/text", b"echo\n", 0o755);
    it.write("layers/base/runtime", b"#! /proc/self/exe --version\n", 0o755);
    for (command, cause) in [
        ("/proc/self/exe", "it leads out of the container"),
        ("/runtime", "it leads out of the container"),
        ("nope", "executable file not found in $PATH"),
        ("/nope", "no such file or directory"),
        ("/etc/passwd", "permission denied"),
        ("/orphan", "no such file or directory: its interpreter is not in the image"),
        ("/text", "exec format error: it is for another processor, or is a script with no #! line"),
    ] {
        let error = it.failure(ContainerSpec { command: vec![command.into()], ..script("") }).await;
        assert_eq!(error, Error::Command(format!("exec: {command:?}: {cause}")));
    }
    assert_eq!(it.failure(script_in("nope", "")).await, Error::System("there is no sandbox \"nope\"".into()));
}

async fn many_layers_stack_and_each_start_is_fresh(it: &Fixture) {
    let mut spec = script("cat /top; ls /each | wc -l; echo changed >/top");
    for number in (0..200).chain([7]) {
        let name = format!("{number:064}");
        it.write(&format!("layers/{name}/top"), format!("{number}\n").as_bytes(), 0o644);
        it.write(&format!("layers/{name}/each/{number}"), b"", 0o644);
        spec.layers.push(name);
    }
    assert_eq!([it.output(spec.clone()).await, it.output(spec).await], ["7 200", "7 200"]);
}

async fn exec_joins_the_container_with_input_or_a_terminal(it: &Fixture) {
    let mut spec = script("exec sleep 100");
    (spec.user.of_image, spec.working_dir) = ("web".into(), "/etc".into());
    let (main, _) = it.node.start_container(spec).await.unwrap();
    let facts = shell("id -u; pwd; hostname; grep -c PATH /proc/1/environ; grep Seccomp: /proc/self/status; cat");
    let (process, mut streams) = main.exec(facts, Stdio::InputAndOutput).await.unwrap();
    let Streams::Pipes { stdin, .. } = &mut streams else { panic!("it has a terminal") };
    std::fs::File::from(stdin.take().unwrap()).write_all(b"typed").unwrap();
    assert_eq!(output((process, streams)).await, "999 /etc pod 1 Seccomp: 2 typed");
    let terminal = main.exec(shell("tty; echo $TERM >/dev/tty"), Stdio::Terminal).await.unwrap();
    assert_eq!(output(terminal).await, "/dev/pts/0 xterm");

    let (beside, _) = main.exec(shell("sleep 100"), Stdio::Output).await.unwrap();
    main.signal(9);
    assert_eq!([main.wait().await.code, beside.wait().await.code], [137, 137]);
    assert!(main.exec(shell(""), Stdio::Output).await.is_err());
}

async fn shared_pids_are_seen_and_end_with_their_container(it: &Fixture) {
    it.node.create_sandbox(SandboxSpec { share_pids: true, ..sandbox("shared", 3) }).await.unwrap();
    let daemon = "echo 1 >/dev/shm/mark; setsid sleep 100 & echo ready; wait";
    let (first, streams) = it.node.start_container(script_in("shared", daemon)).await.unwrap();
    await_output(&streams).await;
    let seen = it.output(script_in("shared", "cat /proc/1/comm /proc/2/comm /dev/shm/mark")).await;
    assert_eq!(seen, "pause sh 1");
    first.signal(9);
    // The output ends only once the daemon, which holds it too, has been killed.
    assert_eq!(output((first, streams)).await, "");

    let _target =
        it.node.start_container(ContainerSpec { command: vec!["sleep".into(), "100".into()], ..script("") }).await;
    let debug = ContainerSpec { name: "debug".into(), target: Some("main".into()), ..script("cat /proc/1/comm") };
    assert_eq!(it.output(debug).await, "sleep");
}

async fn host_namespaces_are_the_nodes(it: &Fixture) {
    let mut seen = Vec::new();
    for id in ["a", "b"] {
        let spec = SandboxSpec { address: None, host_ipc: true, host_pid: true, ..sandbox(id, 0) };
        it.node.create_sandbox(spec).await.unwrap();
        seen.push(it.output(script_in(id, "hostname; for n in net ipc pid; do readlink /proc/$$/ns/$n; done")).await);
        it.node.remove_sandbox(id).await.unwrap();
    }
    assert!(seen[0] == seen[1] && seen[0].starts_with("node net:"), "{seen:?}");
    for kind in ["net", "ipc", "pid"] {
        assert!(!seen[0].contains(std::fs::read_link(format!("/proc/self/ns/{kind}")).unwrap().to_str().unwrap()));
    }
}

async fn sysctls_stay_in_the_sandbox(it: &Fixture) {
    let with = |id, name: &str| SandboxSpec { sysctls: vec![(name.into(), "1".into())], ..sandbox(id, 3) };
    for (id, name) in [("a", "kernel.shm_rmid_forced"), ("b", "net/ipv4/tcp_keepalive_probes")] {
        it.node.create_sandbox(with(id, name)).await.unwrap();
        let read = format!("cat /proc/sys/{}", name.replace('.', "/"));
        assert_eq!(it.output(script_in(id, &read)).await, "1");
        assert_ne!(it.output(script(&read)).await, "1");
    }
    assert_eq!(it.output(script("cat /proc/sys/net/ipv4/ping_group_range")).await, format!("0 {}", it.ids.count() - 1));
    for name in ["user.nope", "net/../user/nope", "net.nope"] {
        assert!(matches!(it.node.create_sandbox(with("c", name)).await, Err(Error::Config(_))), "{name}");
    }
}

async fn fifty_pods_start_at_once_and_leave_nothing(it: &Fixture) {
    let (mut starts, began) = (tokio::task::JoinSet::new(), std::time::Instant::now());
    for number in 10..60 {
        let (node, id) = (it.node.clone(), number.to_string());
        starts.spawn(async move {
            node.create_sandbox(sandbox(&id, number)).await.unwrap();
            (node.start_container(script_in(&id, "touch /a; sleep 100")).await.unwrap().0, id)
        });
    }
    let started = starts.join_all().await;
    println!("50 started in {:?}", began.elapsed());
    for (process, id) in started {
        it.node.remove_sandbox(&id).await.unwrap();
        assert_eq!(process.wait().await.code, 137);
    }
    assert_eq!(std::fs::read_dir(it.folder.join("pods")).unwrap().count(), 0);
}

async fn the_end_of_the_node_process_ends_its_containers(it: &Fixture) {
    let (process, streams) = it.node.start_container(script("sleep 100")).await.unwrap();
    let children = std::fs::read_dir("/proc/self/task").unwrap().map(|it| it.unwrap().path().join("children"));
    let node = String::from_iter(children.flat_map(std::fs::read_to_string)).trim().parse().unwrap();
    rustix::process::kill_process(rustix::process::Pid::from_raw(node).unwrap(), rustix::process::Signal::KILL)
        .unwrap();
    assert_eq!(process.wait().await, Exit { code: 137, oom_killed: false, message: Error::Ended.to_string() });
    assert_eq!(output((process, streams)).await, "");
    it.node.ended().await;
    assert_eq!(it.failure(script("")).await, Error::Ended);
}

async fn the_machine_passes_the_checks(_: &Fixture) {
    let findings = check("/proc/self/exe".as_ref());
    assert!(findings.len() == 6 && findings.iter().all(|it| it.status != Status::Failed), "{findings:?}");
    assert_eq!(quick_check("/proc/self/exe".as_ref()), Ok(()));
    assert!(quick_check("/bin/true".as_ref()).unwrap_err().ends_with("is not this version of kicksled"));
}
