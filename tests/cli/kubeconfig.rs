//! The kubeconfig's file, which may be one that the user already has.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use kicksled_model::yaml;
use rustix::process::Signal;
use serde_json::Value;

use crate::machine::Machine;

const THEIRS: &str = "apiVersion: v1
kind: Config
current-context: work
preferences: {colors: true}
clusters: [{name: work, cluster: {server: 'https://work.invalid'}}]
users: [{name: me, user: {token: mine}}]
contexts: [{name: work, context: {cluster: work, user: me}}]
";

fn parse(text: &str) -> Value {
    yaml::parse(text.as_bytes()).unwrap().value
}

/// The token, and the certificate authority.
pub(crate) fn credentials(kubeconfig: &Path) -> (String, String) {
    let config = parse(&fs::read_to_string(kubeconfig).unwrap());
    let text = |pointer| config.pointer(pointer).unwrap().as_str().unwrap().to_owned();
    (text("/users/0/user/token"), text("/clusters/0/cluster/certificate-authority-data"))
}

#[tokio::test]
async fn only_its_owner_can_read_it() {
    let machine = Machine::new();
    machine.write("theirs", THEIRS);
    fs::set_permissions(machine.path("theirs"), PermissionsExt::from_mode(0o644)).unwrap();

    for flags in ["--port 0", "--ephemeral", "--ephemeral --kubeconfig new/config", "--ephemeral --kubeconfig theirs"] {
        let up = machine.up(flags).await;
        assert_eq!(fs::metadata(&up.kubeconfig).unwrap().permissions().mode() & 0o777, 0o600, "{flags}");
        up.stop().await;
    }
}

#[tokio::test]
async fn an_ephemeral_cluster_joins_the_users_own_kubeconfig_and_withdraws_from_it() {
    let machine = Machine::new();
    machine.write("home/.kube/config", THEIRS);
    let up = machine.up("--ephemeral --kubeconfig home/.kube/config").await;

    up.api.settled().await;
    let merged = parse(&machine.read("home/.kube/config"));
    assert_eq!(merged["current-context"], "kicksled");
    for list in ["clusters", "users", "contexts"] {
        assert_eq!(merged[list][0], parse(THEIRS)[list][0]);
        assert_eq!(merged[list][1]["name"], "kicksled");
    }

    up.stop().await;
    assert_eq!(parse(&machine.read("home/.kube/config")), parse(THEIRS));
    assert_eq!(machine.list("home/.kube"), ["config"]);
}

#[tokio::test]
async fn a_lasting_cluster_stays_in_the_users_kubeconfig_once_however_often_it_starts() {
    let machine = Machine::new();
    machine.write("config", THEIRS);
    for _ in 0..2 {
        machine.up("--port 0 --kubeconfig config").await.stop().await;
    }

    let config = parse(&machine.read("config"));
    let names: Vec<_> = config["contexts"].as_array().unwrap().iter().map(|context| &context["name"]).collect();
    assert_eq!(names, ["work", "kicksled"]);
}

#[tokio::test]
async fn a_link_stays_a_link() {
    let machine = Machine::new();
    machine.write("dotfiles/config", THEIRS);
    symlink("dotfiles/config", machine.path("link")).unwrap();
    machine.up("--port 0 --kubeconfig link").await.stop().await;

    assert!(machine.path("link").is_symlink());
    assert_eq!(parse(&machine.read("dotfiles/config"))["current-context"], "kicksled");
}

#[tokio::test]
async fn another_kind_of_file_is_not_overwritten() {
    let machine = Machine::new();
    for contents in ["Buy milk.\n", "apiVersion: v1\nkind: Pod\n", "[1, 2", "\u{0}\u{1}"] {
        machine.write("notes", contents);
        let ended = machine.run("up --ephemeral --kubeconfig notes").await;

        assert!(ended.refusal().contains("notes: it is a file that is not a kubeconfig"), "{ended:?}");
        assert_eq!(machine.read("notes"), contents);
    }
    let ended = machine.run("up --ephemeral --kubeconfig home").await;
    assert!(ended.refusal().contains("home: it is not a plain file"), "{ended:?}");
}

#[tokio::test]
async fn a_start_that_is_refused_leaves_a_running_clusters_kubeconfig_alone() {
    let machine = Machine::new();
    machine.write("bad.yaml", "{apiVersion: v1, kind: Pod}");
    let up = machine.up("--ephemeral --kubeconfig config").await;
    let before = machine.read("config");

    for flags in [format!("--port {}", up.api.port), "-f bad.yaml".to_owned()] {
        machine.run(&format!("up --ephemeral --kubeconfig config {flags}")).await.refusal();
        assert_eq!(machine.read("config"), before);
    }
    up.stop().await;
}

fn names(config: &Value, list: &str) -> Vec<String> {
    config[list].as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap().to_owned()).collect()
}

const COMMENTED: &str = "# ask before using production
apiVersion: v1
clusters:
# the real one
- cluster:
    server: https://work.invalid   # through the VPN
  name: work

