//! Five failures from Kubernetes' history, played on a live cluster.
//!
//! A [`Lesson`] is data: a story, and acts that each do something and ask something. The terminal and the dashboard
//! both show the [`Performance`] that comes of playing one. It is played on a cluster of its own, so the user's is
//! never touched. Each question is put twice: to that cluster, and to a [faulty] component that follows
//! the same log. A lesson says what the right answer is, but never what either has answered.
//!
//! This crate is a part of `kicksled`, and its interface is not stable.

pub mod faulty;
mod incidents;
mod questions;
mod stage;

use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::routing::{get, post};
use kicksled_apiserver::{ApiError, StatusReason};
use kicksled_explain::history::Line;
use kicksled_explain::picture::Picture;
use kicksled_explain::{Explainer, answer};
use serde::Serialize;

pub use self::incidents::LESSONS;
use self::questions::Question;
pub use self::questions::get_body;
use self::stage::Action;

/// Why a lesson could not be played.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// A cluster that a lesson can be played on. It stops when it is dropped.
pub trait LiveCluster: Sized + 'static {
    fn start() -> impl Future<Output = Result<Self, Error>>;
    fn explainer(&self) -> &Explainer;
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Lesson {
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
    faulty: faulty::Components,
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
pub struct Performance {
    pub lesson: &'static Lesson,
    pub scenes: Vec<Scene>,
}

/// An act, as it went.
#[derive(Serialize)]
pub struct Scene {
    pub narration: &'static str,
    /// What a user would type to do the same, each with the manifest that it names, if any.
    pub commands: Vec<(String, Option<&'static str>)>,
    /// The changes that followed, to the objects of the Service pipeline.
    pub lines: Vec<Line>,
    pub picture: Picture,
    pub observations: Vec<Observation>,
}

#[derive(Serialize)]
pub struct Observation {
    pub question: String,
    pub real: Observed,
    pub faulty: Observed,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Observed {
    pub answer: String,
    /// What it was read from.
    pub evidence: String,
    pub is_right: bool,
}

impl Lesson {
    pub fn named(name: &str) -> Result<&'static Self, String> {
        let names = || Vec::from_iter(LESSONS.iter().map(|lesson| lesson.name)).join(", ");
        let unknown = || format!("there is no lesson {name:?}; give one of {}", names());
        LESSONS.iter().find(|lesson| lesson.name == name).ok_or_else(unknown)
    }

    /// Blocks until the lesson's cluster has started and stopped.
    pub fn play<C: LiveCluster>(&'static self) -> Result<Performance, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let played = runtime.block_on(async { stage::play(self, C::start().await?.explainer()).await });
        let scenes = played.map_err(|error| format!("cannot play {}: {error}", self.name))?;
        Ok(Performance { lesson: self, scenes })
    }
}

/// For the dashboard.
pub fn routes<C: LiveCluster>() -> Router {
    let turn = Arc::new(tokio::sync::Mutex::new(()));
    let play = async move |name: Path<String>| {
        let lesson = Lesson::named(&name).map_err(|why| ApiError::new(StatusReason::NotFound, why))?;
        // One cluster at a time, however often the button is pressed.
        let turn = turn.lock_owned().await;
        let played = tokio::task::spawn_blocking(move || (lesson.play::<C>(), turn).0).await;
        let played = played.map_err(Error::from).flatten();
        played.map(|performance| answer(&performance)).map_err(|why| ApiError::new(StatusReason::InternalError, why))
    };
    Router::new().route("/page/lessons", get(async || answer(&LESSONS))).route("/page/lessons/{name}", post(play))
}
