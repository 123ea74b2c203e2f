//! Probes and lifecycle hooks: the two ways in which the kubelet calls into a container.

use crate::cursor::{Cursor, Member};
use crate::kinds::network::{port_number, port_number_or_name};

const EXEC: Member = ("exec", |action| _ = action.at("command").required());
const HTTP_GET: Member = ("httpGet", http_get);
const TCP_SOCKET: Member = ("tcpSocket", |action| port_number_or_name(action.at("port")));
const GRPC: Member = ("grpc", |action| port_number(action.at("port")));
/// How long a hook may sleep depends on the Pod, so [`validate_all`] checks that.
const SLEEP: Member = ("sleep", |_| {});

pub(super) fn validate_all(container: Cursor, grace_period: i64) {
    for hook in ["postStart", "preStop"].into_iter().filter_map(|name| container.at("lifecycle").at(name).if_set()) {
        hook.exactly_one("handler type", [EXEC, HTTP_GET, TCP_SOCKET, SLEEP]);
        let fits = (0..=grace_period).contains(&hook.at("sleep").at("seconds").int());
        hook.at("sleep").must(fits, format_args!("must last from 0 to {grace_period} seconds, the Pod's grace period"));
    }
    for name in ["livenessProbe", "startupProbe"] {
        let threshold = container.at(name).with(probe).at("successThreshold");
        threshold.must(threshold.int() == 1, "must be 1");
    }
    let readiness = container.at("readinessProbe").with(probe);
    readiness.at("terminationGracePeriodSeconds").must(false, "a readiness probe terminates nothing");
}

fn probe(probe: Cursor) {
    probe.exactly_one("handler type", [EXEC, HTTP_GET, TCP_SOCKET, GRPC]);
    for field in ["initialDelaySeconds", "timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold"] {
        probe.at(field).at_least(0);
    }
    probe.at("terminationGracePeriodSeconds").at_least(1);
}

fn http_get(action: Cursor) {
    action.at("port").with(port_number_or_name);
    action.at("scheme").one_of(&["HTTP", "HTTPS"]);
    let headers = action.at("httpHeaders");
    for name in headers.items().map(|header| header.at("name").str()) {
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            headers.invalid_part(name, "a header's name must consist of letters, digits or '-'");
        }
    }
}
