//! `kicksled export`: what users have created, as YAML. The server chooses and cleans the objects; this prints them.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::process::ExitCode;

use kicksled_model::yaml;
use serde::Deserialize;
use serde_json::Value;

use super::client::{ClientFlags, query};
use super::complain;
use crate::error::{Context, Error};

#[derive(Deserialize)]
struct Export {
    items: Vec<Value>,
    warnings: Vec<String>,
}

pub(super) fn export(flags: ClientFlags, namespace: &str) -> Result<ExitCode, Error> {
    let query = query([("namespace", namespace.to_owned())]);
    let Export { items, warnings } = flags.connect()?.get(&format!("/kicksled/v1/export?{query}"))?;
    warnings.iter().for_each(|warning| complain(&format!("warning: {warning}")));
    match print(items) {
        // The reader has seen enough, as `head` does.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(ExitCode::FAILURE),
        printed => printed.map(|()| ExitCode::SUCCESS).context("cannot write to standard output"),
    }
}

fn print(manifests: Vec<Value>) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    for mut manifest in manifests {
        manifest.sort_all_objects();
        write!(out, "---\n{}", yaml::to_string(&manifest))?;
    }
    out.flush()
}
