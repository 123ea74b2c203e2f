//! `kicksled up`: start, say how to use it, and serve until asked to stop.

use kicksled_controllers::containers_unavailable;
use kicksled_explain::shell_word;
use serde_json::{Value, json};

use super::launch::{Started, default_data_dir, own_binary};
use super::output::{complain, printable_json, say};
use crate::cluster::{Options, Runtime};
use crate::{Cluster, Error};

const MAX_SERVICES_SHOWN: usize = 10;

pub(super) async fn up(mut flags: Options, is_json: bool) -> Result<(), Error> {
    if flags.data_dir.is_none() && !flags.ephemeral && flags.snapshot.is_none() {
        flags.data_dir = Some(default_data_dir()?);
    }
    let keeping = match &flags.data_dir {
        Some(path) => format!("Its objects are kept in {}.", path.display()),
        None => "It keeps nothing.".to_owned(),
    };
    let processes = match flags.allow_processes.join(", ") {
        none if none.is_empty() => none,
        namespaces => format!(" In {namespaces}, a Pod may ask to be a process instead."),
    };
    let mut started = Started::with(flags).await?;

    let namespaces = Vec::from_iter(started.cluster.status_reporter.disallowed_namespaces()).join(",");
    if !namespaces.is_empty() {
        let warning = "some Pods ask to run processes, and will not start without --allow-processes";
        complain(&format!("warning: {warning} {namespaces}"));
    }

    let ready = || format!("Kubernetes 1.34 is ready at {}. {keeping}", started.cluster.url());
    say([if is_json { printable_json(&facts(&started).to_string()) } else { ready() }]);
    // The check takes a few milliseconds, so it comes after the line that programs wait for.
    let runtime = started.cluster.status_reporter.runtime();
    let cause = if runtime == Runtime::Containers { kicksled_sandbox::quick_check(&own_binary()?).err() } else { None };
    let obstacle = cause.map(|cause| containers_unavailable(&cause));
    if is_json {
        obstacle.inspect(|why| complain(&format!("warning: {why}")));
    } else {
        let runtime = match (obstacle, runtime) {
            (Some(why), _) => format!("Pods that need their images will wait, since {why}."),
            (None, Runtime::Containers) => "Pods run their images, unless they say runtimeClassName: simulated.".to_owned(),
            (None, Runtime::Simulated) => {
                "Images do not run: each Pod is simulated, and a stand-in answers HTTP for it. To run them, give --runtime containers.".to_owned()
            }
        };
        let mut lines = vec![runtime + &processes, String::new(), export_line(&started)];
        lines.extend(curl_lines(&started.cluster));
        lines.extend(last_lines(&started));
        say(lines);
    }

    started.signals.next().await;
    Ok(())
}

pub(super) fn export_line(started: &Started) -> String {
    format!("  export KUBECONFIG={}", shell_word(&started.kubeconfig.to_string_lossy()))
}

pub(super) fn last_lines(started: &Started) -> [String; 3] {
    let dashboard = &started.cluster.status_reporter.dashboard;
    [format!("Watch it work at {dashboard}"), String::new(), "Press Ctrl-C to stop.".to_owned()]
}

/// What a test's fixture needs.
fn facts(Started { cluster, kubeconfig, .. }: &Started) -> Value {
    let status_reporter = &cluster.status_reporter;
    json!({
        "url": cluster.url(), "kubeconfig": kubeconfig.to_string_lossy(), "dashboard": status_reporter.dashboard,
        "gateway": status_reporter.gateway.map(|gateway| format!("http://{gateway}")), "dns": status_reporter.dns,
        "runtime": status_reporter.runtime(),
    })
}

/// For each of the user's Services, a `curl` line that works, and whatever the proxy could not do for it.
fn curl_lines(cluster: &Cluster) -> Vec<String> {
    let Some(gateway) = cluster.status_reporter.gateway else { return vec![String::new()] };
    // An HTTP proxy could not reach this machine's loopback.
    let has_proxy = ["http_proxy", "all_proxy", "ALL_PROXY"].iter().any(|name| std::env::var_os(name).is_some());
    let curl = if has_proxy { "curl --noproxy '*'" } else { "curl" };

    let services = cluster.status_reporter.services(MAX_SERVICES_SHOWN + 1);
    let mut lines = Vec::new();
    for service in services.iter().take(MAX_SERVICES_SHOWN) {
        let (name, tcp) = (&service.name, || service.ports.iter().filter(|it| it.protocol == "TCP"));
        let direct = tcp().find_map(|port| port.address).map(|address| format!("http://{address}"));
        let url = direct.or_else(|| tcp().find_map(|port| port.url.clone()));
        lines.extend(url.map(|url| format!("  {curl} {url}    # Service {name}")));
        lines.extend(service.problems.iter().map(|problem| format!("  # Service {name}: {problem}")));
    }
    let url = format!("http://NAME.NAMESPACE.localhost:{}", gateway.port());
    lines.extend([String::new(), format!("Any Service answers at {url}; `kicksled status` lists them.")]);
    lines
}
