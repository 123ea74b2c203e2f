//! What is mounted in a container.

use std::os::unix::fs::symlink;

use kicksled_sandbox::*;

use crate::fixture::*;

crate::tests![
    projected_volumes_change_in_place_and_take_mounts_within,
    empty_directories_are_shared_and_sized,
    a_read_only_root_leaves_volumes_writable,
    no_link_or_sub_path_leads_outside,
    host_paths_are_the_nodes_unless_allowed,
    fs_group_is_given_the_volumes,
];

fn files(content: &str) -> Vec<VolumeFile> {
    vec![VolumeFile { path: "a/key".into(), content: content.into(), mode: 0o400, owner: None }]
}

async fn projected_volumes_change_in_place_and_take_mounts_within(it: &Fixture) {
    it.node.write_volume("pod", "secret", files("old ")).await.unwrap();
    let secret = || Source::Projected("secret".into());
    let mounts = vec![
        mount(Source::EmptyDir("scratch".into()), "/secret/scratch"),
        mount(secret(), "/secret"),
        Mount { sub_path: "a/key".into(), ..mount(secret(), "/etc/hosts") },
    ];
    let (main, _) = it.node.start_container(ContainerSpec { mounts, ..script("sleep 100") }).await.unwrap();
    it.node.write_volume("pod", "secret", files("new ")).await.unwrap();
    let look = shell("cd /secret; cat a/key /etc/hosts; stat -c %a a/key; touch scratch/a b");
    let found = output(main.exec(look, Stdio::Output).await.unwrap()).await;
    assert_eq!(found, "new old 400 touch: b: Read-only file system");
}

async fn empty_directories_are_shared_and_sized(it: &Fixture) {
    let memory = Source::Memory { name: "memory".into(), size_bytes: Some(8192) };
    let mounts = vec![mount(Source::EmptyDir("disk".into()), "/disk"), mount(memory, "/memory")];
    let write =
        script("echo 1 >/disk/a; echo 2 >/memory/a; head -c 9000 /dev/zero 2>/dev/null >/memory/b || echo full");
    assert_eq!(it.output(ContainerSpec { mounts: mounts.clone(), ..write }).await, "full");
    let read = script("cat /disk/a /memory/a; stat -c %a /disk /memory; stat -fc %T /memory");
    assert_eq!(it.output(ContainerSpec { mounts, ..read }).await, "1 2 777 1777 tmpfs");
}

async fn a_read_only_root_leaves_volumes_writable(it: &Fixture) {
    let mut spec = script("for d in / /image /claim /sealed /dev/shm; do touch $d/a 2>/dev/null && echo $d; done");
    let claim = |target| mount(Source::Claim("claim".into()), target);
    spec.mounts = vec![claim("/claim"), Mount { read_only: true, ..claim("/sealed") }];
    (spec.security.read_only_root, spec.image_volumes) = (true, vec!["/image".into()]);
    assert_eq!(it.output(spec).await, "/image /claim /dev/shm");
    assert!(it.folder.join("volumes/claim/a").exists());

    let mounts = vec![Mount { read_only: true, ..claim("/sealed") }, claim("/sealed/new")];
    assert!(it.failure(ContainerSpec { mounts, ..script("") }).await.to_string().contains("Read-only file system"));
    assert!(!it.folder.join("volumes/claim/new").exists());
}

async fn no_link_or_sub_path_leads_outside(it: &Fixture) {
    it.write("volumes/claim/file", b"mine", 0o644);
    symlink("../..", it.folder.join("volumes/claim/up")).unwrap();
    symlink("../../volumes", it.folder.join("layers/base/link")).unwrap();
    symlink("/", it.folder.join("layers/base/top")).unwrap();
    let with = |sub_path: &str, target, command| {
        let mounts = vec![Mount { sub_path: sub_path.into(), ..mount(Source::Claim("claim".into()), target) }];
        ContainerSpec { mounts, ..script(command) }
    };
    assert_eq!(it.output(with("", "/link/new", "cat /volumes/new/file")).await, "mine");
    assert!(!it.folder.join("volumes/new").exists());
    assert!(it.failure(with("up/layers", "/a", "")).await.to_string().ends_with("it leads out of its volume"));
    assert!(it.failure(with("", "/top", "")).await.to_string().ends_with("it would cover the container's root"));
    assert!(it.failure(with("file", "/etc", "")).await.to_string().ends_with("the container has a folder there"));
    let through_descriptor = ContainerSpec { working_dir: "/proc/self/root/..".into(), ..script("") };
    assert!(it.failure(through_descriptor).await.to_string().starts_with("cannot make the working folder"));
}

async fn host_paths_are_the_nodes_unless_allowed(it: &Fixture) {
    it.write("real/file", b"real", 0o644);
    it.write("private/file", b"private", 0o644);
    symlink("../private", it.folder.join("real/link")).unwrap();
    let with = |path: &str, kind| {
        let source = Source::HostPath { path: it.folder.join(path).to_str().unwrap().into(), kind };
        ContainerSpec { mounts: vec![mount(source, "/host")], ..script("cat /host/file 2>/dev/null || echo none") }
    };
    assert_eq!(it.output(with("real", HostPathKind::Directory)).await, "real");
    assert!(matches!(it.failure(with("private", HostPathKind::Directory)).await, Error::Volume(_)));
    assert_eq!(it.output(with("private", HostPathKind::Any)).await, "none");
    for path in ["real/link", "real/../private"] {
        let refusal = it.failure(with(path, HostPathKind::Any)).await;
        assert!(refusal.to_string().contains("leads out of --allow-host-paths"), "{refusal}");
    }

    let of_node = |path: &str| mount(Source::HostPath { path: path.into(), kind: HostPathKind::File }, path);
    let mounts = vec![of_node("/etc/localtime"), of_node("/etc/machine-id")];
    let look = script("wc -c </etc/localtime; date +%Z%z; wc -c </etc/machine-id");
    assert_eq!(it.output(ContainerSpec { mounts, ..look }).await, "114 UTC+0000 33");
}

async fn fs_group_is_given_the_volumes(it: &Fixture) {
    it.node.create_sandbox(SandboxSpec { fs_group: Some(2000), ..sandbox("group", 3) }).await.unwrap();
    it.node.write_volume("group", "secret", files("secret ")).await.unwrap();
    it.write("volumes/claim/deep/file", b"claim ", 0o600);
    let mut spec =
        script_in("group", "cat /s/a/key /c/deep/file; touch /c/new; stat -c %a:%g /s/a/key /c/deep/file /c/new");
    spec.mounts = vec![mount(Source::Projected("secret".into()), "/s"), mount(Source::Claim("claim".into()), "/c")];
    spec.user.of_image = "web".into();
    let group = if it.ids.count() > 1 { 2000 } else { 998 };
    assert_eq!(it.output(spec.clone()).await, format!("secret claim 440:{group} 660:{group} 644:{group}"));

    // What one container of the Pod sets, the next one finds.
    spec.user = User::default();
    it.output(ContainerSpec { command: shell("chmod 400 /c/new; chmod 700 /c; chmod g-s /c"), ..spec.clone() }).await;
    assert_eq!(it.output(ContainerSpec { command: shell("stat -c %a /c /c/new"), ..spec }).await, "700 400");
}
