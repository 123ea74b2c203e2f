//! Generated objects, for the property tests of everything that a schema drives.

use kicksled_model::openapi;
use kicksled_model::schema::{RESOURCES, Resource, Schema};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(134), failure_persistence: None, ..ProptestConfig::default() }
}

/// A well-typed object of any built-in kind, with its schema. Zeros, nulls and empty lists are common in it.
pub(crate) fn object() -> impl Strategy<Value = (Schema<'static>, Value)> {
    (0..RESOURCES.len(), any::<u64>()).prop_map(|(index, seed)| {
        let resource: &Resource = &RESOURCES[index];
        let document = openapi::document([(resource, None)]);
        let schemas = document["components"]["schemas"].as_object().unwrap();
        let root =
            schemas.values().find(|schema| schema["x-kubernetes-group-version-kind"][0]["kind"] == *resource.kind);
        let mut filler = Filler { document: &document, random: fastrand::Rng::with_seed(seed) };
        let mut object = filler.fill(root.unwrap(), 0);
        object["apiVersion"] = resource.api_version().into();
        object["kind"] = resource.kind.as_ref().into();
        (Schema::builtin(&resource.api_version(), &resource.kind).unwrap(), object)
    })
}

struct Filler<'a> {
    document: &'a Value,
    random: fastrand::Rng,
}

impl Filler<'_> {
    fn fill(&mut self, schema: &Value, depth: usize) -> Value {
        if let Some(target) = schema["allOf"][0]["$ref"].as_str() {
            return match target.rsplit('.').next().unwrap() {
                "Time" => self.pick(json!(["1969-12-31T23:59:59Z", "2024-05-06T07:08:09.5+02:00"])),
                "MicroTime" => self.pick(json!(["1969-12-31T23:59:59.000001Z", "9999-12-31T23:59:59.999999Z"])),
                "Quantity" => self.pick(json!([0, 0.5, "1.5Gi"])),
                "IntOrString" => self.pick(json!([0, -80, "", "http"])),
                _ => self.fill(self.document.pointer(&target[1..]).unwrap(), depth),
            };
        }
        let count = if depth < 9 { self.random.usize(0..3) } else { 0 };
        match (schema["type"].as_str(), schema["properties"].as_object()) {
            (_, Some(properties)) => (properties.iter())
                .filter_map(|(name, field)| match self.random.usize(0..8 + depth) {
                    0 => Some((name, Value::Null)),
                    1..6 if depth < 9 => Some((name, self.fill(field, depth + 1))),
                    _ => None,
                })
                .collect(),
            (Some("object"), _) if schema["additionalProperties"].is_null() => json!({}),
            (Some("object"), _) => {
                (0..count).map(|key| (key.to_string(), self.fill(&schema["additionalProperties"], depth + 1))).collect()
            }
            // Never empty: where JSON tells `[]` from `null`, protobuf cannot.
            (Some("array"), _) => (0..count.max(1)).map(|_| self.fill(&schema["items"], depth + 1)).collect(),
            (Some("boolean"), _) => self.random.bool().into(),
            (Some("integer"), _) => self.pick(json!([0, 1, -1, i32::MAX, i32::MIN])),
            (Some("number"), _) => self.pick(json!([0.0, 2.0, -0.25])),
            (Some("string"), _) if schema["format"] == "byte" => self.pick(json!(["", "/+8=", "aGk=\n"])),
            (Some("string"), _) => self.pick(json!(["", "a", "ø\u{0}"])),
            _ => self.pick(json!([{}, {"type": "string"}])),
        }
    }

    fn pick(&mut self, choices: Value) -> Value {
        self.random.choice(choices.as_array().unwrap()).unwrap().clone()
    }
}
