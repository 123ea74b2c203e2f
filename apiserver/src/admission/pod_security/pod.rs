//! A Pod as the checks see it, and how they word what they find.

use std::collections::BTreeSet;

use kicksled_model::json::{items, text};
use serde_json::Value;

use super::level::{Level, Standard};
use crate::admission::CONTAINER_LISTS;

pub(super) type Check = fn(&Pod<'_>) -> Option<Violation>;

/// A check that a Pod has failed. Tools match upstream's phrases for both parts.
pub(super) struct Violation {
    pub reason: &'static str,
    pub detail: String,
}

pub(super) fn violation(reason: &'static str, detail: String) -> Option<Violation> {
    Some(Violation { reason, detail })
}

/// A Pod or a template, and the standard that it is held to.
pub(super) struct Pod<'a> {
    pub annotations: &'a Value,
    pub spec: &'a Value,
    pub containers: Vec<&'a Value>,
    standard: Standard,
}

/// The containers, volumes or security contexts that break a check, and the values that they do it with.
#[derive(Default)]
pub(super) struct Offenders<'a> {
    has_pod: bool,
    pub names: Vec<&'a str>,
    pub values: BTreeSet<String>,
}

impl<'a> Pod<'a> {
    pub(super) fn new(pod: &'a Value, standard: Standard) -> Self {
        let containers = CONTAINER_LISTS.iter().flat_map(|list| items(&pod["spec"][list])).collect();
        Self { annotations: &pod["metadata"]["annotations"], spec: &pod["spec"], containers, standard }
    }

    /// Whether the standard is that of Kubernetes 1.`minor` or a later one.
    pub(super) fn since(&self, minor: u64) -> bool {
        self.standard.version.is_none_or(|version| version >= minor)
    }

    pub(super) fn is_restricted(&self) -> bool {
        self.standard.level == Level::Restricted
    }

    /// Whether a restricted check of Linux's settings applies, given the release that added it.
    pub(super) fn is_restricted_on_linux_since(&self, minor: u64) -> bool {
        self.is_restricted() && self.since(minor) && !(self.since(25) && self.spec["os"]["name"] == "windows")
    }

    /// `None` if `bad_values` finds nothing in any container.
    pub(super) fn containers_with<I>(&self, bad_values: impl Fn(&'a Value) -> I) -> Option<Offenders<'a>>
    where
        I: IntoIterator<Item: ToString>,
    {
        Offenders::among(self.containers.iter().copied(), bad_values)
    }

    /// As in `containers "a", "b"`, for those whose security context is bad.
    pub(super) fn containers_where(&self, is_bad: impl Fn(&Value) -> bool) -> Option<String> {
        self.containers_with(|container| is_bad(&container["securityContext"]).then_some("")).map(|it| it.who())
    }

    /// For the security contexts of the Pod and of its containers.
    pub(super) fn contexts_with(&self, bad_value: impl Fn(&'a Value) -> Option<&'a str>) -> Option<Offenders<'a>> {
        let containers = self.containers_with(|container| bad_value(&container["securityContext"]));
        let Some(value) = bad_value(&self.spec["securityContext"]) else { return containers };
        let mut all = Offenders { has_pod: true, ..containers.unwrap_or_default() };
        all.values.insert(value.to_owned());
        Some(all)
    }

    /// As in `pod and container "a"`.
    pub(super) fn contexts_where(&self, is_bad: impl Fn(&Value) -> bool) -> Option<String> {
        self.contexts_with(|context| is_bad(context).then_some("")).map(|it| it.who())
    }

    /// The contexts that choose a seccomp or AppArmor profile which confines nothing.
    pub(super) fn unconfined(&self, profile: &str) -> Option<Offenders<'a>> {
        let is_bad = |chosen: &&str| !matches!(*chosen, "RuntimeDefault" | "Localhost");
        self.contexts_with(|context| context.get(profile).map(|it| text(&it["type"])).filter(is_bad))
    }
}

impl<'a> Offenders<'a> {
    pub(super) fn among<I>(all: impl Iterator<Item = &'a Value>, bad_values: impl Fn(&'a Value) -> I) -> Option<Self>
    where
        I: IntoIterator<Item: ToString>,
    {
        let mut found = Self::default();
        for one in all {
            let mut values = bad_values(one).into_iter().peekable();
            found.names.extend(values.peek().map(|_| text(&one["name"])));
            found.values.extend(values.map(|value| value.to_string()));
        }
        (!found.names.is_empty()).then_some(found)
    }

    /// As in `pod and containers "a", "b"`.
    pub(super) fn who(&self) -> String {
        let containers = (!self.names.is_empty()).then(|| self.named("container"));
        Vec::from_iter(self.has_pod.then(|| "pod".to_owned()).into_iter().chain(containers)).join(" and ")
    }

    /// As in `volumes "a", "b"`.
    pub(super) fn named(&self, noun: &str) -> String {
        format!("{} {}", plural(noun, self.names.len()), quoted(&self.names))
    }

    /// As in `container "a" uses hostPorts`, before the values.
    pub(super) fn using(&self, noun: &str, what: &str) -> String {
        let verb = if self.names.len() == 1 { "uses" } else { "use" };
        format!("{} {verb} {}", self.named(noun), plural(what, self.values.len()))
    }
}

pub(super) fn plural(noun: &str, count: usize) -> String {
    if count == 1 { noun.to_owned() } else { format!("{noun}s") }
}

pub(super) fn quoted(words: impl IntoIterator<Item: AsRef<str>>) -> String {
    Vec::from_iter(words.into_iter().map(|word| format!("\"{}\"", word.as_ref()))).join(", ")
}
