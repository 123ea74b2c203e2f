//! Lets a Pod stay for a while on a node that is not ready or unreachable, unless it has its own toleration for that.

use kicksled_model::json::items;
use kicksled_model::well_known::default_tolerations;
use serde_json::Value;

use super::fields::add_once;
use super::{Attributes, Context, Plugin, Stop};

pub(super) struct DefaultTolerationSeconds;

impl Plugin for DefaultTolerationSeconds {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.saves("pods")
    }

    fn mutate(&self, _: &Attributes<'_>, pod: &mut Value, _: &mut Context<'_>) -> Result<(), Stop> {
        for default in default_tolerations() {
            let covers =
                |given: &Value| ["key", "effect"].iter().all(|it| given[it].is_null() || given[it] == default[it]);
            if !items(&pod["spec"]["tolerations"]).any(covers) {
                add_once(&mut pod["spec"]["tolerations"], default);
            }
        }
        Ok(())
    }
}
