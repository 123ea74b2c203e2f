//! JSON patch. The `json-patch` crate follows the RFC; this puts each operation into the RFC's terms first.
//!
//! Kubernetes is more lenient in three ways. An index may be negative, and counts from the end. A missing field of
//! an object that exists reads as null, so it can be replaced, copied, and tested against null. And whatever comes
//! before a path's first slash is ignored.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, PatchOperation, RemoveOperation, ReplaceOperation, TestOperation};
use serde_json::Value;

use super::PatchError;
use crate::json::{MAX_DEPTH, too_deep};

const MAX_OPERATIONS: usize = 10_000;
/// Copying an object into itself doubles it, so thirty operations could fill the memory.
const MAX_COPIED_BYTES: usize = 3 << 20;

pub(super) fn apply(target: &mut Value, operations: &Value) -> Result<(), PatchError> {
    let operations = operations
        .as_array()
        .filter(|operations| operations.iter().all(|operation| operation.is_object() || operation.is_null()))
        .ok_or_else(|| PatchError::malformed("a JSON patch must be a list of objects, one for each operation"))?;
    if operations.len() > MAX_OPERATIONS {
        return Err(PatchError::TooLarge(format!("a JSON patch is limited to {MAX_OPERATIONS} operations")));
    }
    let mut editor = Editor { target, copied_bytes: 0 };
    for (number, operation) in (1..).zip(operations) {
        editor.perform(operation).map_err(|cause| PatchError::Inapplicable(format!("operation {number}: {cause}")))?;
    }
    Ok(())
}

struct Editor<'a> {
    target: &'a mut Value,
    copied_bytes: usize,
}

/// What a path leads to. The default is the whole object.
#[derive(Default)]
struct Location {
    path: PointerBuf,
    /// Whether it is a field of an object, present or not.
    is_field: bool,
}

impl Editor<'_> {
    fn perform(&mut self, operation: &Value) -> Result<(), String> {
        let text = |name| operation[name].as_str().ok_or_else(|| format!("{name:?} must be given, as a string"));
        let (op, path, value) = (text("op")?, text("path")?, &operation["value"]);
        match op {
            "add" => self.add(path, checked_copy(path, value)?),
            "remove" => self.remove(path).map(drop),
            "replace" => self.replace(path, checked_copy(path, value)?),
            "move" => self.relocate(text("from")?, path),
            "copy" => self.copy(text("from")?, path),
            "test" => self.test(path, value),
            _ => Err("\"op\" must be add, remove, replace, move, copy or test".into()),
        }
    }

    fn add(&mut self, path: &str, value: Value) -> Result<(), String> {
        let path = self.locate(path, true)?.path;
        self.run(PatchOperation::Add(AddOperation { path, value }))
    }

    fn remove(&mut self, path: &str) -> Result<Value, String> {
        let path = self.locate(path, false)?.path;
        let removed = self.target.pointer_mut(path.as_str()).map(Value::take).unwrap_or_default();
        self.run(PatchOperation::Remove(RemoveOperation { path })).map(|()| removed)
    }

    fn replace(&mut self, path: &str, value: Value) -> Result<(), String> {
        if path.is_empty() {
            *self.target = Some(value).filter(Value::is_object).ok_or("only an object can replace the whole object")?;
            return Ok(());
        }
        match self.locate(path, false)? {
            Location { path, is_field: true } => self.run(PatchOperation::Add(AddOperation { path, value })),
            Location { path, .. } => self.run(PatchOperation::Replace(ReplaceOperation { path, value })),
        }
    }

    fn relocate(&mut self, from: &str, path: &str) -> Result<(), String> {
        let value = self.remove(from)?;
        // Only a move downwards can nest too deep. Finding out costs as much as a copy, so it counts as one.
        if depth(path) > depth(from) {
            self.count_copy(&value)?;
            check_depth(path, &value)?;
        }
        self.add(path, value)
    }

    fn copy(&mut self, from: &str, path: &str) -> Result<(), String> {
        let Location { path: source, is_field } = self.locate(from, false)?;
        let value = self.target.pointer(source.as_str()).or(is_field.then_some(&Value::Null));
        let value = checked_copy(path, value.ok_or_else(|| missing(from))?)?;
        self.count_copy(&value)?;
        self.add(path, value)
    }

    fn test(&mut self, path: &str, value: &Value) -> Result<(), String> {
        let Location { path, is_field } = if path.is_empty() { Location::default() } else { self.locate(path, false)? };
        if is_field && value.is_null() && self.target.pointer(path.as_str()).is_none() {
            return Ok(());
        }
        self.run(PatchOperation::Test(TestOperation { path, value: value.clone() }))
    }

    fn run(&mut self, operation: PatchOperation) -> Result<(), String> {
        // "Unsafe" only in that it keeps nothing to undo a failure with.
        json_patch::patch_unsafe(self.target, &[operation]).map_err(|error| match error.kind {
            json_patch::PatchErrorKind::TestFailed => {
                format!("test failed: {:?} has another value", error.path.as_str())
            }
            _ => missing(error.path.as_str()),
        })
    }

    /// Follows a path, of which only the last step may be missing. A list has one more place for `inserting`.
    fn locate(&self, text: &str, inserting: bool) -> Result<Location, String> {
        let (_, steps) = text.split_once('/').ok_or_else(|| format!("the path {text:?} must start with '/'"))?;
        let mut steps = steps.split('/').peekable();
        let mut location = Location::default();
        let mut here = Some(&*self.target);
        while let Some(step) = steps.next() {
            let parent = here.ok_or_else(|| missing(text))?;
            location.is_field = parent.is_object();
            if let (Value::Array(items), Ok(index)) = (parent, step.parse::<isize>()) {
                let places = items.len() + usize::from(inserting && steps.peek().is_none());
                let index = if index < 0 { places.checked_add_signed(index) } else { Some(index.unsigned_abs()) };
                let index = index.ok_or_else(|| missing(text))?;
                here = items.get(index);
                location.path.push_back(index);
            } else {
                let name = step.replace("~1", "/").replace("~0", "~");
                here = parent.get(&name);
                location.path.push_back(name);
            }
        }
        Ok(location)
    }

    fn count_copy(&mut self, value: &Value) -> Result<(), String> {
        self.copied_bytes += value.to_string().len();
        if self.copied_bytes > MAX_COPIED_BYTES {
            return Err(format!("the patch copies more than the limit of {} MiB", MAX_COPIED_BYTES >> 20));
        }
        Ok(())
    }
}

fn missing(path: &str) -> String {
    format!("the path {path:?} does not exist")
}

/// A copy of `value`, if it may be put at `path`.
fn checked_copy(path: &str, value: &Value) -> Result<Value, String> {
    check_depth(path, value).map(|()| value.clone())
}

fn check_depth(path: &str, value: &Value) -> Result<(), String> {
    if depth(path) + height(value) > MAX_DEPTH { Err(too_deep()) } else { Ok(()) }
}

fn depth(path: &str) -> usize {
    path.matches('/').count()
}

fn height(value: &Value) -> usize {
    match value {
        Value::Object(fields) => 1 + fields.values().map(height).max().unwrap_or(0),
        Value::Array(items) => 1 + items.iter().map(height).max().unwrap_or(0),
        _ => 0,
    }
}
