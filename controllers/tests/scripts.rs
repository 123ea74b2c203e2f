//! Runs the golden scripts, `src/**/testscripts/*.txt`: objects go in, and plans come out.
//!
//! A script uses the real registry, store and runner, with a made-up clock. Its commands are:
//!
//! | Command | What it does |
//! |---|---|
//! | `run NAME...` | starts these controllers, in place of any others |
//! | `create KIND/NAME` | creates the object in the indented YAML below, and then sets its `status`, if it has one |
//! | `patch KIND/NAME [SUBRESOURCE]` | merges in the indented YAML below |
//! | `delete KIND/NAME [POLICY]` | deletes, with a propagation policy if one is given |
//! | `problem SERVICE MESSAGE` | posts a problem, as the proxy would |
//! | `wait DURATION` | moves the clock |
//! | `plan [FIELD...]` | lets the controllers work until they are idle, and shows each write: all that it changes, or these fields |
//! | `settle` | does the same, and shows nothing |
//!
//! A name may be `NAMESPACE/NAME`, or `*` for every object of the kind. Lines that start with `>` are the expected
//! output. `REWRITE=1 cargo test --test scripts` writes them afresh; read the difference before you commit it.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;
use std::{env, fs};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use kicksled_apiserver::registry::{Action, DeleteOptions, Request, Subresource, Write, decode_stored};
use kicksled_controllers::{Problem, Runner, Settings, all};
use kicksled_model::json::text;
use kicksled_model::patch::Patch;
use kicksled_model::{Object, yaml};
use kicksled_store::disk::{Contents, NullDisk};
use kicksled_store::{Activity, Change, Key, Origin, Retention, Writer};
use serde_json::{Value, json};

/// Fields that the server sets on every object, and that teach nothing.
const HIDDEN: [&str; 5] = ["uid", "resourceVersion", "creationTimestamp", "managedFields", "generation"];

type Error = Box<dyn std::error::Error>;

struct Cluster {
    settings: Settings,
    writer: Writer<Object>,
    runners: Vec<Runner>,
    now: Timestamp,
}

impl Cluster {
    fn new() -> Self {
        let mut settings = Settings::default();
        settings.registry = settings.registry.without_admission_plugins(&["ServiceAccount".to_owned()]);
        let writer = Writer::load(Box::new(NullDisk), Contents::default(), decode_stored, Retention::default());
        let now = Timestamp::constant(1_800_000_000, 0);
        let mut cluster = Self { settings, writer: writer.expect("an empty disk loads"), runners: Vec::new(), now };
        cluster.execute("create namespace/default", json!({})).expect("a namespace can be created");
        cluster
    }

    /// Returns the lines of output.
    fn execute(&mut self, command: &str, mut body: Value) -> Result<Vec<String>, Error> {
        match Vec::from_iter(command.split_whitespace())[..] {
            ["run", ref names @ ..] => {
                let all = all(&self.settings);
                let named = |name: &&str| all.iter().find(|it| it.name() == *name).cloned().map(Runner::new);
                self.runners = names.iter().map(named).collect::<Option<_>>().ok_or("there is no such controller")?;
            }
            ["create", object] => {
                body["metadata"]["name"] = object.rsplit('/').next().into();
                self.write(object, Subresource::None, Action::Create(body.clone()))?;
                if let Some(status) = body.get("status") {
                    self.write(object, Subresource::Status, Action::Patch(Patch::Merge(json!({"status": status}))))?;
                }
            }
            ["patch", object, ref subresource @ ..] => {
                let subresource = match subresource {
                    [] => Subresource::None,
                    ["status"] => Subresource::Status,
                    ["approval"] => Subresource::Approval,
                    _ => return Err("there is no such subresource".into()),
                };
                self.write(object, subresource, Action::Patch(Patch::Merge(body)))?;
            }
            ["delete", object, ref policy @ ..] => {
                let options =
                    DeleteOptions { propagation_policy: policy.first().map(|it| it.to_string()), ..Default::default() };
                self.write(object, Subresource::None, Action::Delete(options))?;
            }
            ["problem", service, ref message @ ..] => {
                let key = Key::new("services", "default", service);
                let problem = Problem { reason: "PortInUse", message: message.join(" "), address: None };
                self.settings.proxy_problems.post(&key, vec![problem]);
                self.runners.iter_mut().for_each(|runner| runner.mark(key.clone(), None));
            }
            ["wait", duration] => self.now += duration.parse::<SignedDuration>()?,
            ["plan", ref fields @ ..] => return self.settle(fields),
            ["settle"] => drop(self.settle(&[])?),
            _ => return Err("there is no such command".into()),
        }
        Ok(Vec::new())
    }

