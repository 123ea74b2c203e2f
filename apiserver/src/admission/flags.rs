//! Which admission plugins a cluster runs.

use std::collections::BTreeSet;

use super::Support::{Off, On, Unsupported};
use super::{PLUGINS, Plugin, admission_plugins};

/// Upstream's `--enable-admission-plugins` and `--disable-admission-plugins`.
#[derive(Clone, Debug, Default)]
pub struct AdmissionFlags {
    enabled: BTreeSet<String>,
    disabled: BTreeSet<String>,
}

impl AdmissionFlags {
    /// Refuses what upstream refuses, in its words.
    pub fn new(enabled: Vec<String>, disabled: Vec<String>) -> Result<Self, String> {
        let [enabled, disabled] = [enabled, disabled].map(BTreeSet::from_iter);
        for (flag, names) in [("enable", &enabled), ("disable", &disabled)] {
            if let Some(name) = names.iter().find(|name| !admission_plugins().any(|known| known == *name)) {
                return Err(format!("{flag}-admission-plugins plugin {name:?} is unknown"));
            }
        }
        let both = Vec::from_iter(enabled.intersection(&disabled).map(String::as_str)).join(" ");
        if !both.is_empty() {
            return Err(format!("[{both}] in enable-admission-plugins and disable-admission-plugins overlapped"));
        }
        Ok(Self { enabled, disabled })
    }

    /// Upstream's older flag `--admission-control`, which names all that are to run.
    pub fn only(enabled: Vec<String>) -> Result<Self, String> {
        let others = admission_plugins().map(str::to_owned).filter(|name| !enabled.contains(name)).collect();
        Self::new(enabled, others)
    }

    pub(super) fn without(disabled: &[String]) -> Self {
        Self { disabled: disabled.iter().cloned().collect(), ..Self::default() }
    }

    /// The plugins that are enabled, and that kicksled does not have.
    pub fn unsupported(&self) -> impl Iterator<Item = &'static str> {
        let missing = PLUGINS.iter().filter(|(_, support)| matches!(support, Unsupported));
        missing.map(|(name, _)| *name).filter(|name| self.enabled.contains(*name))
    }

    pub(crate) fn plugins(&self) -> Vec<&'static dyn Plugin> {
        let running = PLUGINS.iter().filter_map(|(name, support)| match support {
            On(plugin) if !self.disabled.contains(*name) => Some(*plugin),
            Off(plugin) if self.enabled.contains(*name) => Some(*plugin),
            _ => None,
        });
        running.collect()
    }
}
