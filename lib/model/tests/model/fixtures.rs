//! Upstream keeps an object of every kind, with every field set, both as JSON and as protobuf.

use std::{env, fs};

use kicksled_model::schema::{RESOURCES, Schema};
use kicksled_model::{conform, protobuf};
use serde_json::Value;

#[test]
#[ignore = "needs the k8s.io/api module: tools/schemagen/test-fixtures runs it"]
fn the_codecs_agree_with_every_fixture_of_a_served_kind() {
    let folder = env::var("KUBE_API_FIXTURES").expect("KUBE_API_FIXTURES names k8s.io/api's testdata/HEAD");
    let mut tested = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().unwrap() != "json" {
            continue;
        }
        let object: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|name| object[name].as_str().unwrap_or_default().to_owned());
        let Some(schema) = Schema::builtin(&api_version, &kind) else { continue };
        let theirs = fs::read(path.with_extension("pb")).unwrap();

        let mut conformed = object.clone();
        assert_eq!(conform(schema, &mut conformed).unwrap(), [""; 0], "{path:?}");
        assert_eq!(conformed, object, "{path:?}");
        assert_eq!(protobuf::decode(&theirs).unwrap(), object, "{path:?}");
        let ours = protobuf::encode(&object).unwrap();
        // Go ends the envelope with two empty fields.
        assert!(theirs.strip_suffix(b"\x1a\0\x22\0") == Some(&ours), "{path:?} encodes differently");
        tested.push((api_version, kind));
    }
    println!("{} fixtures agree", tested.len());
    // The types of these two groups live in other modules.
    for resource in
        RESOURCES.iter().filter(|it| !matches!(&*it.group, "apiextensions.k8s.io" | "apiregistration.k8s.io"))
    {
        assert!(tested.contains(&(resource.api_version(), resource.kind.to_string())), "no fixture for {resource:?}");
    }
}
