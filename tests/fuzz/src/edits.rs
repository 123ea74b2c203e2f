//! Inputs of the form `[object, patch]`, and a way to mutate them that knows the schema.
//!
//! Flipping bytes would take days to spell `sessionAffinityConfig`. So most mutations walk down the kind's OpenAPI
//! schema at random, making the fields that are missing, and leave an awkward value of the right type at the end.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use fastrand::Rng;
use kicksled_model::schema::{RESOURCES, Schema};
use kicksled_model::{json, openapi};
use serde_json::{Value, json};

const NUMBERS: [i64; 9] = [0, 1, -1, 80, 30_000, 65_536, i32::MAX as i64, i32::MIN as i64, i64::MAX];
/// Separated by spaces. The first is empty.
const WORDS: &str = " a b web http é a/b .. * 1 50% TCP UDP None NodePort LoadBalancer ExternalName ClientIP Local \
    Always True Ready Failed In Exists IPv4 IPv6 FQDN 10.96.0.9 10.0.0.0/8 ::1 cpu 1.5Gi aGk= 2024-05-06T07:08:09Z \
    2024-05-06T07:08:09.000001Z 0001-01-01T00:00:00Z $serde_json::private::RawValue";

/// Every type's OpenAPI schema, by its name.
static TYPES: LazyLock<Value> = LazyLock::new(|| {
    openapi::document(RESOURCES.iter().map(|resource| (resource, None)))["components"]["schemas"].take()
});

/// The schemas of whole objects, by their kind.
static KINDS: LazyLock<BTreeMap<&str, &Value>> = LazyLock::new(|| {
    let kind = |schema: &'static Value| Some((schema["x-kubernetes-group-version-kind"][0]["kind"].as_str()?, schema));
    TYPES.as_object().unwrap().values().filter_map(kind).collect()
});

/// An object of a built-in kind, and a patch for it.
pub fn read(input: &[u8]) -> Option<(Schema<'static>, Value, Value)> {
    let Value::Array(pair) = json::parse(input).ok()?.value else { return None };
    let [object, patch] = pair.try_into().ok()?;
    Some((Schema::builtin(object["apiVersion"].as_str()?, object["kind"].as_str()?)?, object, patch))
}

/// Each example, with this patch.
pub fn examples(patch: Value) -> impl Iterator<Item = String> {
    crate::seeds::objects().map(move |object| json!([object, patch]).to_string())
}

/// For `fuzz_mutator!`.
pub fn mutate(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let random = &mut Rng::with_seed(seed.into());
    if let Some((_, mut object, mut patch)) = read(&data[..size]).filter(|_| random.u8(..4) > 0) {
        match &mut patch {
            _ if random.bool() => grow(&mut object, random),
            Value::Array(operations) => operations.push(operation(&object, random)),
            patch => descend(patch, schema_of(&object), random),
        }
        let text = json!([object, patch]).to_string();
        if text.len() <= max_size {
            data[..text.len()].copy_from_slice(text.as_bytes());
            return text.len();
        }
    }
    libfuzzer_sys::fuzzer_mutate(data, size, max_size)
}

/// Sets one field, somewhere in an object.
pub fn grow(object: &mut Value, random: &mut Rng) {
    let (api_version, kind) = (object["apiVersion"].clone(), object["kind"].clone());
    descend(object, schema_of(object), random);
    (object["apiVersion"], object["kind"]) = (api_version, kind);
}

fn schema_of(object: &Value) -> &'static Value {
    object["kind"].as_str().and_then(|kind| KINDS.get(kind).copied()).unwrap_or(&Value::Null)
}

fn descend(value: &mut Value, schema: &Value, random: &mut Rng) {
    if let Some(reference) = schema["allOf"][0]["$ref"].as_str() {
        return descend(value, &TYPES[reference.rsplit('/').next().unwrap()], random);
    }
    match (schema["type"].as_str(), &mut *value) {
        (Some("object"), Value::Object(fields)) => {
            // Half of the time, keep to what is there, so that required fields come to stand side by side.
            let among = if random.bool() { Some(&*fields) } else { schema["properties"].as_object() };
            let name = among.and_then(|among| random.choice(among.keys())).cloned().unwrap_or_else(|| word(random));
            let schema = schema["properties"].get(&name).unwrap_or(&schema["additionalProperties"]);
            step(fields.entry(name).or_insert(Value::Null), schema, random);
        }
        (Some("array"), Value::Array(items)) => {
            let index = random.usize(..=items.len());
            if index == items.len() {
                items.push(items.last().cloned().unwrap_or_default());
            }
            step(&mut items[index], &schema["items"], random);
        }
        (Some(shape @ ("object" | "array")), _) => {
            *value = if shape == "object" { json!({}) } else { json!([]) };
            descend(value, schema, random);
        }
        (Some("boolean"), _) => *value = random.bool().into(),
        (shape, _) if shape == Some("string") || shape.is_none() && random.bool() => *value = word(random).into(),
        _ => *value = random.choice(NUMBERS).into(),
    }
}

/// Goes on down, or now and then stops with something empty.
fn step(value: &mut Value, schema: &Value, random: &mut Rng) {
    match random.u8(..24) {
        0 => *value = Value::Null,
        1 => *value = json!({}),
        2 => *value = json!([]),
        _ => descend(value, schema, random),
    }
}

fn word(random: &mut Rng) -> String {
    random.choice(WORDS.split(' ').collect::<Vec<_>>()).unwrap().into()
}

/// One step of a JSON patch, between places that the object has.
fn operation(object: &Value, random: &mut Rng) -> Value {
    let op = random.choice(["add", "remove", "replace", "move", "copy", "test"]);
    json!({"op": op, "from": pointer(object, random), "path": pointer(object, random), "value": word(random)})
}

fn pointer(value: &Value, random: &mut Rng) -> String {
    let child = match value {
        Value::Object(fields) => random.choice(fields).map(|(name, field)| (name.replace('/', "~1"), field)),
        Value::Array(items) => random.choice(items.iter().enumerate()).map(|(index, item)| (index.to_string(), item)),
        _ => None,
    };
    let Some((step, child)) = child else { return String::new() };
    format!("/{step}{}", if random.u8(..4) > 0 { pointer(child, random) } else { String::new() })
}
