//! Status conditions in a JSON tree, for a kind that has no [API type](crate::api).

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::time;

/// Sets one condition of a status, and leaves the others alone. `why` is a reason and a message. Setting what is
/// already so changes nothing, not even the time.
pub fn set(status: &mut Value, r#type: &str, holds: bool, why: Option<(&str, &str)>, now: Timestamp) {
    let mut conditions =
        if let Value::Array(conditions) = status["conditions"].take() { conditions } else { Vec::new() };
    let index = conditions.iter().position(|condition| condition["type"] == r#type).unwrap_or_else(|| {
        conditions.push(json!({"type": r#type}));
        conditions.len() - 1
    });
    let (condition, state) = (&mut conditions[index], if holds { "True" } else { "False" });
    if condition["status"] != state {
        (condition["status"], condition["lastTransitionTime"]) = (state.into(), time::seconds(now).into());
    }
    if let Some((reason, message)) = why {
        (condition["reason"], condition["message"]) = (reason.into(), message.into());
    } else if let Some(fields) = condition.as_object_mut() {
        fields.retain(|name, _| name != "reason" && name != "message");
    }
    status["conditions"] = conditions.into();
}
