//! Validates a value against its declared schema.
//!
//! Updates are *ratcheted*: what an update leaves as it was is not checked, so a schema can be made stricter without
//! freezing the objects that were stored before. A field is paired with its old value by name, and a list's item by
//! its key. Items of other lists have no old value, so to change one is to have them all checked.

use std::collections::HashMap;

use serde_json::Value;

use super::constraint::{Constraint, Junctor};
use crate::conform::Path;
use crate::field_error::{FieldError, Reason, abridged};
use crate::schema::{Fact, NodeId, Schema};

impl Schema<'_> {
    /// The declared constraints that a pruned and defaulted value breaks. Each field is relative to `path`.
    pub fn violations(self, path: &str, value: &Value, old: Option<&Value>) -> Vec<FieldError> {
        let root = Path::ROOT;
        let mut check = Check::default();
        check.value(self, value, old, &if path.is_empty() { Path::ROOT } else { root.key(path) });
        check.errors
    }

    /// Visits each resource in a value, be it embedded or the value itself, with its path.
    pub fn each_resource(self, value: &Value, visit: &mut dyn FnMut(String, &Value)) {
        embedded(self, value, &Path::ROOT, visit);
    }
}

#[derive(Default)]
struct Check {
    errors: Vec<FieldError>,
}

impl Check {
    fn value(&mut self, schema: Schema, value: &Value, old: Option<&Value>, path: &Path) {
        let Some(declared) = schema.declared() else { return };
        if old == Some(value) || self.errors.len() >= FieldError::MAX_REPORTED {
            return;
        }
        // As upstream, a string gets only one error for its length and its pattern.
        let of_text = |it: &&Constraint| {
            value.is_string() && matches!(it, Constraint::AtMost(..) | Constraint::AtLeast(..) | Constraint::Pattern(_))
        };
        self.errors.extend(declared.constraints.iter().filter(of_text).find_map(|it| it.error(value, path)));
        for constraint in declared.constraints.iter().filter(|it| !of_text(it)) {
            match constraint {
                Constraint::Type(_) if value.is_null() && declared.is_nullable => {}
                Constraint::Type(_) | Constraint::Enum(_) => self.errors.extend(constraint.error(value, path)),
                _ if value.is_null() => {}
                Constraint::Junctor(junctor, nodes) => self.junctor(*junctor, schema, nodes, value, path),
                Constraint::NoOthers => {
                    let others = value.as_object().into_iter().flatten().filter(|(name, _)| !declared.names(name));
                    self.errors.extend(others.take(FieldError::MAX_REPORTED).map(|(name, _)| {
                        let why = format!("{} in body is a forbidden property", path.key(name));
                        FieldError::worded(path.to_string(), Reason::Invalid, Some(&name.as_str().into()), why)
                    }));
                }
                _ => self.errors.extend(constraint.error(value, path)),
            }
        }
        match value {
            Value::Object(fields) => {
                for (name, value) in fields {
                    if let Some(field) = schema.stated_field(name) {
                        self.value(field, value, old.and_then(|old| old.get(name)), &declared.step(path, name));
                    }
                }
            }
            Value::Array(list) => self.list(schema, list, old.and_then(Value::as_array), path),
            _ => {}
        }
    }

    fn list(&mut self, schema: Schema, list: &[Value], old: Option<&Vec<Value>>, path: &Path) {
        let Some(items) = schema.items() else { return };
        let old = old.map_or(&[][..], Vec::as_slice);
        let former: HashMap<_, _> = old.iter().filter_map(|item| Some((identity(schema, item)?, item))).collect();
        // A list that had duplicates already gets no error for them.
        let had_duplicates = !former.is_empty() && former.len() < old.len();
        let mut seen = HashMap::new();
        let is_keyed = schema.facts(Fact::ListMapKey).next().is_some();
        for (index, item) in list.iter().enumerate() {
            let (identity, path) = (identity(schema, item), path.index(index));
            let old = identity.as_ref().filter(|_| is_keyed).and_then(|identity| former.get(identity));
            self.value(items, item, old.copied(), &path);
            let Some(identity) = identity.filter(|_| !had_duplicates) else { continue };
            let times = seen.entry(identity.clone()).or_insert(0);
            *times += 1;
            if *times == 2 && self.errors.len() < FieldError::MAX_REPORTED {
                let shown = abridged(&identity.to_string());
                self.errors.push(FieldError::worded(format!("{path:#}"), Reason::Duplicate, None, shown));
            }
        }
    }

    /// Where none of several fits, the errors shown are those of the one that came closest.
    fn junctor(&mut self, junctor: Junctor, schema: Schema, nodes: &[NodeId], value: &Value, path: &Path) {
        let each = nodes.iter().map(|&node| {
            let mut check = Self::default();
            check.value(schema.at(node), value, None, path);
            check.errors
        });
        let each: Vec<_> = each.collect();
        let fit = each.iter().filter(|errors| errors.is_empty()).count();
        let closest = || each.iter().min_by_key(|errors| errors.len()).cloned().unwrap_or_default();
        let (demand, causes) = match junctor {
            Junctor::AllOf if fit < nodes.len() => ("validate all the schemas (allOf)", each.concat()),
            Junctor::AnyOf if fit == 0 => ("validate at least one schema (anyOf)", closest()),
            Junctor::OneOf if fit != 1 => ("validate one and only one schema (oneOf)", closest()),
            Junctor::Not if fit > 0 => ("not validate the schema (not)", Vec::new()),
            _ => return,
        };
        let why = format!("{:?} must {demand}", path.to_string());
        self.errors.push(FieldError::worded("", Reason::Invalid, Some(&"".into()), why));
        self.errors.extend(causes);
    }
}

/// What tells an item from the others, in a list whose items must differ.
fn identity(list: Schema, item: &Value) -> Option<Value> {
    match list.facts(Fact::ListType).next()? {
        "set" => Some(item.clone()),
        "map" if item.is_object() => {
            Some(list.facts(Fact::ListMapKey).filter_map(|key| Some((key, item.get(key)?.clone()))).collect())
        }
        _ => None,
    }
}

fn embedded(schema: Schema, value: &Value, path: &Path, visit: &mut dyn FnMut(String, &Value)) {
    match (value, schema.declared(), schema.items()) {
        (Value::Object(fields), Some(declared), _) => {
            if declared.is_resource {
                visit(format!("{path:#}"), value);
            }
            for (name, value) in fields {
                if let Some(field) = schema.field(name) {
                    embedded(field, value, &declared.step(path, name), visit);
                }
            }
        }
        (Value::Array(list), Some(_), Some(items)) => {
            list.iter().enumerate().for_each(|(index, item)| embedded(items, item, &path.index(index), visit));
        }
        _ => {}
    }
}
