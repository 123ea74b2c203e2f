//! Five failures from Kubernetes' history, played on a live cluster.
//!
//! A [`Lesson`] is data: a story, and acts that each do something and ask something. The terminal and the dashboard
//! both show the [`Performance`] that comes of playing one. It is played on a cluster of its own, so the user's is
//! never touched. Each question is put twice: to that cluster, and to a faulty part of the simulation's that follows
//! the same log. A lesson says what the right answer is, but never what either has answered.

mod incidents;
mod questions;
mod stage;

use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::routing::{get, post};
use kicksled_apiserver::ApiError;
use kicksled_explain::answer;
use kicksled_explain::history::Line;
use kicksled_explain::picture::Picture;
use kicksled_sim::faulty::Fault;
use serde::Serialize;

pub(crate) use self::incidents::LESSONS;
use self::questions::Question;
use self::stage::Action;
use crate::Error;
use crate::error::Context;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Lesson {
    pub name: &'static str,
    pub title: &'static str,
    /// What users saw.
    pub story: &'static str,
    pub cause: &'static str,
    /// What the faulty part is.
    pub mistake: &'static str,
    /// What is about to be shown.
    pub setting: &'static str,
    /// The name of the guarantee that rules it out, and how that is kept.
    pub guarantee: &'static str,
    pub moral: &'static str,
    #[serde(skip)]
    fault: &'static Fault,
    #[serde(skip)]
    acts: &'static [Act],
}

struct Act {
    narration: &'static str,
    actions: &'static [Action],
    /// Each with the answer that is right.
    questions: &'static [(Question, &'static str)],
}

#[derive(Serialize)]
pub(crate) struct Performance {
    pub lesson: &'static Lesson,
    pub scenes: Vec<Scene>,
}

/// An act, as it went.
#[derive(Serialize)]
pub(crate) struct Scene {
    pub narration: &'static str,
    /// What a user would type to do the same, each with the manifest that it names, if any.
    pub commands: Vec<(String, Option<&'static str>)>,
    /// The changes that followed, to the objects of the Service pipeline.
    pub lines: Vec<Line>,
    pub picture: Picture,
    pub observations: Vec<Observation>,
}

#[derive(Serialize)]
pub(crate) struct Observation {
    pub question: String,
    pub real: Observed,
    pub faulty: Observed,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Observed {
    pub answer: String,
    /// What it was read from.
    pub evidence: String,
    pub is_right: bool,
}

impl Lesson {
    pub(crate) fn named(name: &str) -> Result<&'static Self, String> {
        let names = || Vec::from_iter(LESSONS.iter().map(|lesson| lesson.name)).join(", ");
        LESSONS
            .iter()
            .find(|lesson| lesson.name == name)
            .ok_or_else(|| format!("there is no lesson {name:?}; give one of {}", names()))
    }

    /// Blocks until the lesson's cluster has come and gone.
    pub(crate) fn play(&'static self) -> Result<Performance, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start")?;
        let scenes = runtime.block_on(stage::play(self)).context(format!("cannot play {}", self.name))?;
        Ok(Performance { lesson: self, scenes })
    }
}

/// For the dashboard.
pub(crate) fn routes() -> Router {
    let turn = Arc::new(tokio::sync::Mutex::new(()));
    let play = async move |name: Path<String>| {
        let lesson = Lesson::named(&name).map_err(|why| ApiError::new(404, "NotFound", why))?;
        // One cluster at a time, however often the button is pressed.
        let turn = turn.lock_owned().await;
        let played = tokio::task::spawn_blocking(move || (lesson.play(), turn).0).await;
        let played = played.map_err(Error::new).flatten();
        played.map(|performance| answer(&performance)).map_err(|why| ApiError::new(500, "InternalError", why))
    };
    Router::new().route("/page/lessons", get(async || answer(&LESSONS))).route("/page/lessons/{name}", post(play))
}
