//! Who a container is, and what it may do.

use kicksled_sandbox::*;

use crate::fixture::*;

crate::tests![
    the_defaults_are_restrictive,
    a_privileged_container_sees_nothing_of_the_node_process,
    any_user_can_be_asked_for,
    an_entrypoint_can_drop_to_its_user,
    setuid_programs_work_unless_forbidden,
];

async fn the_defaults_are_restrictive(it: &Fixture) {
    let status = "grep -E '^(CapEff|CapBnd|NoNewPrivs|Seccomp|SigBlk):' /proc/$$/status; ls /proc/self/fd; umask";
    assert_eq!(
        it.output(script(status)).await,
        "SigBlk: 0000000000000000 CapEff: 00000000a80425fb CapBnd: 00000000a80425fb NoNewPrivs: 0 Seccomp: 2 0 1 2 3 0022"
    );
    let tries =
        "unshare -U true 2>/dev/null || echo refused; cat /proc/keys; grep -cE ' /(proc/)?sys \\w+ ro' /proc/mounts";
    assert_eq!(it.output(script(tries)).await, "refused 2");
    let mut unconfined = script("unshare -U true && echo allowed");
    unconfined.security.seccomp_unconfined = true;
    assert_eq!(it.output(unconfined).await, "allowed");
    let outside = it.output(script("awk '{print $2; exit}' /proc/self/uid_map")).await;
    assert!(outside.parse::<u32>().unwrap() > 0);
}

async fn a_privileged_container_sees_nothing_of_the_node_process(it: &Fixture) {
    it.node.create_sandbox(SandboxSpec { host_pid: true, ..sandbox("host", 3) }).await.unwrap();
    let tries = "mount -t tmpfs x /etc && echo mounted; for p in /proc/1/root /proc/1/exe /proc/1/fd/2 /../layers; do test -e $p && echo $p; done; cat /proc/1/comm";
    let mut spec = script_in("host", tries);
    spec.security.privileged = true;
    assert_eq!(it.output(spec).await, "mounted pause");
}

async fn any_user_can_be_asked_for(it: &Fixture) {
    for (uid, gid) in [(1000, 3000), (0, 3000), (1_000_650_000, 1_000_650_000)] {
        let mut spec = script("id -u; id -g; echo written >/data/file; cat /data/file >/dev/stdout; rm /data/file");
        spec.user = User { uid: Some(uid), gid: Some(gid), ..User::default() };
        spec.mounts = vec![mount(Source::EmptyDir("data".into()), "/data")];
        assert_eq!(it.output(spec).await, format!("{uid} {gid} written"));
    }
    let mut spec = script("grep CapEff /proc/$$/status");
    spec.user.of_image = "web".into();
    assert_eq!(it.output(spec).await, "CapEff: 0000000000000000");
}

async fn an_entrypoint_can_drop_to_its_user(it: &Fixture) {
    let entrypoint = "#!/bin/sh\nset -e\nif [ $(id -u) = 0 ]; then\n mkdir /data; chown web:web /data; echo root\n \
                      exec su web -c /entrypoint\nfi\necho $(id -u):$(id -g) $(stat -c %u /data)\n";
    it.write("layers/base/entrypoint", entrypoint.as_bytes(), 0o755);
    for stdio in [Stdio::Output, Stdio::Terminal] {
        let spec = ContainerSpec { command: vec!["/entrypoint".into()], stdio, ..script("") };
        assert_eq!(it.output(spec).await, "root 999:998 999");
    }
    // A worker that drops its rights is no reason to start again.
    assert_eq!(it.output(script("echo once; (su web -c 'echo worker'; true); true")).await, "once worker");
}

async fn setuid_programs_work_unless_forbidden(it: &Fixture) {
    // Busybox itself gives up its rights, but keeps them for this applet, which root may always use.
    it.write("layers/base/setuid/su", &std::fs::read("/bin/busybox").unwrap(), 0o4755);
    it.write("layers/base/etc/passwd", b"root::0:0::/:/bin/sh\nweb:x:999:998::/:/bin/sh\n", 0o644);
    for no_new_privs in [false, true] {
        let mut spec = script("/setuid/su -c 'id -u' 2>/dev/null || echo refused");
        (spec.user.of_image, spec.security.no_new_privs) = ("web".into(), no_new_privs);
        let has_root = !no_new_privs && it.ids.count() > 1;
        assert_eq!(it.output(spec).await, if has_root { "0" } else { "refused" });
    }
}
