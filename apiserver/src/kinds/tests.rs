//! What the parity cases cannot hold: where the rules differ from upstream's on purpose, what depends on the clock or
//! on a range running out, and the wording that matters.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use kicksled_model::conform;
use kicksled_model::index::{cluster_ip_key, node_port_key};
use kicksled_model::schema::Schema;
use serde_json::{Value, json};

use super::{AllocationError, Allocator, Strategy, strategy};
use crate::cursor::FieldError;

/// One kind's rules, applied in the registry's order.
struct Kind {
    strategy: &'static Strategy,
    schema: Schema<'static>,
    service_cidr: &'static str,
    taken: BTreeSet<String>,
    random: fastrand::Rng,
}

impl Kind {
    fn new(group: &str, kind: &str, plural: &str) -> Self {
        let strategy = strategy(group, "v1", plural).unwrap();
        let schema = Schema::builtin(format!("{group}/v1").trim_start_matches('/'), kind).unwrap();
        let random = fastrand::Rng::with_seed(1);
        Self { strategy, schema, service_cidr: "10.96.0.0/16", taken: BTreeSet::new(), random }
    }

    fn create(&mut self, mut object: Value) -> Result<Value, Vec<String>> {
        let lines = |errors: Vec<FieldError>| errors.iter().map(|e| format!("{}: {}", e.field, e.message)).collect();
        object["metadata"]["name"] = "a".into();
        conform(self.schema, &mut object).unwrap();
        self.strategy.default(&mut object, self.schema);
        self.strategy.prepare(&mut object, None, self.schema);
        let (service_cidr, taken) = (self.service_cidr.parse().unwrap(), &|claim: &str| self.taken.contains(claim));
        let mut allocator = Allocator::new(service_cidr, taken, &mut self.random);
        self.strategy.allocate(&mut object, None, self.schema, &mut allocator).map_err(|error| match error {
            AllocationError::Invalid(errors) => lines(errors),
            AllocationError::Exhausted(why) => vec![why],
        })?;
        conform(self.schema, &mut object).unwrap();
        let errors = self.strategy.validate(&object, None, self.schema);
        if errors.is_empty() { Ok(object) } else { Err(lines(errors)) }
    }

    fn cells(&self, object: &Value, now: Timestamp) -> Vec<Value> {
        self.strategy.cells(object, self.schema, now)
    }
}

fn services(service_cidr: &'static str) -> Kind {
    Kind { service_cidr, ..Kind::new("", "Service", "services") }
}

#[test]
fn addresses_come_from_the_upper_band_first_and_never_from_the_ends() {
    let mut services = services("10.96.0.0/27");
    let mut given = Vec::new();
    let refusal = loop {
        match services.create(json!({"spec": {"ports": [{"port": 80}]}})) {
            Ok(service) => {
                let address = service["spec"]["clusterIP"].as_str().unwrap().parse().unwrap();
                assert!(services.taken.insert(cluster_ip_key(address)));
                given.push(address.octets()[3]);
            }
            Err(refusal) => break refusal,
        }
    };
    let (first, last) = given.split_at(13);
    assert_eq!(BTreeSet::from_iter(first.to_vec()), (18..=30).collect());
    assert_eq!(BTreeSet::from_iter(last.to_vec()), (2..=17).collect());
    assert_eq!(
        refusal,
        ["failed to allocate a serviceIP: range is full; \
          delete a Service, create a ServiceCIDR, or use a larger --service-cidr than 10.96.0.0/27"]
    );
}

#[test]
fn a_range_with_no_room_is_full_from_the_start() {
    for range in ["10.96.0.0/31", "255.255.255.255/32", "0.0.0.0/32"] {
        let refusal = services(range).create(json!({"spec": {"ports": [{"port": 80}]}})).unwrap_err();
        assert!(refusal[0].contains("is full"), "{refusal:?}");
    }
}

#[test]
fn an_address_outside_the_range_is_told_how_to_get_one() {
    let refusal =
        services("127.8.0.0/20").create(json!({"spec": {"clusterIP": "10.96.0.10", "ports": [{"port": 53}]}}));
    let message = "spec.clusterIPs: Invalid value: [\"10.96.0.10\"]: failed to allocate IP 10.96.0.10: \
                   the provided network does not match the current range, 127.8.0.0/20; \
                   leave clusterIP out, create a ServiceCIDR for it, or change --service-cidr";
    assert_eq!(refusal.unwrap_err(), [message]);
}

#[test]
fn a_service_is_not_given_a_port_that_it_pins_elsewhere() {
    let mut services = services("10.96.0.0/16");
    services.taken = (30_003..=32_767).map(node_port_key).collect();
    let mut spec = json!({
        "type": "LoadBalancer",
        "externalTrafficPolicy": "Local",
        "healthCheckNodePort": 30_000,
        "ports": [{"name": "a", "port": 1}, {"name": "b", "port": 2, "nodePort": 30_001}],
    });
    assert_eq!(services.create(json!({"spec": spec})).unwrap()["spec"]["ports"][0]["nodePort"], 30_002);

    spec["ports"].as_array_mut().unwrap().push(json!({"name": "c", "port": 3}));
    assert_eq!(services.create(json!({"spec": spec})).unwrap_err(), ["failed to allocate a nodePort: range is full"]);
}

#[test]
fn an_endpoint_may_be_on_loopback_but_not_link_local_in_any_spelling() {
    let mut endpoints = Kind::new("", "Endpoints", "endpoints");
    let mut is_valid = |ip: &str| endpoints.create(json!({"subsets": [{"addresses": [{"ip": ip}]}]})).is_ok();
    assert_eq!(["127.0.0.1", "::1"].map(&mut is_valid), [true; 2]);
    assert_eq!(["169.254.1.1", "::ffff:169.254.1.1", "0.0.0.0", "::", "010.0.0.1"].map(&mut is_valid), [false; 5]);
}

