//! What rules find, and where they found it.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Display};

use kicksled_model::field_error::{FieldError, Reason, abridged};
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

impl Cursor<'_> {
    /// Each error costs a search of the object, so `error` is not called once there are enough.
    pub(super) fn add_error(self, error: impl FnOnce(String) -> FieldError) {
        let Some(report) = self.report else { return };
        report.found.set(report.found() + 1);
        if report.found() > FieldError::MAX_REPORTED {
            return;
        }
        let mut error = error(report.path_to(self));
        // This is what upstream calls the object as a whole.
        if error.field.is_empty() {
            error.field = "[]".to_owned();
        }
        report.errors.borrow_mut().push(error);
    }

    /// Applies rules, and rewrites this field's path in what they find.
    pub(crate) fn renamed(self, rename: impl FnOnce(&str) -> String, rules: impl FnOnce(Self)) {
        let Some(report) = self.report else { return };
        let before = report.errors.borrow().len();
        rules(self);
        let mut errors = report.errors.borrow_mut();
        if errors.len() > before {
            let path = report.path_to(self);
            let name = rename(&path);
            for error in errors[before..].iter_mut().filter(|error| error.field.starts_with(&path)) {
                error.field.replace_range(..path.len(), &name);
            }
        }
    }
}

/// Rules that warn are written like rules that refuse. A warning reads `FIELD: MESSAGE`.
impl<'a> Cursor<'a> {
    /// Runs rules on an object, and returns their warnings.
    pub(crate) fn warnings(object: &Value, schema: Schema<'_>, rules: impl FnOnce(Cursor<'_>)) -> Vec<String> {
        let text =
            |FieldError { field, message, .. }| if field == "[]" { message } else { format!("{field}: {message}") };
        Cursor::check(object, schema, rules).into_iter().map(text).collect()
    }

    /// On the object as a whole, the warning is only the message.
    pub(crate) fn warn(self, message: impl Display) {
        self.add_error(|field| FieldError::new(field, Reason::Invalid, message.to_string()));
    }

    pub(crate) fn warn_if_set(self, message: impl Display) {
        if self.is_set() {
            self.warn(message);
        }
    }

    pub(crate) fn warn_without_path(self, message: impl Display) {
        self.add_error(|_| FieldError::new("", Reason::Invalid, message.to_string()));
    }

    /// This field's path, which is searched for only if it is displayed.
    pub(crate) fn path(self) -> impl Display + use<'a> {
        FieldPath(self)
    }
}

struct FieldPath<'a>(Cursor<'a>);

impl Display for FieldPath<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.report.map(|report| report.path_to(self.0)).unwrap_or_default())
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
