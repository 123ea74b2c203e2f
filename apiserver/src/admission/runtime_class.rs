//! Gives a Pod the overhead, node selector and tolerations of its RuntimeClass.

use kicksled_model::json::items;
use kicksled_model::well_known::BUILT_IN_RUNTIMES;
use kicksled_store::Key;
use serde_json::Value;

use super::fields::{add_once, set_if_absent};
use super::{Attributes, Context, Operation, Plugin, Stop};

pub(super) struct RuntimeClass;

impl Plugin for RuntimeClass {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.is(Operation::Create, "pods")
    }

    fn mutate(&self, request: &Attributes<'_>, pod: &mut Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        apply_class(&mut pod["spec"], cx).map_err(|why| request.forbid(pod, &why))
    }
}

fn apply_class(spec: &mut Value, cx: &mut Context<'_>) -> Result<(), String> {
    let class: Value = match spec["runtimeClassName"].as_str() {
        Some(name) => match cx.get(&Key::new("runtimeclasses.node.k8s.io", "", name)) {
            Some(class) => class.value.view(),
            None if BUILT_IN_RUNTIMES.contains(&name) => Value::Null,
            None => return Err(format!("RuntimeClass {name:?} not found; create it first")),
        },
        None => Value::Null,
    };
    let overhead = &class["overhead"]["podFixed"];
    set_if_absent(&mut spec["overhead"], overhead.clone());
    if spec["overhead"] != *overhead {
        return Err("spec.overhead follows from the Pod's RuntimeClass; leave it out".to_owned());
    }
    for (label, value) in class["scheduling"]["nodeSelector"].as_object().into_iter().flatten() {
        set_if_absent(&mut spec["nodeSelector"][label], value.clone());
        if spec["nodeSelector"][label] != *value {
            return Err(format!("spec.nodeSelector[{label}] conflicts with the RuntimeClass's, which is {value}"));
        }
    }
    for toleration in items(&class["scheduling"]["tolerations"]) {
        add_once(&mut spec["tolerations"], toleration.clone());
    }
    Ok(())
}
