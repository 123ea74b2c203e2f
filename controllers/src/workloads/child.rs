//! A new object that is made from a template.

use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use kicksled_model::api::Resource;
use serde_json::Value;

/// It is edited as a `T`, and the edits are then applied to the template's own JSON. So the rest is copied exactly,
/// even a field that is set to its empty value.
#[derive(Clone)]
pub(super) struct Child<T> {
    /// The JSON, and what was read from it.
    template: Rc<(Value, T)>,
    object: T,
}

impl<T: Resource> Child<T> {
    pub(super) fn new(template: Value) -> Self {
        let object = T::deserialize(&template).expect("a stored template conforms to the schema of its children");
        Self { template: Rc::new((template, object.clone())), object }
    }

    pub(super) fn json(&self) -> Value {
        let mut tree = self.template.0.clone();
        self.object.write_changes(&self.template.1, &mut tree);
        tree
    }
}

impl<T> Deref for Child<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.object
    }
}

impl<T> DerefMut for Child<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.object
    }
}
