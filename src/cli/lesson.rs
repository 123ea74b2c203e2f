//! `kicksled lesson`: the list of lessons, or one of them, played.

use kicksled_lessons::{LESSONS, Lesson, Observation, Observed, Performance, Scene};

use super::history::describe_in_full;
use super::output::{Format, table, wrapped};
use crate::Error;
use crate::cluster::LessonCluster;

pub(super) fn lesson(lesson: Option<&'static Lesson>, format: Format) -> Result<(), Error> {
    let Some(lesson) = lesson else {
        let heading = "Failures from Kubernetes' history, each played on a cluster of its own:";
        let rows = table(LESSONS.iter().map(|it| [format!("kicksled lesson {}", it.name), it.title.to_owned()]));
        format.say(&&LESSONS, |_| [vec![heading.to_owned(), String::new()], rows].concat());
        return Ok(());
    };
    let performance = lesson.play::<LessonCluster>().map_err(Error::new)?;
    format.say(&performance, lines);
    match performance.scenes.iter().flat_map(|scene| &scene.observations).find(|it| !it.real.is_right) {
        Some(wrong) => Err(Error::new(format!("the cluster gave a wrong answer to: {}", wrong.question))),
        None => Ok(()),
    }
}

fn lines(Performance { lesson, scenes }: &Performance) -> Vec<String> {
    let manifests = format!("Manifests:      examples/incidents/{}", lesson.name);
    let mut paragraphs = vec![
        vec![lesson.title.to_owned(), "=".repeat(lesson.title.len())],
        wrapped("What users saw: ", lesson.story),
        wrapped("Why, upstream:  ", lesson.cause),
        wrapped("Shown here:     ", lesson.setting),
        [wrapped("Faulty part:    ", lesson.mistake), vec![manifests]].concat(),
    ];
    for (Scene { narration, commands, lines, observations, .. }, number) in scenes.iter().zip(1..) {
        paragraphs.push(wrapped(&format!("{number}. "), narration));
        let typed = commands.iter().map(|(command, _)| format!("   $ {command}"));
        paragraphs.push(typed.chain(lines.iter().map(|line| format!("     {}", describe_in_full(line)))).collect());
        for Observation { question, real, faulty } in observations {
            let row = |who: &str, Observed { answer, evidence, is_right }: &Observed| {
                [format!("     {} {who}", if *is_right { '✓' } else { '✗' }), answer.clone(), format!("({evidence})")]
            };
            let answers = table([row("kicksled", real), row("faulty part", faulty)]);
            paragraphs.push([vec![format!("   {question}")], answers].concat());
        }
    }
    paragraphs.push(wrapped("", &format!("The guarantee, `{}`: {}", lesson.guarantee, lesson.moral)));
    paragraphs.join(&String::new())
}
