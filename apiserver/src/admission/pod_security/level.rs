//! The standards that a namespace's labels ask for.

use std::fmt;

use serde_json::Value;

use super::pod::{Pod, Violation};
use super::{baseline, restricted};
use crate::cursor::{FieldError, Reason};

/// The labels of each mode: its level's, and its version's.
const ENFORCE: [&str; 2] = ["pod-security.kubernetes.io/enforce", "pod-security.kubernetes.io/enforce-version"];
const AUDIT: [&str; 2] = ["pod-security.kubernetes.io/audit", "pod-security.kubernetes.io/audit-version"];
const WARN: [&str; 2] = ["pod-security.kubernetes.io/warn", "pod-security.kubernetes.io/warn-version"];

/// From the most permissive to the strictest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    Privileged,
    Baseline,
    Restricted,
}

const LEVELS: [(&str, Level); 3] =
    [("privileged", Level::Privileged), ("baseline", Level::Baseline), ("restricted", Level::Restricted)];

/// A level as one release of Kubernetes defined it. It is displayed as in `baseline:v1.30`.
#[derive(Clone, Copy)]
pub(super) struct Standard {
    pub level: Level,
    /// The release's minor number, or `None` for the latest.
    pub version: Option<u64>,
}

pub(super) struct Modes {
    pub enforce: Standard,
    pub audit: Standard,
    pub warn: Standard,
}

impl Modes {
    /// Also says which labels are invalid. Only a namespace that was stored before they were validated can have one,
    /// and it then counts as absent.
    pub(super) fn from_labels<'a>(label: impl Fn(&str) -> Option<&'a str>) -> (Self, Vec<FieldError>) {
        let mut errors = Vec::new();
        let mut refuse = |key: &str, why: &str| {
            let field = format!("metadata.labels[{key}]");
            errors.push(FieldError::worded(field, Reason::Invalid, Some(&label(key).into()), why));
        };
        let [enforce, audit, mut warn] = [ENFORCE, AUDIT, WARN].map(|[level_key, version_key]| {
            let level = label(level_key).map_or(Ok(Level::Privileged), parse_level);
            let level = level.inspect_err(|why| refuse(level_key, why)).unwrap_or(Level::Privileged);
            let version = label(version_key).map_or(Ok(None), parse_version);
            Standard { level, version: version.inspect_err(|why| refuse(version_key, why)).unwrap_or_default() }
        });
        // So the author of a workload hears that its Pods will be refused.
        if label(WARN[0]).is_none() {
            warn = Standard { version: label(WARN[1]).map_or(enforce.version, |_| warn.version), ..enforce };
        }
        (Self { enforce, audit, warn }, errors)
    }
}

fn parse_level(text: &str) -> Result<Level, &'static str> {
    let found = LEVELS.iter().find(|(name, _)| *name == text);
    found.map(|(_, level)| *level).ok_or("must be one of privileged, baseline, restricted")
}

fn parse_version(text: &str) -> Result<Option<u64>, &'static str> {
    let minor = text.strip_prefix("v1.").and_then(|digits| digits.parse().ok());
    let minor = minor.filter(|minor| text == format!("v1.{minor}"));
    if minor.is_some() || text == "latest" { Ok(minor) } else { Err(r#"must be "latest" or "v1.x""#) }
}

impl Standard {
    /// `pod` is a Pod or a template.
    pub(super) fn violations(self, pod: &Value) -> Vec<Violation> {
        let checks: &[&[_]] = match self.level {
            Level::Privileged => return Vec::new(),
            Level::Baseline => &[baseline::CHECKS],
            Level::Restricted => &[baseline::CHECKS, restricted::CHECKS],
        };
        let pod = Pod::new(pod, self);
        checks.iter().copied().flatten().filter_map(|check| check(&pod)).collect()
    }

    /// In upstream's words, which follow "violates". `None` if the Pod meets the standard.
    pub(super) fn describe_violations(self, pod: &Value) -> Option<String> {
        let each = Vec::from_iter(self.violations(pod).iter().map(|it| format!("{} ({})", it.reason, it.detail)));
        (!each.is_empty()).then(|| format!("PodSecurity \"{self}\": {}", each.join(", ")))
    }
}

impl fmt::Display for Standard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (level, _) = LEVELS[self.level as usize];
        match self.version {
            Some(minor) => write!(f, "{level}:v1.{minor}"),
            None => write!(f, "{level}:latest"),
        }
    }
}
