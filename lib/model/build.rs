//! Compiles the tables in `schema/` to static data, so that start-up parses nothing, and to the types of `src/api`.
//!
//! `schema/README.md` describes the input, and `src/schema/table.rs` the output. The tables are generated and
//! committed, so a line that does not fit is a bug, and stops the build.

#[path = "src/api/generate.rs"]
mod generate;

use std::collections::HashMap;
use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=schema");
    let out = env::var_os("OUT_DIR").ok_or("OUT_DIR is not set: build with cargo")?;
    let tables = (fs::read_to_string("schema/types.txt")?, fs::read_to_string("schema/resources.txt")?);
    fs::write(Path::new(&out).join("types.rs"), types(&tables.0))?;
    fs::write(Path::new(&out).join("resources.rs"), resources(&tables.1))?;
    fs::write(Path::new(&out).join("api.rs"), generate::api(&tables.0, &tables.1))?;
    Ok(())
}

/// The words of a line.
struct Line<'a>(Vec<&'a str>);

impl<'a> Line<'a> {
    /// What follows `name=`.
    fn value(&self, name: &str) -> Option<&'a str> {
        self.0.iter().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
    }

    fn values(&self, name: &str) -> Vec<&'a str> {
        self.value(name).map(|values| values.split(',').collect()).unwrap_or_default()
    }

    fn has(&self, flag: &str) -> bool {
        self.0[1..].contains(&flag)
    }
}

/// Each unindented line, with the indented ones below it.
fn blocks(table: &str) -> Vec<(Line<'_>, Vec<Line<'_>>)> {
    let mut blocks: Vec<(Line, Vec<Line>)> = Vec::new();
    for text in table.lines().filter(|text| !text.starts_with('#')) {
        let line = Line(text.split_whitespace().collect());
        match blocks.last_mut() {
            Some((_, below)) if text.starts_with(' ') => below.push(line),
            _ => blocks.push((line, Vec::new())),
        }
    }
    blocks
}

fn resources(table: &str) -> String {
    let shared = |line: &Line| {
        let (group, version) = line.0[1].split_once('/').unwrap_or(("", line.0[1]));
        let (kind, verbs) = (line.0[2], line.values("verbs"));
        format!(
            "group: Borrowed({group:?}), version: Borrowed({version:?}), kind: Borrowed({kind:?}), verbs: &{verbs:?}"
        )
    };
    let words = |words: Vec<&str>| slice(words.iter().map(|word| format!("Borrowed({word:?})")));
    let resources = blocks(table).into_iter().map(|(line, below)| {
        let subresources = below.iter().map(|sub| format!("Subresource {{ name: {:?}, {} }}", sub.0[0], shared(sub)));
        format!(
            "Resource {{ plural: Borrowed({:?}), singular: Borrowed({:?}), namespaced: {}, short_names: Borrowed({}), \
             categories: Borrowed({}), {}, subresources: Borrowed({}) }}",
            line.0[0],
            line.0[3],
            line.has("namespaced"),
            words(line.values("short")),
            words(line.values("categories")),
            shared(&line),
            slice(subresources),
        )
    });
    slice(resources)
}

fn types(table: &str) -> String {
    let blocks = blocks(table);
    let struct_ids = blocks.iter().enumerate().map(|(id, (line, _))| (line.0[0], (id, line.has("union")))).collect();
    let mut nodes = Nodes { struct_ids, ids: HashMap::new(), code: Vec::new() };
    let mut structs = Vec::new();
    let mut kinds = Vec::new();
    for (line, fields) in &blocks {
        let fields = slice(fields.iter().map(|field| nodes.field(field)));
        let (name, atomic) = (line.0[1], line.value("map") == Some("atomic"));
        structs.push(format!("Struct {{ name: Borrowed({name:?}), atomic: {atomic}, fields: Borrowed({fields}) }}"));
        if let Some(api_version) = line.value("kind") {
            let kind = name.rsplit_once('.').map_or(name, |(_, kind)| kind);
            kinds.push((kind, api_version, nodes.node(line.0[0], Vec::new(), &[])));
        }
    }
    kinds.sort();
    format!(
        "pub(super) static TABLE: Table = Table {{ nodes: Borrowed({}), structs: Borrowed({}), declared: Vec::new() }};\n\
         pub(super) static KINDS: &[(&str, &str, NodeId)] = {};\n",
        slice(nodes.code),
        slice(structs),
        slice(kinds.iter().map(|(kind, api_version, node)| format!("({kind:?}, {api_version:?}, {node})"))),
    )
}

/// The nodes so far. Equal ones are shared: a thousand fields are a plain string.
struct Nodes<'a> {
    /// Each struct's index, and whether it is a union.
    struct_ids: HashMap<&'a str, (usize, bool)>,
    ids: HashMap<String, usize>,
    code: Vec<String>,
}

impl Nodes<'_> {
    fn field(&mut self, line: &Line) -> String {
        let [name, number, type_name, presence, ..] = line.0[..] else { panic!("too few words in {:?}", line.0) };
        let presence = if presence == "omitempty" { "OmitEmpty".to_owned() } else { capitalized(presence) };
        let mut facts = Vec::new();
        for (word, fact) in [
            ("patch", "PatchStrategy"),
            ("mergekey", "PatchMergeKey"),
            ("list", "ListType"),
            ("keys", "ListMapKey"),
            ("map", "MapType"),
            ("default", "Default"),
        ] {
            facts.extend(line.values(word).iter().map(|value| fact_code(fact, value)));
        }
        format!(
            "Field {{ name: Borrowed({name:?}), number: {number}, node: {}, presence: Presence::{presence}, \
             required: {} }}",
            self.node(type_name, facts, &line.values("enum")),
            line.has("required"),
        )
    }

    /// The facts go to the outermost node of the type, and the enum's values to the innermost.
    fn node(&mut self, type_name: &str, mut facts: Vec<String>, values: &[&str]) -> String {
        let container = [("[]", "List"), ("[1]", "WrappedList"), ("{}", "Map")]
            .into_iter()
            .find_map(|(prefix, shape)| Some((shape, type_name.strip_prefix(prefix)?)));
        let shape = if let Some((shape, inner)) = container {
            format!("{shape}({})", self.node(inner, Vec::new(), values))
        } else {
            facts.extend(values.iter().map(|value| fact_code("Enum", value)));
            match (self.struct_ids.get(type_name), type_name) {
                (Some((id, false)), _) => format!("Struct(StructId({id}))"),
                (Some((id, true)), _) => format!("Union(StructId({id}))"),
                (None, "microtime") => "MicroTime".to_owned(),
                (None, "intorstring") => "IntOrString".to_owned(),
                (None, leaf) => capitalized(leaf),
            }
        };
        let code = format!("SchemaNode {{ shape: Shape::{shape}, facts: Borrowed({}) }}", slice(facts));
        let id = self.ids.entry(code).or_insert_with_key(|code| {
            self.code.push(code.clone());
            self.code.len() - 1
        });
        format!("NodeId({id})")
    }
}

fn fact_code(fact: &str, value: &str) -> String {
    format!("(Fact::{fact}, Borrowed({:?}))", value.replace("%20", " "))
}

fn capitalized(word: &str) -> String {
    word[..1].to_uppercase() + &word[1..]
}

fn slice(items: impl IntoIterator<Item = String>) -> String {
    format!("&[{}]", Vec::from_iter(items).join(",\n"))
}
