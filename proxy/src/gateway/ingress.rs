//! Which Ingress rule a request falls under.
//!
//! All Ingresses are read as one list of rules, whatever their class. Of those that match, a host that is spelt out
//! beats a wildcard, then the longer path wins, then `Exact`, then the older Ingress. Paths are compared by their
//! segments, so `/api` matches `/api/users` and not `/apiary`.

use std::borrow::Cow;
use std::cmp::Reverse;

use kicksled_model::api::{HTTPIngressPath, Ingress, IngressBackend, Resource};
use kicksled_store::{Key, Prefix};
use percent_encoding::percent_decode_str;

use super::backends::{Backends, title};
use super::refusal::Refusal;
use crate::{Snapshot, directory};

/// Oldest first.
pub(super) struct Ingresses(Vec<(Key, Ingress)>);

/// A backend, and the Ingress that names it.
pub(super) struct Choice<'a>(&'a Key, &'a IngressBackend);

impl Ingresses {
    pub(super) fn of(snapshot: &Snapshot) -> Self {
        let entries = snapshot.under(&Prefix::collection(Ingress::COLLECTION));
        let mut all = Vec::from_iter(entries.map(|entry| (entry.key.clone(), Ingress::read(&entry.value))));
        all.sort_by_key(|(_, ingress)| ingress.metadata.creation_timestamp);
        Self(all)
    }

    pub(super) fn declares_host(&self, host: &str) -> bool {
        self.0.iter().any(|(_, ingress)| declares(ingress, host))
    }

    /// Where no path matches, a declared host falls to its own Ingress's default, or to an Ingress that is nothing else.
    pub(super) fn for_host(&self, host: &str, path: &str) -> Option<Choice<'_>> {
        if !self.declares_host(host) {
            return None;
        }
        self.best_rule(|pattern| covers(pattern, host), path)
            .or_else(|| self.default_of(|ingress| declares(ingress, host)))
            .or_else(|| self.default_of(|ingress| ingress.spec.rules.is_empty()))
    }

    /// The rules that name no host, and then any default: first that of an Ingress which is not about certain hosts.
    pub(super) fn for_any_host(&self, path: &str) -> Option<Choice<'_>> {
        self.best_rule(str::is_empty, path)
            .or_else(|| self.default_of(|ingress| ingress.spec.rules.iter().all(|rule| rule.host.is_empty())))
            .or_else(|| self.default_of(|_| true))
    }

    fn best_rule(&self, is_for_host: impl Fn(&str) -> bool, path: &str) -> Option<Choice<'_>> {
        let (asked, mut matching) = (Path::of(path), Vec::new());
        for (key, ingress) in &self.0 {
            for rule in ingress.spec.rules.iter().filter(|rule| is_for_host(&rule.host)) {
                for route in &rule.http.paths {
                    let rank = asked.fit(route).map(|fit| (!rule.host.starts_with('*'), fit));
                    matching.extend(rank.map(|rank| (rank, Choice(key, &route.backend))));
                }
            }
        }
        // Of equals, `min` keeps the first, where `max` would keep the last.
        matching.into_iter().min_by_key(|(rank, _)| Reverse(*rank)).map(|(_, choice)| choice)
    }

    fn default_of(&self, is_eligible: impl Fn(&Ingress) -> bool) -> Option<Choice<'_>> {
        let mut eligible = self.0.iter().filter(|(_, ingress)| is_eligible(ingress));
        eligible.find_map(|(key, ingress)| Some(Choice(key, ingress.spec.default_backend.as_ref()?)))
    }
}

impl Choice<'_> {
    pub(super) fn backends(&self, snapshot: &Snapshot) -> Result<Backends, Refusal> {
        let Self(ingress, backend) = self;
        let (name, port) = backend.service().ok_or_else(|| Refusal::NotAService(title(ingress)))?;
        Backends::of_ingress(snapshot, directory::service_key(ingress.scope(), name), &port)
            .map_err(|cause| Refusal::BrokenIngress { ingress: title(ingress), cause: cause.into() })
    }
}

fn declares(ingress: &Ingress, host: &str) -> bool {
    ingress.spec.rules.iter().any(|rule| covers(&rule.host, host))
}

/// A wildcard stands for exactly one label.
fn covers(pattern: &str, host: &str) -> bool {
    match pattern.strip_prefix("*.") {
        Some(parent) => host.split_once('.').is_some_and(|(first, rest)| !first.is_empty() && rest == parent),
        None => !pattern.is_empty() && pattern == host,
    }
}

/// A path as its backend will understand it, so that `/public/../admin` does not pass for a part of `/public`.
#[derive(PartialEq)]
struct Path<'a> {
    segments: Vec<Cow<'a, [u8]>>,
    ends_in_slash: bool,
}

impl<'a> Path<'a> {
    fn of(text: &'a str) -> Self {
        let mut segments = Vec::new();
        for segment in text.split('/').map(|segment| Cow::from(percent_decode_str(segment))) {
            match &*segment {
                b"" | b"." => {}
                b".." => drop(segments.pop()),
                _ => segments.push(segment),
            }
        }
        Self { segments, ends_in_slash: text.ends_with('/') }
    }

    /// If the route matches: how many segments it has, and whether it is exact.
    fn fit(&self, route: &HTTPIngressPath) -> Option<(usize, bool)> {
        let (pattern, is_exact) = (Path::of(&route.path), route.path_type == "Exact");
        let matches = if is_exact { *self == pattern } else { self.segments.starts_with(&pattern.segments) };
        matches.then_some((pattern.segments.len(), is_exact))
    }
}
