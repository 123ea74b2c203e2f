//! How many requests there have been, and how long they took.
//!
//! A client chooses its path, so a path becomes labels only if it names a resource that is served. All other requests
//! share a few series, and the number of series is bounded even if custom kinds come and go.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Instant;

use axum::http::{HeaderMap, Method, StatusCode, header};
use kicksled_model::schema::{RESOURCES, Resource};
use kicksled_store::lock;

use super::Exposition;
use crate::Api;
use crate::http::request_info::{RequestInfo, Verb};

/// Upstream's bounds, in seconds.
const BUCKETS: [f64; 23] = [
    0.005, 0.025, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0, 1.25, 1.5, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0, 10.0, 15.0, 20.0, 30.0,
    45.0, 60.0,
];

const MAX_SERIES: usize = 5000;

/// These paths are shown in the label `subresource`, as upstream shows them.
const LABELLED_PATHS: [&str; 8] =
    ["/api", "/apis", "/healthz", "/livez", "/metrics", "/metrics/slis", "/readyz", "/version"];

#[derive(Default)]
pub(in crate::http) struct RequestMetrics(Mutex<BTreeMap<Labels, Series>>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Labels {
    verb: &'static str,
    scope: &'static str,
    is_dry_run: bool,
    /// The group, version, resource and subresource, joined by spaces.
    path: String,
}

#[derive(Clone, Default)]
struct Series {
    by_code: BTreeMap<u16, u64>,
    /// How many requests fell in each bucket and no earlier one.
    buckets: [u64; BUCKETS.len()],
    seconds: f64,
}

/// A request that has begun.
pub(in crate::http) struct Observation {
    labels: Labels,
    began: Instant,
}

impl Observation {
    pub(in crate::http) fn begin(info: &RequestInfo, headers: &HeaderMap) -> Self {
        let scope = match info {
            RequestInfo { non_resource_path: Some(_), .. } => "",
            _ if !info.name.is_empty() || info.verb == Some(Verb::Create) => "resource",
            _ if !info.namespace.is_empty() => "namespace",
            _ => "cluster",
        };
        let subresource = info.non_resource_path.as_ref().unwrap_or(&info.subresource);
        let path = [&info.group, &info.version, &info.resource, subresource].map(String::as_str).join(" ");
        let is_dry_run = info.params.text("dryRun") == Some("All");
        Self { labels: Labels { verb: verb(info, headers), scope, is_dry_run, path }, began: Instant::now() }
    }
}

impl RequestMetrics {
    /// Called when the response begins.
    pub(in crate::http) fn record(&self, api: &Api, Observation { mut labels, began }: Observation, code: StatusCode) {
        let seconds = began.elapsed().as_secs_f64();
        if let Some(series) = lock(&self.0).get_mut(&labels) {
            return series.add(code, seconds);
        }
        let is_served = is_served(api, &labels.path);
        let mut all = lock(&self.0);
        if !is_served || all.len() >= MAX_SERIES {
            labels.path.clear();
        }
        all.entry(labels).or_default().add(code, seconds);
    }

    pub(super) fn write(&self, out: &mut Exposition) {
        let all = lock(&self.0).clone();
        out.family("apiserver_request_total", "counter", "The requests that have been answered.");
        for (labels, series) in &all {
            for (code, count) in &series.by_code {
                out.sample(&format!(r#"code="{code}",{}"#, labels.text()), count);
            }
        }
        out.family("apiserver_request_duration_seconds", "histogram", "The time until a response began.");
        for (labels, series) in &all {
            let (labels, total, mut count) = (labels.text(), series.by_code.values().sum::<u64>(), 0);
            for (bound, more) in BUCKETS.iter().zip(series.buckets) {
                count += more;
                out.suffixed_sample("_bucket", &format!(r#"{labels},le="{bound}""#), count);
            }
            out.suffixed_sample("_bucket", &format!(r#"{labels},le="+Inf""#), total);
            out.suffixed_sample("_sum", &labels, series.seconds);
            out.suffixed_sample("_count", &labels, total);
        }
    }
}

impl Series {
    fn add(&mut self, code: StatusCode, seconds: f64) {
        *self.by_code.entry(code.as_u16()).or_default() += 1;
        self.seconds += seconds;
        if let Some(bucket) = BUCKETS.iter().position(|&bound| seconds <= bound) {
            self.buckets[bucket] += 1;
        }
    }
}

impl Labels {
    fn text(&self) -> String {
        let (Self { verb, scope, .. }, [group, version, resource, subresource]) = (self, parts(&self.path));
        let component = if scope.is_empty() { "" } else { "apiserver" };
        let dry_run = if self.is_dry_run { "All" } else { "" };
        format!(
            r#"component="{component}",dry_run="{dry_run}",group="{group}",resource="{resource}",scope="{scope}",subresource="{subresource}",verb="{verb}",version="{version}""#
        )
    }
}

fn parts(path: &str) -> [&str; 4] {
    let mut parts = path.splitn(4, ' ');
    [(); 4].map(|()| parts.next().unwrap_or_default())
}

fn is_served(api: &Api, path: &str) -> bool {
    let [group, version, plural, subresource] = parts(path);
    if [group, version, plural] == ["", "", ""] {
        return LABELLED_PATHS.contains(&subresource);
    }
    let is_it = |resource: &Resource| {
        (&*resource.group, &*resource.version, &*resource.plural) == (group, version, plural)
            && (subresource.is_empty() || resource.subresources.iter().any(|known| known.name == subresource))
    };
    RESOURCES.iter().any(is_it)
        || api.catalog().by_path(group, version, plural).is_some_and(|kind| is_it(&kind.resource))
}

fn verb(info: &RequestInfo, headers: &HeaderMap) -> &'static str {
    let is_apply =
        || headers.get(header::CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"application/apply-patch"));
    match (info.verb, &info.method) {
        _ if matches!(&*info.subresource, "attach" | "exec" | "log" | "portforward" | "proxy") => "CONNECT",
        (Some(Verb::List), _) => "LIST",
        (Some(Verb::Watch), _) => "WATCH",
        (_, &Method::GET | &Method::HEAD) => "GET",
        (_, &Method::POST) => "POST",
        (_, &Method::PUT) => "PUT",
        (_, &Method::PATCH) if is_apply() => "APPLY",
        (_, &Method::PATCH) => "PATCH",
        (_, &Method::DELETE) => "DELETE",
        _ => "other",
    }
}
