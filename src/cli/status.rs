//! `kicksled status` and `kicksled dashboard`: what is running, and where each part of it answers.

use super::client::{ClientAndFormat, ClientFlags};
use super::output::{say, table};
use crate::Error;
use crate::cluster::overview::{self, Overview};

pub(super) fn status(ClientAndFormat { client, format }: ClientAndFormat) -> Result<(), Error> {
    client.connect()?.get(overview::PATH).map(|overview| format.say(&overview, lines))
}

pub(super) fn dashboard(flags: ClientFlags) -> Result<(), Error> {
    let link: serde_json::Value = flags.connect()?.get(overview::DASHBOARD_PATH)?;
    say(link["url"].as_str());
    Ok(())
}

fn lines(Overview { api, gateway, dns, runtime, nodes, pods, services, ingresses, faults }: &Overview) -> Vec<String> {
    let off = || "off, with the proxy".to_owned();
    let counts = Vec::from_iter(pods.iter().map(|(description, count)| format!("{count} {description}")));
    let mut lines = table([
        ["API".into(), format!("https://{api}")],
        ["Gateway".into(), gateway.map_or_else(off, |gateway| format!("http://{gateway}"))],
        ["DNS".into(), dns.map_or_else(off, |dns| dns.to_string())],
        ["Runtime".into(), format!("{runtime:?}").to_lowercase()],
        ["Pods".into(), if counts.is_empty() { "none".into() } else { counts.join("; ") }],
    ]);

    if !faults.is_empty() {
        lines.extend([String::new()].into_iter().chain(super::faults::lines(faults)));
    }

    let nodes = nodes.iter().map(|node| [node.name.clone(), node.address.to_string(), node.pods.to_string()]);
    lines.extend(section(["NODE", "ADDRESS", "PODS"], nodes));

    let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "-".to_owned());
    let ports = services.iter().flat_map(|service| {
        service.ports.iter().map(|port| {
            let backends = port.backends.map(|count| if port.swapped { "swapped".into() } else { count.to_string() });
            let address = port.address.map(|it| it.to_string());
            let number = format!("{}/{}", port.port, port.protocol);
            [service.name.clone(), number, or_dash(backends), or_dash(port.url.clone()), or_dash(address)]
        })
    });
    lines.extend(section(["SERVICE", "PORT", "BACKENDS", "URL", "DIRECT"], ports));
    lines.extend(services.iter().flat_map(|it| it.problems.iter().map(|problem| format!("# {}: {problem}", it.name))));

    let hosts = ingresses.iter().flat_map(|ingress| ingress.hosts.iter().map(move |host| (&ingress.name, host)));
    let hosts = hosts.filter_map(|(name, host)| {
        let gateway = (*gateway)?;
        // Any other name leads to the gateway only if the client is told so.
        let way = match host == "localhost" || host.ends_with(".localhost") {
            true => format!("http://{host}:{}", gateway.port()),
            false => format!("curl -H 'Host: {host}' http://{gateway}"),
        };
        Some([name.clone(), way])
    });
    lines.extend(section(["INGRESS", "URL"], hosts));
    lines
}

/// Nothing at all if there are no rows.
fn section<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Vec<String> {
    let rows = Vec::from_iter([heading.map(str::to_owned)].into_iter().chain(rows));
    if rows.len() == 1 { Vec::new() } else { [vec![String::new()], table(rows)].concat() }
}
