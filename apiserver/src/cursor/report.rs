//! What rules find, and where they found it.

use std::cell::{Cell, RefCell};

use kicksled_model::field_error::{FieldError, abridged};
use kicksled_model::schema::Schema;
use serde_json::Value;

use super::Cursor;

/// The errors of one object.
pub(super) struct Report<'a> {
    root: &'a Value,
    schema: Schema<'a>,
    errors: RefCell<Vec<FieldError>>,
    /// Keeps counting after `errors` is full.
    found: Cell<usize>,
}

impl<'a> Report<'a> {
    pub(super) fn new(root: &'a Value, schema: Schema<'a>) -> Self {
        Self { root, schema, errors: RefCell::default(), found: Cell::new(0) }
    }

    pub(super) fn into_errors(self) -> Vec<FieldError> {
        let mut distinct = Vec::new();
        for error in self.errors.into_inner() {
            if !distinct.contains(&error) {
                distinct.push(error);
            }
        }
        distinct
    }

    pub(super) fn found(&self) -> usize {
        self.found.get()
    }

    /// Each error costs a search of the object, so `error` is not called once there are enough.
    pub(super) fn record(&self, place: Cursor<'_>, error: impl FnOnce(String) -> FieldError) {
        self.found.set(self.found() + 1);
        if self.found() > FieldError::MAX_REPORTED {
            return;
        }
        let mut error = error(self.path_to(place));
        // This is what upstream calls the object as a whole.
        if error.field.is_empty() {
            error.field = "[]".to_owned();
        }
        self.errors.borrow_mut().push(error);
    }

    /// Runs rules, and gives another name to `place` in what they find.
    pub(super) fn renaming(&self, place: Cursor<'_>, name: impl FnOnce(&str) -> String, rules: impl FnOnce()) {
        let before = self.errors.borrow().len();
        rules();
        let mut errors = self.errors.borrow_mut();
        if errors.len() > before {
            let path = self.path_to(place);
            let name = name(&path);
            for error in &mut errors[before..] {
                error.field =
                    error.field.strip_prefix(&path).map_or(error.field.clone(), |rest| format!("{name}{rest}"));
            }
        }
    }

    fn path_to(&self, place: Cursor<'_>) -> String {
        let back = reverse_path(self.root, place.reached).unwrap_or_default();
        let steps = back.into_iter().rev().chain(place.beyond.into_iter().flatten().map(PathSegment::Name));
        let (mut path, mut schema) = (String::new(), Some(self.schema));
        let mut value = self.root;
        for step in steps {
            // Only a map has a field for every name, even the empty one.
            let in_map = schema.is_some_and(|schema| !schema.is_free_form() && schema.field("").is_some());
            path += &match step {
                PathSegment::Index(index) => format!("[{index}]"),
                PathSegment::Name(key) if in_map => format!("[{}]", abridged(key)),
                PathSegment::Name(field) if path.is_empty() => field.to_owned(),
                PathSegment::Name(field) => format!(".{field}"),
            };
            (value, schema) = match step {
                PathSegment::Index(index) => (&value[index], schema.and_then(Schema::items)),
                PathSegment::Name(name) => (&value[name], schema.and_then(|schema| schema.field(name))),
            };
            schema = schema.map(|schema| schema.taken_by(value));
        }
        path
    }
}

#[derive(Clone, Copy)]
enum PathSegment<'a> {
    Name(&'a str),
    Index(usize),
}

/// The steps that lead from `from` to the very value `to`, last step first. Conformed trees are shallow.
fn reverse_path<'a>(from: &'a Value, to: &Value) -> Option<Vec<PathSegment<'a>>> {
    let through = |step, child| {
        let mut way = reverse_path(child, to)?;
        way.push(step);
        Some(way)
    };
    match from {
        _ if std::ptr::eq(from, to) => Some(Vec::new()),
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(index, item)| through(PathSegment::Index(index), item))
        }
        Value::Object(fields) => fields.iter().find_map(|(name, field)| through(PathSegment::Name(name), field)),
        _ => None,
    }
}
