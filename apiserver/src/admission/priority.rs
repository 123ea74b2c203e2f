//! Gives a Pod the priority of its PriorityClass, and allows only one class to be the default.

use kicksled_store::Key;
use serde_json::{Value, json};

use super::fields::{meta, set_if_absent};
use super::{Attributes, Context, Operation, Plugin, Stop};

const CLASSES: &str = "priorityclasses.scheduling.k8s.io";

pub(super) struct Priority;

impl Plugin for Priority {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.saves("pods") || request.saves(CLASSES)
    }

    fn mutate(&self, request: &Attributes<'_>, object: &mut Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        if request.is(Operation::Create, "pods") {
            set_priority(&mut object["spec"], cx).map_err(|why| request.forbid(object, &why))?;
        } else if request.is(Operation::Update, "pods") {
            for field in ["priority", "preemptionPolicy"] {
                set_if_absent(&mut object["spec"][field], request.old["spec"][field].clone());
            }
        }
        Ok(())
    }

    fn validate(&self, request: &Attributes<'_>, object: &Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        if object["globalDefault"] == true
            && let Some(other) = defaults(cx).find(|other| meta(other, "name") != meta(object, "name"))
        {
            let why =
                format!("PriorityClass {} is the default already, and there can be only one", meta(&other, "name"));
            return Err(request.forbid(object, &why));
        }
        Ok(())
    }
}

fn defaults(cx: &mut Context<'_>) -> impl Iterator<Item = Value> + use<> {
    cx.list(CLASSES).into_iter().filter(|class| class["globalDefault"] == true)
}

fn set_priority(spec: &mut Value, cx: &mut Context<'_>) -> Result<(), String> {
    let class = match spec["priorityClassName"].as_str() {
        Some(name) => match cx.get(&Key::new(CLASSES, "", name)) {
            Some(class) => class.value.view(),
            None => return Err(format!("no PriorityClass with name {name} was found")),
        },
        None => defaults(cx).min_by_key(|class| class["value"].as_i64()).unwrap_or_default(),
    };
    spec["priorityClassName"] = class["metadata"]["name"].clone();
    let priority = json!(class["value"].as_i64().unwrap_or(0));
    let policy = json!(class["preemptionPolicy"].as_str().unwrap_or("PreemptLowerPriority"));
    for (field, value) in [("priority", priority), ("preemptionPolicy", policy)] {
        set_if_absent(&mut spec[field], value.clone());
        if spec[field] != value {
            return Err(format!("spec.{field} follows from the Pod's PriorityClass, and is {value}; leave it out"));
        }
    }
    Ok(())
}
