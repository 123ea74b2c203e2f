//! A definition's `additionalPrinterColumns`.

use jiff::Timestamp;
use kicksled_model::json::text;
use kicksled_model::jsonpath::JsonPath;
use serde_json::{Value, json};

use super::Custom;
use crate::kinds::age;

pub(super) struct PrinterColumn {
    /// As a Table has it.
    heading: Value,
    /// A definition is not refused for a path that cannot be parsed. The column is just empty.
    path: Option<JsonPath>,
}

impl PrinterColumn {
    pub(super) fn all_of(declared: &[Value]) -> Vec<Self> {
        let name = json!({"name": "Name", "type": "string", "format": "name", "jsonPath": ".metadata.name"});
        let age = json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"});
        let all = [&name].into_iter().chain(declared).chain(declared.is_empty().then_some(&age));
        all.map(Self::new).collect()
    }

    fn new(declared: &Value) -> Self {
        let mut heading = json!({"priority": declared["priority"].as_i64().unwrap_or(0)});
        for field in ["name", "type", "format", "description"] {
            heading[field] = text(&declared[field]).into();
        }
        Self { heading, path: text(&declared["jsonPath"]).parse().ok() }
    }

    /// The first value that the path finds, if it is of the column's type.
    fn cell(&self, object: &Value, now: Timestamp) -> Option<Value> {
        let found = *self.path.as_ref()?.find(object).first()?;
        match (text(&self.heading["type"]), found) {
            ("string", Value::String(_)) | ("boolean", Value::Bool(_)) | ("number", Value::Number(_)) => {
                Some(found.clone())
            }
            ("string", Value::Null) => Some("<no value>".into()),
            ("string", _) => Some(found.to_string().into()),
            ("integer", _) => found.as_i64().or(found.as_f64().map(|number| number as i64)).map(Value::from),
            ("date", _) if found == "" => Some(age(None, now).into()),
            ("date", Value::String(time)) => {
                Some(time.parse().map_or_else(|_| "<invalid>".to_owned(), |time| age(Some(time), now)).into())
            }
            _ => None,
        }
    }
}

impl Custom {
    pub(crate) fn columns(&self) -> Value {
        self.compiled().columns.iter().map(|column| column.heading.clone()).collect()
    }

    pub(crate) fn cells(&self, object: &Value, now: Timestamp) -> Vec<Value> {
        self.compiled().columns.iter().map(|column| column.cell(object, now).unwrap_or_default()).collect()
    }
}
