//! Status conditions, which remember when they last changed.

use jiff::Timestamp;

use super::Condition;

/// The conditions of a status, of which there is one for each type.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn get(&self, r#type: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == r#type)
    }

    pub fn is_true(&self, r#type: &str) -> bool {
        self.0.iter().any(|condition| condition.r#type == r#type && condition.status == "True")
    }

    /// The condition of this type, which is added if there is none.
    pub fn entry(&mut self, r#type: &str) -> &mut Condition {
        let index = self.0.iter().position(|condition| condition.r#type == r#type).unwrap_or_else(|| {
            self.0.push(Condition { r#type: r#type.into(), ..Condition::default() });
            self.0.len() - 1
        });
        &mut self.0[index]
    }

    /// `why` is a reason and a message. Setting what is already so changes nothing, not even the time.
    pub fn set(&mut self, r#type: &str, holds: bool, why: Option<(&str, &str)>, now: Timestamp) -> &mut Condition {
        let (condition, status) = (self.entry(r#type), if holds { "True" } else { "False" });
        if condition.status != status {
            (condition.status, condition.last_transition_time) = (status.into(), Some(now));
        }
        let (reason, message) = why.unwrap_or_default();
        (condition.reason, condition.message) = (reason.into(), message.into());
        condition
    }

    pub fn remove(&mut self, r#type: &str) {
        self.0.retain(|condition| condition.r#type != r#type);
    }
}
