//! Which controllers run, as `--controllers` says it.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use kicksled_controllers::Settings;
use kicksled_explain::PROXY;

/// The names that are switched off.
#[derive(Clone, Debug, Default)]
pub(crate) struct Switches(BTreeSet<&'static str>);

impl Switches {
    pub(super) fn is_on(&self, name: &str) -> bool {
        !self.0.contains(name)
    }
}

impl FromStr for Switches {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        if list == "*" {
            return Ok(Self::default());
        }
        let all = kicksled_controllers::all(&Settings::default());
        let switchable = all.iter().filter_map(|controller| Some((controller.name(), controller.switch()?)));
        let known = BTreeMap::from_iter(switchable.chain([(PROXY, PROXY)]));
        let mut given = BTreeMap::new();
        for item in list.split(',').map(str::trim).filter(|_| list.trim() != "none") {
            let (name, is_on) = item.strip_prefix('-').map_or((item, true), |name| (name, false));
            if item != "*" && !known.contains_key(name) {
                let known = Vec::from_iter(known.into_keys()).join(", ");
                return Err(format!("there is no controller {name:?}; give `*`, `none`, or some of {known}"));
            }
            // As upstream, the first mention of a name decides.
            given.entry(name).or_insert(is_on);
        }
        let is_on = |name, switch| [name, switch, "*"].into_iter().find_map(|name| given.get(name)) == Some(&true);
        Ok(Self(known.into_iter().filter(|&(name, switch)| !is_on(name, switch)).map(|(name, _)| name).collect()))
    }
}
