//! Tries what containers need of the machine, and says how to get what is missing.

use std::path::Path;
use std::process::Child;

use crate::ids::has_map_programs;
use crate::{Finding, Inside, Status};

/// It blocks while a helper runs.
pub fn check(binary: &Path) -> Vec<Finding> {
    let tried =
        Inside::new(binary).and_then(|it| it.spawn("check", &[], Path::new("/"))).and_then(Child::wait_with_output);
    let status = match tried {
        Err(_) => Status::Failed,
        Ok(_) if has_map_programs() => Status::Ok,
        Ok(_) => Status::Limited,
    };
    let detail = tried.err().map(|error| error.to_string()).unwrap_or_default();
    vec![Finding { subject: "user namespaces".to_owned(), status, detail, fix: String::new() }]
}
