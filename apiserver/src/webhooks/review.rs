//! Reads a webhook's answer as upstream decodes it.
//!
//! The content type does not matter: what is not JSON is read as YAML. Unknown fields are ignored, null is the same as
//! a missing field, and a known field of the wrong type fails the call.

use kicksled_model::field_error::abridged;
use kicksled_model::json::{self, items, text};
use kicksled_model::yaml;
use serde_json::Value;

type Test = fn(&Value) -> bool;

/// The fields of an admission response, each with what it must be.
const ADMISSION_FIELDS: [(&str, &str, Test); 11] = [
    ("/uid", "a string", Value::is_string),
    ("/allowed", "true or false", Value::is_boolean),
    ("/patch", "base64 or a list of bytes", |patch| json::bytes(patch).is_some()),
    ("/patchType", "a string", Value::is_string),
    ("/warnings", "a list of strings", |list| list.as_array().is_some_and(|list| list.iter().all(is_text))),
    ("/auditAnnotations", "a map of strings", |map| map.as_object().is_some_and(|map| map.values().all(is_text))),
    ("/status", "an object", Value::is_object),
    ("/status/status", "a string", Value::is_string),
    ("/status/code", "a whole number", |code| code.as_i64().is_some_and(|code| i32::try_from(code).is_ok())),
    ("/status/message", "a string", Value::is_string),
    ("/status/reason", "a string", Value::is_string),
];

/// The response in the answer to the review that was `sent`. The older version asks less of its envelope.
pub(super) fn response(body: &[u8], sent: &Value) -> Result<Value, String> {
    let body = as_unicode(body);
    let parse = if body.trim_start().starts_with('{') { json::parse } else { yaml::parse };
    let answer = parse(body.as_bytes());
    let mut answer = answer.map_err(|why| format!("failed to call webhook: its answer is not JSON: {why}"))?.value;
    let response = &answer["response"];
    if !response.is_object() {
        return Err(invalid("webhook response was absent"));
    }
    let is_wrong =
        |(field, _, fits): &&(&str, &str, Test)| response.pointer(field).is_some_and(|it| !it.is_null() && !fits(it));
    if sent["kind"] == "AdmissionReview"
        && let Some((field, wanted, _)) = ADMISSION_FIELDS.iter().find(is_wrong)
    {
        return Err(format!("failed to call webhook: its response{} must be {wanted}", field.replace('/', ".")));
    }
    if text(&sent["apiVersion"]).ends_with("/v1") {
        let (wanted, found) = (&sent["request"]["uid"], text(&response["uid"]));
        if wanted != found {
            return Err(invalid(&format!("expected response.uid={wanted}, got {:?}", abridged(found))));
        }
        let [wanted, found] =
            [sent, &answer].map(|it| format!("{}, Kind={}", text(&it["apiVersion"]), text(&it["kind"])));
        if wanted != found {
            return Err(invalid(&format!("expected webhook response of {wanted}, got {}", abridged(&found))));
        }
    }
    Ok(answer["response"].take())
}

/// An admission response's patch, not yet parsed. The older version of the review lets a patch go without its type,
/// and ignores one from a validating webhook.
pub(crate) fn patch(response: &Value, may_patch: bool, is_strict: bool) -> Result<Option<Vec<u8>>, String> {
    let patch = json::bytes(&response["patch"]).filter(|patch| !patch.is_empty());
    match (&patch, response["patchType"].as_str()) {
        _ if !is_strict => Ok(patch.filter(|_| may_patch)),
        (None, None) => Ok(None),
        _ if !may_patch => Err(invalid("validating webhook may not return response.patch or response.patchType")),
        (Some(_), None | Some("")) => Err(invalid("webhook returned response.patch but not response.patchType")),
        (None, Some(_)) => Err(invalid("webhook returned response.patchType but not response.patch")),
        (Some(_), Some(_)) => Ok(patch),
    }
}

/// The operations of a patch, or `None` if it has none. Only an allowed request's patch is read, so a denial stands
/// whatever comes with it.
pub(crate) fn operations(patch: &[u8], response: &Value, is_strict: bool) -> Result<Option<Value>, String> {
    let is_list = |it: &Value| (it.is_array() || it.is_null()) && items(it).all(|it| it.is_object() || it.is_null());
    let operations = json::parse(as_unicode(patch).as_bytes()).ok().map(|parsed| parsed.value);
    match operations.filter(is_list) {
        None => Err("received undecodable patch in webhook response: it must be a list of operations".to_owned()),
        Some(operations) if items(&operations).len() == 0 => Ok(None),
        Some(_) if is_strict && response["patchType"] != "JSONPatch" => {
            Err(format!("unsupported patch type {:?}; use JSONPatch", abridged(text(&response["patchType"]))))
        }
        operations => Ok(operations),
    }
}

/// Go puts U+FFFD for what is not UTF-8, and for an escape that is half of a surrogate pair. JavaScript writes such an
/// escape when it cuts a message short.
fn as_unicode(json: &[u8]) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut text, mut done) = (String::from_utf8_lossy(json).into_owned(), 0);
    while let Some(start) = text.get(done..).and_then(|rest| rest.find('\\')).map(|index| done + index) {
        let next = || unit(&text[start + 6..]);
        done = start
            + match unit(&text[start..]) {
                Some(0xd800..=0xdbff) if matches!(next(), Some(0xdc00..=0xdfff)) => 12,
                Some(0xd800..=0xdfff) => {
                    text.replace_range(start + 2..start + 6, "fffd");
                    6
                }
                _ => 2,
            };
    }
    text
}

fn is_text(value: &Value) -> bool {
    value.is_string() || value.is_null()
}

fn invalid(why: &str) -> String {
    format!("received invalid webhook response: {why}")
}