    fn write(&mut self, object: &str, subresource: Subresource, action: Action) -> Result<(), Error> {
        let (kind, name) = object.split_once('/').ok_or("give KIND/NAME")?;
        let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
        let (registry, before) = (&self.settings.registry, self.writer.snapshot().clone());
        let kind = registry.catalog().at(&before).by_name(kind).map_err(|error| error.to_string())?;
        let keys: Vec<Key> = match name {
            "*" => before.under(&kind.prefix(kind.key(namespace, name).scope())).map(|it| it.key.clone()).collect(),
            name => vec![kind.key(namespace, name)],
        };
        keys.first().ok_or("there is no such object")?;
        for key in keys {
            let request =
                Request::new(kind.clone(), Write::new(key, action.clone()).to(subresource), Origin::new("user"));
            let prepared = registry.prepare(self.writer.snapshot(), &request, self.now, &mut random(&self.writer));
            let transaction =
                prepared.map_err(|stop| format!("{stop:?}"))?.transaction.ok_or("this changes nothing")?;
            self.writer.commit(vec![transaction], UNIX_EPOCH).remove(0)?;
        }
        Ok(())
    }

    fn settle(&mut self, fields: &[&str]) -> Result<Vec<String>, Error> {
        let (mut output, mut is_busy, now) = (Vec::new(), true, self.now);
        while std::mem::take(&mut is_busy) {
            for runner in &mut self.runners {
                runner.observe(self.writer.snapshot(), now);
                let planned =
                    runner.plan(&self.settings.registry, self.writer.snapshot(), now, &mut random(&self.writer));
                let Some((attempt, transactions)) = planned else { continue };
                let outcomes = self.writer.commit(transactions, UNIX_EPOCH);
                output.extend(outcomes.iter().flatten().flat_map(|change| describe(change, fields)));
                runner.finish(vec![attempt], &outcomes, now);
                if let Activity::Failing(why) = runner.activity() {
                    return Err(why.into());
                }
                is_busy = true;
            }
            if output.len() > 10_000 || self.runners.iter().any(|runner| runner.first_panic().is_some()) {
                return Err("a controller has panicked, or never stops writing".into());
            }
        }
        output.extend(output.is_empty().then(|| "nothing".to_owned()));
        let timer = self.runners.iter().filter_map(Runner::next_timer).min();
        output.extend(timer.map(|time| format!("requeue in {:#}", time.duration_since(now))));
        Ok(output)
    }
}

/// Seeded afresh for each write, so that a generated name does not depend on how many numbers were drawn before it.
fn random(writer: &Writer<Object>) -> Rng {
    Rng::with_seed(writer.snapshot().revision().0)
}