#[test]
fn an_error_names_the_real_field_where_upstream_slips() {
    let service = json!({"spec": {"ports": [{"port": 80}], "loadBalancerSourceRanges": ["10.0.0.0/8"]}});
    let message = "spec.loadBalancerSourceRanges: Forbidden: may only be used when `type` is 'LoadBalancer'";
    assert_eq!(services("10.96.0.0/16").create(service).unwrap_err(), [message]);
}

#[test]
fn no_message_repeats_a_secret() {
    let data = json!({".dockerconfigjson": "hunter2", "a/b": "hunter2"});
    let secret = json!({"type": "kubernetes.io/dockerconfigjson", "stringData": data});
    let refusal = Kind::new("", "Secret", "secrets").create(secret).unwrap_err();
    assert_eq!(refusal.len(), 2);
    assert!(refusal.iter().all(|line| !line.contains("hunter2") && !line.contains("aHVudGVyMg")), "{refusal:?}");
}

#[test]
fn a_cel_rule_inside_an_alternative_is_not_structural() {
    let root = json!({"type": "object", "anyOf": [{"x-kubernetes-validations": [{"rule": "true"}]}]});
    let versions = json!([{"name": "v1", "schema": {"openAPIV3Schema": root}}]);
    let mut definitions = Kind::new("apiextensions.k8s.io", "CustomResourceDefinition", "customresourcedefinitions");
    let refusal = definitions.create(json!({"spec": {"versions": versions}})).unwrap_err();
    assert!(refusal.iter().any(|line| line.contains("anyOf[0].x-kubernetes-validations: Forbidden")), "{refusal:?}");
}

#[test]
fn a_pods_class_follows_its_resources() {
    let class = |resources: Value| {
        let pod = json!({"spec": {"containers": [{"name": "a", "image": "i", "resources": resources}]}});
        Kind::new("", "Pod", "pods").create(pod).unwrap()["status"]["qosClass"].clone()
    };
    assert_eq!(class(json!({"requests": {"cpu": "0", "ephemeral-storage": "1"}})), "BestEffort");
    assert_eq!(class(json!({"limits": {"cpu": "1"}})), "Burstable");
    assert_eq!(class(json!({"limits": {"cpu": "1", "memory": "1Ki"}, "requests": {"memory": "1024"}})), "Guaranteed");
}

#[test]
fn ages_keep_two_or_three_figures() {
    let map = json!({"metadata": {"creationTimestamp": "1970-01-01T00:00:00Z"}});
    let (minute, hour, day) = (60, 3600, 86_400);
    for (seconds, age) in [
        (-2, "<invalid>"),
        (-1, "0s"),
        (119, "119s"),
        (120, "2m"),
        (599, "9m59s"),
        (179 * minute + 59, "179m"),
        (7 * hour + 59 * minute, "7h59m"),
        (47 * hour + minute, "47h"),
        (2 * day + 3 * hour, "2d3h"),
        (729 * day, "729d"),
        (731 * day, "2y1d"),
        (3000 * day, "8y"),
    ] {
        let now = Timestamp::UNIX_EPOCH + SignedDuration::from_secs(seconds);
        assert_eq!(Kind::new("", "ConfigMap", "configmaps").cells(&map, now)[2], age);
    }
}

#[test]
fn a_pods_row_tells_what_holds_it_up() {
    let row = |init: Value, main: Value| {
        let spec = json!({"initContainers": [{"name": "a"}, {"name": "b"}], "containers": [{"name": "c"}]});
        let status = json!({"phase": "Running", "initContainerStatuses": init, "containerStatuses": [main]});
        let now = Timestamp::UNIX_EPOCH + SignedDuration::from_secs(5);
        Kind::new("", "Pod", "pods").cells(&json!({"spec": spec, "status": status}), now)[1..4].to_vec()
    };
    let done = json!({"restartCount": 7, "state": {"terminated": {"exitCode": 0}}});
    let running = json!({"ready": true, "state": {"running": {}}});
    let crashing = json!({
        "restartCount": 2,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"finishedAt": "1970-01-01T00:00:00Z"}},
    });
    assert_eq!(row(json!([done, running]), json!({})), ["0/1", "Init:1/2", "7"]);
    assert_eq!(row(json!([crashing]), json!({})), ["0/1", "Init:CrashLoopBackOff", "2 (5s ago)"]);
    assert_eq!(row(json!([done, done]), crashing), ["0/1", "CrashLoopBackOff", "2 (5s ago)"]);
    assert_eq!(row(json!([done, done]), running), ["1/1", "Running", "0"]);
}

#[test]
fn the_docs_call_a_kind_only_stored_exactly_when_it_has_no_validation_and_is_not_acted_on() {
    let docs = include_str!("../../../docs/kinds.md");
    for kind in crate::Catalog::builtin().kinds().filter(|kind| kind.resource.verbs.contains(&"watch")) {
        let group = if kind.resource.group.is_empty() { "core" } else { &kind.resource.group };
        let says = |level| docs.contains(&format!("| {} | {group} | {level} |", kind.resource.kind));
        let is_unchecked = std::ptr::fn_addr_eq(kind.strategy.validate, Strategy::NONE.validate);

        assert!(says("acted on") || says(if is_unchecked { "only stored" } else { "validated" }), "{kind}");
    }
}
