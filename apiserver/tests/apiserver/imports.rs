//! The top-level modules of a crate import each other without a cycle, so that each can be read before its users.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// The source of a module and of its submodules, without comments and tests.
fn source(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| source(&entry.unwrap().path())).collect();
    }
    let text = if path.ends_with("tests.rs") { String::new() } else { fs::read_to_string(path).unwrap() };
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    Vec::from_iter(code.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The modules that are in a cycle or lead to one, each with what it imports of the others.
fn cycles(root: &Path) -> BTreeMap<String, BTreeSet<String>> {
    // A name that `lib.rs` re-exports belongs to the module that it comes from.
    let (lib, mut homes) = (source(&root.join("lib.rs")), BTreeMap::new());
    for (_, export) in lib.split(';').filter_map(|statement| statement.split_once("use ")) {
        let names = Vec::from_iter(words(export).filter(|word| !["self", "crate"].contains(word)));
        homes.extend(names.iter().map(|name| (*name, names[0])));
    }
    let mut imports = BTreeMap::<String, BTreeSet<String>>::new();
    for path in fs::read_dir(root).unwrap().map(|entry| entry.unwrap().path()).filter(|it| !it.ends_with("lib.rs")) {
        let (module, text) = (path.file_stem().unwrap().to_str().unwrap(), source(&path));
        let names = text.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
            Some(list) => Vec::from_iter(words(list.split('}').next().unwrap())),
            None => Vec::from_iter(words(rest).next()),
        });
        let home = |name| {
            if root.join(name).is_dir() || root.join(format!("{name}.rs")).exists() {
                name
            } else {
                homes.get(name).copied().unwrap_or(name)
            }
        };
        imports
            .entry(module.to_owned())
            .or_default()
            .extend(names.map(home).filter(|it| *it != module).map(str::to_owned));
    }
    assert!(imports.values().flatten().any(|used| imports.contains_key(used)), "no import was found in {root:?}");
    while let Some(leaf) = imports.keys().find(|it| imports[*it].iter().all(|used| !imports.contains_key(used))) {
        imports.remove(&leaf.clone());
    }
    imports
}

#[test]
fn modules_have_no_import_cycle() {
    for root in ["src", "../kubelet/src"] {
        assert_eq!(cycles(&Path::new(env!("CARGO_MANIFEST_DIR")).join(root)), BTreeMap::new(), "in {root}");
    }
}
