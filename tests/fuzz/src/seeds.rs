//! Where fuzzing starts. No corpus is committed: each target plants its own, most of them from `examples/`.

use std::fs;
use std::path::Path;

use kicksled_model::manifest;
use serde_json::Value;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Adds inputs to a target's corpus. libFuzzer reads that only after the target's `init` has run.
pub fn plant(target: &str, inputs: impl IntoIterator<Item = impl AsRef<[u8]>>) {
    let corpus = Path::new(ROOT).join("corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    for (number, input) in inputs.into_iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), input).unwrap();
    }
}

/// The example manifests, as they are saved.
pub fn files() -> Vec<Vec<u8>> {
    files_under(&Path::new(ROOT).join("../../examples"))
}

/// The objects in the example manifests, but for templates, which have a blank that a script fills in.
pub fn objects() -> impl Iterator<Item = Value> {
    let all = files().into_iter().flat_map(|file| manifest::parse(&file).unwrap()).map(|document| document.value);
    all.filter(|object| !object.to_string().contains("${"))
}

fn files_under(path: &Path) -> Vec<Vec<u8>> {
    if path.is_dir() {
        fs::read_dir(path).unwrap().flat_map(|entry| files_under(&entry.unwrap().path())).collect()
    } else if path.extension().is_some_and(|extension| extension == "yaml") {
        vec![fs::read(path).unwrap()]
    } else {
        Vec::new()
    }
}
