//! The translation from a Pod to what the node process runs, which needs no container.

use std::net::Ipv4Addr;

use kicksled_controllers::Node;
use kicksled_images::Config;
use kicksled_model::api::Pod;
use kicksled_model::yaml;
use kicksled_sandbox::{ContainerSpec, Limits, SandboxSpec, Stdio};

use super::spec;
use crate::pod::environment::Variables;

const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 7);
const NAMESERVER: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 1);

fn pod(spec: &str) -> Pod {
    let text = format!("{{metadata: {{name: web, namespace: shop}}, spec: {{nodeName: node-1, {spec}}}}}");
    serde_json::from_value(yaml::parse(text.as_bytes()).unwrap().value).unwrap()
}

fn image() -> Config {
    let words = |text: &str| text.split(' ').map(str::to_owned).collect();
    Config {
        entrypoint: words("entry $(A)"),
        cmd: words("cmd"),
        env: words("A=image B=x=y"),
        user: "nginx".into(),
        working_dir: "/image".into(),
        ..Config::default()
    }
}

fn container(spec: &str, image: &Config) -> Result<ContainerSpec, String> {
    let pod = pod(spec);
    spec::container(&pod, &pod.spec.containers[0], image, &Variables::from([("A".into(), "pod".into())]))
}

fn sandbox(pod: &Pod) -> Result<SandboxSpec, String> {
    spec::sandbox(pod, ADDRESS, &Node { name: "node-1".into(), address: Ipv4Addr::LOCALHOST }, NAMESERVER)
}

#[test]
fn command_and_args_replace_the_entrypoint_and_cmd_and_only_they_are_expanded() {
    let command = |fields: &str, image: &Config| {
        container(&format!("containers: [{{{fields}}}]"), image).map(|spec| spec.command.join(" "))
    };
    assert_eq!(command("", &image()).unwrap(), "entry $(A) cmd");
    assert_eq!(command("args: [$(A), $(B)]", &image()).unwrap(), "entry $(A) pod $(B)");
    assert_eq!(command("command: [own]", &image()).unwrap(), "own");
    assert_eq!(command("command: [own], args: [$$(A)]", &image()).unwrap(), "own $(A)");
    assert_eq!(command("", &Config { entrypoint: vec![String::new()], ..image() }).unwrap(), "cmd");
    assert!(command("", &Config::default()).unwrap_err().starts_with("no command specified"));
}

#[test]
fn the_pod_outranks_the_image() {
    let plain = container("containers: [{}]", &image()).unwrap();
    let variables =
        Vec::from_iter(Variables::from_iter(plain.env).into_iter().map(|(name, it)| format!("{name}={it}")));
    assert_eq!(variables, ["A=pod", "B=x=y", "HOSTNAME=web"]);
    assert_eq!((&*plain.working_dir, &*plain.user.of_image, plain.user.uid), ("/image", "nginx", None));
    assert_eq!(plain.stdio, Stdio::Output);

    let own = container("containers: [{workingDir: /own, tty: true}]", &image()).unwrap();
    assert_eq!((&*own.working_dir, own.stdio), ("/own", Stdio::Terminal));
    assert!(own.env.contains(&("TERM".into(), "xterm".into())));
}

#[test]
fn the_containers_security_context_outranks_the_pods() {
    let of_pod = "securityContext: {runAsUser: 1, runAsGroup: 2, runAsNonRoot: true, supplementalGroups: [3], \
        seccompProfile: {type: Unconfined}}";
    let ContainerSpec { user, security, .. } = container(&format!("{of_pod}, containers: [{{}}]"), &image()).unwrap();
    assert_eq!((user.uid, user.gid, user.groups, user.non_root), (Some(1), Some(2), vec![3], true));
    assert!(security.seccomp_unconfined && !security.no_new_privs && !security.privileged);

    let own = "securityContext: {runAsUser: 0, runAsNonRoot: false, allowPrivilegeEscalation: false, \
        capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}";
    let ContainerSpec { user, security, .. } =
        container(&format!("{of_pod}, containers: [{{{own}}}]"), &image()).unwrap();
    assert_eq!((user.uid, user.gid, user.non_root), (Some(0), Some(2), false));
    assert!(!security.seccomp_unconfined && security.no_new_privs && security.drop_capabilities == ["ALL"]);

    let local = container("containers: [{securityContext: {seccompProfile: {type: Localhost}}}]", &image());
    assert!(local.unwrap_err().starts_with("cannot load seccomp profile"));
}

