//! Pulls, loads, stores and unpacks container images.
//!
//! This crate is a part of `kicksled`, and its interface is not stable.
#![allow(dead_code)]

mod digest;
mod error;
mod reference;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

pub use self::error::{Error, ErrorKind};
pub use self::reference::Reference;

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub entrypoint: Vec<String>,
    pub cmd: Vec<String>,
    pub env: Vec<String>,
    pub user: String,
    pub working_dir: String,
    pub stop_signal: String,
    pub volumes: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Image {
    pub id: String,
    pub repo_digest: Option<String>,
    pub config: Config,
    pub layers: Vec<String>,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub bytes: u64,
    pub total_bytes: u64,
    pub layers: usize,
    pub total_layers: usize,
}

#[derive(Clone)]
pub struct Credential;

pub fn credentials_for<'a>(_: &Reference, _: impl IntoIterator<Item = &'a [u8]>) -> Vec<Credential> {
    Vec::new()
}

#[derive(Clone, Debug)]
pub struct Mirror;

impl std::str::FromStr for Mirror {
    type Err = String;

    fn from_str(_: &str) -> Result<Self, String> {
        Err(unwritten().to_string())
    }
}

impl Mirror {
    pub fn from_environment() -> Result<Vec<Self>, String> {
        Ok(Vec::new())
    }
}

#[derive(Clone)]
pub struct Store;

fn unwritten() -> Error {
    ErrorKind::Store.error("the image store is not written yet")
}

impl Store {
    pub fn default_folder() -> Option<PathBuf> {
        None
    }

    pub fn open(_folder: PathBuf, _binary: PathBuf) -> Self {
        Self
    }

    pub fn with_mirrors(self, _: Vec<Mirror>) -> Self {
        self
    }

    pub fn layers_folder(&self) -> Result<PathBuf, Error> {
        Err(unwritten())
    }

    pub async fn find(&self, _: &Reference) -> Result<Option<Image>, Error> {
        Err(unwritten())
    }

    pub async fn pull(
        &self,
        _: &Reference,
        _: &[Credential],
        _progress: impl Fn(Progress) + Send + Sync,
    ) -> Result<Image, Error> {
        Err(unwritten())
    }
}

pub fn run_task(_name: &str, _arguments: &[OsString]) -> Option<ExitCode> {
    None
}
