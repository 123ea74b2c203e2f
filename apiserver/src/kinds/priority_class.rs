//! PriorityClass: a name for a Pod's priority. The highest values are kept for two classes of the system's own.

use kicksled_model::well_known::SYSTEM_PRIORITIES;

use super::{Column, Strategy};
use crate::cursor::Cursor;

const HIGHEST_FOR_USERS: i64 = 1_000_000_000;

pub(super) static STRATEGY: Strategy = Strategy {
    generation: Some(|_, _| false),
    default: |mut class| _ = class.default("preemptionPolicy", "PreemptLowerPriority"),
    validate,
    permanent: &[SYSTEM_PRIORITIES[0].0, SYSTEM_PRIORITIES[1].0],
    columns: &[
        Column::NAME,
        Column::new("Value", |class, _| class.at("value").into()).integer(),
        Column::new("Global-Default", |class, _| class.at("globalDefault").is_true().into()).boolean(),
        Column::AGE,
        Column::new("PreemptionPolicy", |class, _| class.at("preemptionPolicy").into()),
    ],
    ..Strategy::NONE
};

fn validate(class: Cursor, old: Option<Cursor>) {
    let (name, value, policy) = (class.at("metadata").at("name"), class.at("value"), class.at("preemptionPolicy"));
    if let Some(old) = old {
        value.only_if(value.equals(old.at("value")), "may not be changed in an update.");
        policy.immutable(old.at("preemptionPolicy"));
        return;
    }
    if name.str().starts_with("system-") {
        let is_genuine = SYSTEM_PRIORITIES.contains(&(name.str(), value.int())) && !class.at("globalDefault").is_true();
        name.only_if(is_genuine, "names that start with system- are kept for the system's own classes");
    } else {
        value.only_if(value.int() <= HIGHEST_FOR_USERS, format_args!("may be at most {HIGHEST_FOR_USERS}"));
    }
    policy.required().one_of(&["PreemptLowerPriority", "Never"]);
}