contexts:
  - name: work
    context: {cluster: work, user: me}
current-context: work # for now
kind: Config
users:
- name: me
  user:
    exec:
      command: 'log in'
      args: [--quiet]
# the end
";

#[tokio::test]
async fn the_users_text_is_kept_to_the_byte_however_it_was_saved() {
    let machine = Machine::new();
    let marked = format!("\u{feff}{COMMENTED}");
    let documented = format!("---\n{COMMENTED}...\n");
    for theirs in [COMMENTED, THEIRS, &COMMENTED.replace('\n', "\r\n"), &marked, &documented] {
        machine.write("config", theirs);
        let up = machine.up("--ephemeral --kubeconfig config").await;

        up.api.settled().await;
        let joined = machine.read("config");
        assert_eq!(names(&parse(&joined), "contexts"), ["work", "kicksled"]);
        assert_eq!(joined.matches('#').count(), theirs.matches('#').count());
        up.stop().await;
        assert_eq!(machine.read("config"), theirs);
    }
}

#[tokio::test]
async fn a_file_with_no_entries_yet_is_joined_and_never_deleted() {
    let machine = Machine::new();
    let as_kubectl_leaves_it = "apiVersion: v1\nclusters: null\ncontexts: []\ncurrent-context: \"\"\nkind: Config";
    for theirs in ["", "# mine", as_kubectl_leaves_it, r#"{"kind": "Config"}"#] {
        machine.write("config", theirs);
        let up = machine.up("--ephemeral --kubeconfig config").await;

        up.api.settled().await;
        assert_eq!(serde_json::from_str::<Value>(&machine.read("config")).is_ok(), theirs.starts_with('{'));
        up.stop().await;
        assert_eq!(names(&parse(&machine.read("config")), "users"), [""; 0], "{theirs}");
        assert_eq!(machine.read("config").contains("# mine"), theirs == "# mine");
    }
}

#[tokio::test]
async fn clusters_that_share_a_file_leave_each_others_entries_alone() {
    let machine = Machine::new();
    machine.write("config", COMMENTED);
    let lasting = machine.up("--port 0 --kubeconfig config").await;
    let before = machine.read("config");

    let first = machine.up("--ephemeral --kubeconfig config").await;
    let second = machine.up("--ephemeral --kubeconfig config").await;
    let shared = parse(&machine.read("config"));
    assert_eq!(names(&shared, "contexts"), ["work", "kicksled", "kicksled-2", "kicksled-3"]);
    assert_eq!(shared["clusters"][1], parse(&before)["clusters"][1]);
    first.stop().await;
    assert_eq!(parse(&machine.read("config"))["current-context"], "kicksled-3");
    second.stop().await;
    assert_eq!(machine.read("config"), before);

    // One that is stopped will be back.
    lasting.stop().await;
    machine.up("--ephemeral --kubeconfig config").await.stop().await;
    assert_eq!(machine.read("config"), before);
}

#[tokio::test]
async fn clusters_that_start_at_once_all_get_into_the_file() {
    let machine = Machine::new();
    let all =
        futures_util::future::join_all([(); 6].map(|()| machine.spawn("up --ephemeral --kubeconfig config").ready()))
            .await;

    assert_eq!(names(&parse(&machine.read("config")), "clusters").len(), all.len());
}

#[tokio::test]
async fn a_restart_keeps_the_contexts_namespace_and_follows_the_port() {
    let machine = Machine::new();
    for (flags, file) in [("--data-dir own", "own/kubeconfig"), ("--data-dir data --kubeconfig config", "config")] {
        machine.up(&format!("--port 0 {flags}")).await.stop().await;
        let edited =
            machine.read(file).replace("    user: kicksled\n", "    user: kicksled\n    namespace: shop # mine\n");
        machine.write(file, &edited);

        let up = machine.up(&format!("--port 0 {flags}")).await;
        up.api.settled().await;
        assert!(machine.read(file).ends_with("    namespace: shop # mine\n"));
        let config = parse(&machine.read(file));
        assert_eq!(names(&config, "clusters"), ["kicksled"]);
        assert_eq!(config["clusters"][0]["cluster"]["server"], format!("https://127.0.0.1:{}", up.api.port));
        up.stop().await;
    }
}

#[tokio::test]
async fn the_name_of_a_cluster_that_has_gone_for_good_is_used_again() {
    let machine = Machine::new();
    machine.write("config", THEIRS);
    machine.up("--ephemeral --kubeconfig config").await.end(Signal::KILL).await;
    machine.up("--ephemeral --kubeconfig config").await.stop().await;
    assert_eq!(machine.read("config"), THEIRS);

    machine.up("--port 0 --data-dir old --kubeconfig config").await.stop().await;
    fs::remove_dir_all(machine.path("old")).unwrap();
    machine.up("--port 0 --data-dir new --kubeconfig config").await.stop().await;
    assert_eq!(names(&parse(&machine.read("config")), "contexts"), ["work", "kicksled"]);
}
