//! Validation for kinds whose objects a data directory may hold from before they were validated.

use kicksled_model::json::text;
use kicksled_model::schema::Schema;

use crate::cursor::Cursor;

/// Applies rules to a whole object. An update is refused only for errors that the stored object does not have too.
pub(super) fn ratchet(object: Cursor, old: Option<Cursor>, rules: fn(Cursor)) {
    let schema = |old: &Cursor| Schema::builtin(text(&old.value()["apiVersion"]), text(&old.value()["kind"]));
    let (Some(old), Some(schema)) = (old, old.as_ref().and_then(schema)) else { return rules(object) };
    let [errors, known] = [object.value(), old.value()].map(|it| Cursor::check(it, schema, rules));
    errors.into_iter().filter(|error| !known.contains(error)).for_each(|error| object.include(error));
}
