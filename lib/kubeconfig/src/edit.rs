//! Changes what a YAML text says, and keeps its comments, order and layout.

use std::io;

use kicksled_model::yaml;
use serde_json::{Map, Value};
use yaml_edit::{Document, Mapping, Sequence, YamlFile, YamlNode};

/// `text`, with as little changed as makes it say `wanted`.
pub(super) fn rewrite(text: &str, wanted: &Value) -> io::Result<String> {
    let read = |text: &str| yaml::parse(text.as_bytes()).ok().map(|parsed| parsed.value);
    let found = read(text).unwrap_or_default();
    if found == *wanted {
        return Ok(text.to_owned());
    } else if serde_json::from_str::<Value>(text).is_ok() {
        // kubectl takes no YAML within a file that begins as JSON.
        return Ok(format!("{wanted:#}\n"));
    }
    let edit = || {
        let file: YamlFile = text.parse().ok()?;
        let root = file.documents().find_map(|document| document.as_mapping())?;
        edit_mapping(&root, found.as_object()?, wanted.as_object()?)?;
        Some(file.to_string())
    };
    // An edit could reach further than was meant, as through an anchor.
    let why =
        "its YAML cannot be edited without changing other entries; write it without anchors, or choose another path";
    edit().filter(|edited| read(edited).as_ref() == Some(wanted)).ok_or_else(|| io::Error::other(why))
}

fn edit_mapping(mapping: &Mapping, found: &Map<String, Value>, wanted: &Map<String, Value>) -> Option<()> {
    for key in found.keys().filter(|key| !wanted.contains_key(*key)) {
        mapping.remove(key.as_str());
    }
    for (key, value) in wanted.iter().filter(|(key, value)| found.get(*key) != Some(value)) {
        match (mapping.get(key.as_str()), found.get(key), value) {
            (Some(YamlNode::Mapping(inner)), Some(Value::Object(found)), Value::Object(wanted)) => {
                edit_mapping(&inner, found, wanted)?;
            }
            (Some(YamlNode::Sequence(list)), Some(Value::Array(found)), Value::Array(wanted))
                if [found, wanted].iter().all(|entries| entries.first().is_some_and(Value::is_object)) =>
            {
                edit_list(&list, found, wanted)?;
            }
            _ => mapping.set(key.as_str(), node(value)?),
        }
    }
    Some(())
}

/// Entries are known by their names. They keep their order, and new ones come last.
fn edit_list(list: &Sequence, found: &[Value], wanted: &[Value]) -> Option<()> {
    let (mut wanted, mut dropped) = (wanted.iter().peekable(), Vec::new());
    for (index, entry) in found.iter().enumerate() {
        match wanted.next_if(|next| next["name"] == entry["name"]) {
            Some(same) if same == entry => {}
            Some(changed) => edit_mapping(list.get(index)?.as_mapping()?, entry.as_object()?, changed.as_object()?)?,
            None => dropped.push(index),
        }
    }
    for entry in wanted {
        list.push(node(entry)?);
    }
    dropped.into_iter().rev().try_for_each(|index| list.remove(index).map(drop))
}

fn node(value: &Value) -> Option<YamlNode> {
    let holder: Document = yaml::to_string(&serde_json::json!({"value": value})).parse().ok()?;
    holder.as_mapping()?.get("value")
}
