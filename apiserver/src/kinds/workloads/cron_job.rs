//! CronJob: a Job, made again and again on a schedule.

use kicksled_model::schedule::{self, Schedule};

use super::{counts, job};
use crate::cursor::{Cursor, Edit};
use crate::kinds::table::{age, of_containers, or, selector};
use crate::kinds::{Column, Strategy, pod, spec_changed};

/// A Job's name must fit in a label, with the 11 characters that say when it was due.
const MAX_NAME_BYTES: usize = 52;

pub(super) static STRATEGY: Strategy = Strategy {
    generation: Some(spec_changed),
    default,
    prepare: |mut cron, _| pod::prepare_template(cron.at("spec").at("jobTemplate").at("spec").at("template")),
    validate,
    columns: &[
        Column::NAME,
        Column::new("Schedule", |cron, _| cron.at("spec").at("schedule").into()),
        Column::new("Timezone", |cron, _| or(cron.at("spec").at("timeZone").str(), "<none>")),
        Column::new("Suspend", |cron, _| if cron.at("spec").at("suspend").is_true() { "True" } else { "False" }.into())
            .boolean(),
        Column::new("Active", |cron, _| cron.at("status").at("active").len().into()).integer(),
        Column::new("Last Schedule", |cron, now| match cron.at("status").at("lastScheduleTime").time() {
            None => "<none>".into(),
            then => age(then, now).into(),
        }),
        Column::AGE,
        Column::new("Containers", |cron, _| of_containers(job_spec(cron), "name")).wide(),
        Column::new("Images", |cron, _| of_containers(job_spec(cron), "image")).wide(),
        Column::new("Selector", |cron, _| selector(job_spec(cron).at("selector"))).wide(),
    ],
    ..Strategy::NONE
};

fn job_spec(cron: Cursor<'_>) -> Cursor<'_> {
    cron.at("spec").at("jobTemplate").at("spec")
}

fn default(mut cron: Edit) {
    let mut spec = cron.make("spec");
    spec.default("concurrencyPolicy", "Allow").default("suspend", false);
    spec.default("successfulJobsHistoryLimit", 3).default("failedJobsHistoryLimit", 1);
    job::default_template(&mut spec.make("jobTemplate").make("spec"));
}

fn validate(cron: Cursor, _: Option<Cursor>) {
    let (name, spec, job) = (cron.at("metadata").at("name"), cron.at("spec"), job_spec(cron));
    name.must(name.str().len() <= MAX_NAME_BYTES, format_args!("must be no more than {MAX_NAME_BYTES} characters"));
    spec.at("schedule").required().is(|text| text.parse::<Schedule>().map(drop));
    spec.at("timeZone").is(|name| schedule::time_zone(name).map(drop));
    spec.at("concurrencyPolicy").one_of(&["Allow", "Forbid", "Replace"]);
    counts::not_negative(spec, &["startingDeadlineSeconds", "successfulJobsHistoryLimit", "failedJobsHistoryLimit"]);

    job::validate_template(job);
    job.at("selector").must(false, "each Job gets a selector of its own");
    if job.at("manualSelector").is_true() {
        job.at("manualSelector").unsupported("each Job gets a selector of its own");
    }
}