fn describe(change: &Change<Object>, fields: &[&str]) -> Vec<String> {
    let [old, new] = [&change.before, &change.after].map(|it| it.as_ref().map_or(Value::Null, |it| it.value.view()));
    let (writer, key) = (&change.origin.writer, change.key.to_string().replacen("/default/", "/", 1));
    if change.key.collection() == "events" && !new.is_null() {
        let [r#type, reason, message] = ["type", "reason", "message"].map(|field| text(&new[field]));
        return vec![format!(
            "{writer} reports {type} {reason} for {}: {message}",
            text(&new["involvedObject"]["name"])
        )];
    }
    if new.is_null() {
        return vec![format!("{writer} deletes {key}")];
    }
    let mut lines = Vec::new();
    differences("", &old, &new, &mut lines);
    lines.retain(|line| fields.is_empty() || fields.iter().any(|field| line.starts_with(field)));
    let heading = format!("{writer} {} {key}", if old.is_null() { "creates" } else { "updates" });
    [heading].into_iter().chain(lines.iter().map(|line| format!("    {line}"))).collect()
}

/// Adds a line for each field that differs. A new value goes on one line if it is short and has nothing to hide.
fn differences(path: &str, old: &Value, new: &Value, lines: &mut Vec<String>) {
    if old == new || ["metadata.name", "metadata.namespace"].contains(&path) {
        return;
    }
    let (line, is_nested) = (format!("{path}: {new}"), path.contains('.'));
    let is_short = old.is_null() && is_nested && line.len() < 100 && !line.contains("\"uid\"");
    let length = |list: &Value| list.as_array().map_or(0, Vec::len);
    match new {
        Value::Object(fields) if !is_short => {
            let removed = old.as_object().into_iter().flat_map(|it| it.keys()).filter(|it| !fields.contains_key(*it));
            for name in fields.keys().chain(removed).filter(|name| !HIDDEN.contains(&name.as_str())) {
                differences(format!("{path}.{name}").trim_start_matches('.'), &old[name], &new[name], lines);
            }
        }
        Value::Array(_) if !is_short => {
            for index in 0..length(old).max(length(new)) {
                differences(&format!("{path}[{index}]"), &old[index], &new[index], lines);
            }
        }
        Value::Null => lines.push(format!("{path} is removed")),
        _ => lines.push(line),
    }
}

/// The script, with the output that it has now.
fn run(script: &str) -> Result<String, String> {
    let (mut cluster, mut result) = (Cluster::new(), String::new());
    let mut lines = script.lines().filter(|line| !line.starts_with('>')).peekable();
    while let Some(line) = lines.next() {
        let body =
            String::from_iter(std::iter::from_fn(|| lines.next_if(|it| it.starts_with(' '))).flat_map(|it| [it, "\n"]));
        result += &format!("{line}\n{body}");
        if !line.is_empty() && !line.starts_with('#') {
            let body = yaml::parse(body.as_bytes()).map_err(|error| format!("`{line}`: {error}"))?.value;
            let output = cluster.execute(line, body).map_err(|error| format!("`{line}`: {error}"))?;
            result.extend(output.iter().map(|line| format!("> {line}\n")));
        }
    }
    Ok(result)
}

fn scripts(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| scripts(&entry.expect("the source can be listed").path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|it| it == "txt").then(|| path.to_owned())),
    }
}

#[test]
fn each_script_gives_the_output_that_it_shows() {
    let (paths, mut failures) = (scripts(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")), Vec::new());
    for path in &paths {
        let script = fs::read_to_string(path).unwrap();
        match run(&script) {
            Err(error) => failures.push(format!("{}: {error}", path.display())),
            Ok(result) if result == script => {}
            Ok(result) if env::var_os("REWRITE").is_some() => fs::write(path, result).unwrap(),
            Ok(result) => {
                let same = script.lines().zip(result.lines()).take_while(|(wanted, found)| wanted == found).count();
                let [wanted, found] = [&script, &result].map(|text| text.lines().nth(same).unwrap_or("the end"));
                failures.push(format!("{}:{}\n  wanted {wanted}\n  found  {found}", path.display(), same + 1));
            }
        }
    }
    assert!(!paths.is_empty() && failures.is_empty(), "{}", failures.join("\n"));
}
