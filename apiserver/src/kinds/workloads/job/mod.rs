//! Job: Pods that run until enough of them have succeeded.
//!
//! Two Jobs must never count each other's Pods. So unless its author insists, a Job's selector is made by the server,
//! from its uid.

mod indexes;
mod policies;
mod status;

use kicksled_model::names::{dns_label, dns_subdomain};
use kicksled_model::well_known::{JOB_LABELS, JOB_UID_LABEL};
use serde_json::Value;

use super::{columns, counts, template};
use crate::cursor::{Cursor, Edit};
use crate::kinds::network::domain_before_path;
use crate::kinds::{Column, Propagation, Selectable, Strategy, pod, spec_changed};

pub(super) static STRATEGY: Strategy = Strategy {
    propagation: Propagation::Orphan,
    generation: Some(spec_changed),
    default,
    prepare,
    validate,
    validate_status: status::validate,
    selectable: &[Selectable { name: "status.successful", path: &["status", "succeeded"], absent: "0" }],
    columns: &[
        Column::NAME,
        Column::new("Status", |job, _| status::summary(job).into()),
        Column::new("Completions", |job, _| status::completions(job).into()),
        Column::new("Duration", |job, now| status::duration(job, now).into()),
        Column::AGE,
        columns::CONTAINERS,
        columns::IMAGES,
        columns::SELECTOR,
    ],
    ..Strategy::NONE
};

fn default(mut job: Edit) {
    let mut spec = job.make("spec");
    if !spec.get("parallelism").is_set() {
        spec.set("parallelism", 1).default("completions", 1);
    }
    let retries = if spec.get("backoffLimitPerIndex").is_set() { i32::MAX } else { 6 };
    let replace_when = if spec.get("podFailurePolicy").is_set() { "Failed" } else { "TerminatingOrFailed" };
    spec.default("backoffLimit", retries).default("podReplacementPolicy", replace_when);
    spec.default("completionMode", "NonIndexed").default("suspend", false).default("manualSelector", false);
    default_template(&mut spec);
}

/// The defaults that a Job's spec gets even inside a CronJob.
pub(super) fn default_template(spec: &mut Edit) {
    pod::default_template(spec.make("template"));
    for mut rule in spec.at("podFailurePolicy").each("rules") {
        rule.each("onPodConditions").for_each(|mut pattern| _ = pattern.default_if_empty("status", "True"));
    }
}

fn prepare(mut job: Edit, old: Option<Cursor>) {
    if old.is_none() && !job.get("spec").at("manualSelector").is_true() {
        for (label, field) in JOB_LABELS {
            let value = Value::from(job.get("metadata").at(field));
            let mut spec = job.at("spec");
            if label == JOB_UID_LABEL {
                spec.make("selector").make("matchLabels").default(label, value.clone());
            }
            spec.at("template").make("metadata").make("labels").default(label, value);
        }
    }
    template::default_labels(&mut job);
    template::prepare(job, old);
}

fn validate(job: Cursor, old: Option<Cursor>) {
    let (name, spec) = (job.at("metadata").at("name"), job.at("spec"));
    validate_template(spec);
    spec.at("selector").present("");
    let is_well_formed = template::selects_own_pods(spec);
    if !spec.at("manualSelector").is_true() && spec.at("selector").is_set() {
        generated_selector(job, is_well_formed);
    }
    if let last @ 0.. = spec.at("completions").int() - 1
        && indexes::is_indexed(spec)
    {
        let is_host_name = dns_label(&format!("{}-{last}", name.str())).is_ok();
        name.must(is_host_name, "must be a DNS label even with an index added, since that is a Pod's host name");
    }
    if let Some(old) = old {
        update(spec, old);
    }
}

/// The rules that a Job's spec follows even inside a CronJob.
pub(super) fn validate_template(spec: Cursor) {
    counts::not_negative(spec, &["parallelism", "completions", "activeDeadlineSeconds", "ttlSecondsAfterFinished"]);
    counts::not_negative(spec, &["backoffLimit", "backoffLimitPerIndex", "maxFailedIndexes"]);
    spec.at("managedBy").is(controller_name).max_bytes(63);
    indexes::validate(spec);
    policies::validate(spec);

    pod::validate_template(spec.at("template"), &[]);
    let restart = spec.at("template").at("spec").at("restartPolicy");
    match restart.str() {
        // This is the default, so most likely the field was left out.
        "Always" => restart.missing("valid values: \"OnFailure\", \"Never\""),
        "OnFailure" if spec.at("podFailurePolicy").is_set() => restart.invalid("must be Never with a podFailurePolicy"),
        _ => _ = restart.one_of(&["OnFailure", "Never"]),
    }
}

fn controller_name(name: &str) -> Result<(), &'static str> {
    dns_subdomain(domain_before_path(name).ok_or("must be a domain and a path, as example.com/controller is")?)
}

fn generated_selector(job: Cursor, is_well_formed: bool) {
    let spec = job.at("spec");
    let generated = JOB_LABELS.map(|(label, field)| (label, job.at("metadata").at(field).str()));
    for (label, value) in generated.into_iter().filter(|(_, value)| !value.is_empty()) {
        let given = spec.at("template").at("metadata").at("labels").at(label);
        given.present(format_args!("must be {value:?}"));
        given.must(given.str() == value, format_args!("must be {value:?}"));
    }
    let label = |key: &str| generated.iter().find(|(label, _)| *label == key).map(|(_, value)| *value);
    let is_generated = !is_well_formed || template::selects(spec.at("selector"), label);
    spec.at("selector").must(is_generated, "is made by the server: leave it out, or set manualSelector");
}

fn update(spec: Cursor, old_job: Cursor) {
    let old = old_job.at("spec");
    for field in
        ["selector", "completionMode", "podFailurePolicy", "backoffLimitPerIndex", "managedBy", "successPolicy"]
    {
        spec.at(field).immutable(old.at(field));
    }
    let completions = spec.at("completions");
    if !indexes::is_indexed(spec) {
        completions.immutable(old.at("completions"));
    } else if !completions.equals(old.at("completions")) {
        completions.must(completions.equals(spec.at("parallelism")), "may change only together with parallelism");
    }
    // A queueing controller may choose the nodes of a suspended Job before it resumes it.
    let is_queued = old.at("suspend").is_true() && !old_job.at("status").at("startTime").is_set();
    if !is_queued || without_placement(spec.at("template")) != without_placement(old.at("template")) {
        spec.at("template").immutable(old.at("template"));
    }
}

fn without_placement(template: Cursor) -> Value {
    let mut rest = Value::from(template);
    for field in ["nodeSelector", "tolerations", "schedulingGates"] {
        rest["spec"][field] = Value::Null;
    }
    for field in ["labels", "annotations"] {
        rest["metadata"][field] = Value::Null;
    }
    let affinity = template.at("spec").at("affinity");
    rest["spec"]["affinity"] = vec![affinity.at("podAffinity"), affinity.at("podAntiAffinity")].into();
    rest
}