#[test]
fn limits_are_in_bytes_and_millicores_and_zero_is_none() {
    let limits =
        |text| container(&format!("containers: [{{resources: {{limits: {text}}}}}]"), &image()).unwrap().limits;
    assert_eq!(limits("{cpu: '1.5', memory: 1Mi}"), Limits { memory_bytes: Some(1 << 20), cpu_millis: Some(1500) });
    assert_eq!(limits("{cpu: '0'}"), Limits::default());
}

#[test]
fn a_pod_has_its_names_and_aliases_in_its_hosts_file() {
    let named =
        sandbox(&pod("hostname: db-0, subdomain: db, hostAliases: [{ip: 10.0.0.9, hostnames: [a, b]}]")).unwrap();
    assert_eq!((&*named.hostname, named.address), ("db-0", Some(ADDRESS)));
    assert!(named.hosts.starts_with("# Kubernetes-managed hosts file.\n127.0.0.1\tlocalhost\n"));
    let end = "10.244.0.7\tdb-0.db.shop.svc.cluster.local\tdb-0\n\n# Entries added by HostAliases.\n10.0.0.9\ta\tb\n";
    assert!(named.hosts.ends_with(end), "{}", named.hosts);

    let mut full = pod("subdomain: db, setHostnameAsFQDN: true");
    assert_eq!(sandbox(&full).unwrap().hostname, "web.db.shop.svc.cluster.local");
    full.metadata.name = format!("{}-tail", "a".repeat(62));
    assert!(sandbox(&full).unwrap_err().contains("is too long"));
    full.spec.set_hostname_as_fqdn = None;
    assert_eq!(sandbox(&full).unwrap().hostname, "a".repeat(62));

    let on_node = sandbox(&pod("hostNetwork: true")).unwrap();
    assert_eq!((&*on_node.hostname, on_node.address), ("node-1", None));
}

#[test]
fn resolv_conf_follows_the_policy_and_then_the_config() {
    let resolv_conf = |spec| sandbox(&pod(spec)).unwrap().resolv_conf;
    let cluster =
        "search shop.svc.cluster.local svc.cluster.local cluster.local\nnameserver 10.244.0.1\noptions ndots:5\n";
    assert_eq!(resolv_conf("dnsPolicy: ClusterFirst"), cluster);
    assert_eq!(resolv_conf("dnsPolicy: ClusterFirstWithHostNet, hostNetwork: true"), cluster);
    assert_eq!(resolv_conf("dnsPolicy: ClusterFirst, hostNetwork: true"), "nameserver 10.244.0.1\n");
    assert_eq!(resolv_conf("dnsPolicy: Default"), "nameserver 10.244.0.1\n");
    assert_eq!(resolv_conf("dnsPolicy: None, dnsConfig: {nameservers: [10.0.0.2]}"), "nameserver 10.0.0.2\n");
    let merged = "dnsPolicy: ClusterFirst, dnsConfig: {searches: [cluster.local, test], \
        nameservers: [10.0.0.2, 10.0.0.3, 10.0.0.4], options: [{name: ndots, value: '2'}, {name: edns0}]}";
    let expected = "search shop.svc.cluster.local svc.cluster.local cluster.local test\n\
        nameserver 10.244.0.1\nnameserver 10.0.0.2\nnameserver 10.0.0.3\noptions edns0 ndots:2\n";
    assert_eq!(resolv_conf(merged), expected);
}

#[test]
fn a_sysctl_may_be_named_by_its_path() {
    let spec = "securityContext: {sysctls: [{name: net/ipv4/conf/eth0.1/rp_filter}, {name: kernel.shm_rmid_forced}]}";
    let names = Vec::from_iter(sandbox(&pod(spec)).unwrap().sysctls.into_iter().map(|(name, _)| name));
    assert_eq!(names, ["net.ipv4.conf.eth0/1.rp_filter", "kernel.shm_rmid_forced"]);
}
