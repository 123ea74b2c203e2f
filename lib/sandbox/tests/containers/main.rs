//! Runs real containers, of an image made of the machine's static `/bin/busybox`.
//!
//! These tests need user namespaces, so they count as ignored. Run them with subordinate ids, with one id, and as root:
//! `cargo test -p kicksled-sandbox --test containers -- --ignored [FILTER]`.

#![allow(clippy::unwrap_used, reason = "Clippy does not know that these functions are tests")]

mod fixture;
mod processes;
mod security;
mod volumes;

use std::process::ExitCode;

use self::fixture::Fixture;

type Test = (&'static str, fn(Fixture) -> std::pin::Pin<Box<dyn Future<Output = ()>>>);

#[macro_export]
macro_rules! tests {
    ($($name:ident),* $(,)?) => {
        pub(crate) const TESTS: &[$crate::Test] =
            &[$((stringify!($name), |fixture| Box::pin(async move { $name(&fixture).await; fixture.finish().await }))),*];
    };
}

fn main() -> ExitCode {
    if let Some(task) = kicksled_sandbox::task() {
        let (name, args) = task.unwrap();
        return kicksled_sandbox::run_task(&name, &args).unwrap();
    }
    let (flags, filters): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with('-'));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for (name, test) in [processes::TESTS, security::TESTS, volumes::TESTS].concat() {
        if !filters.is_empty() && !filters.iter().any(|filter| name.contains(filter)) {
            continue;
        }
        if !flags.iter().any(|flag| flag.ends_with("-ignored")) {
            println!("test {name} ... ignored, it needs user namespaces");
            continue;
        }
        let limited =
            async { tokio::time::timeout(std::time::Duration::from_secs(60), test(Fixture::new().await)).await };
        runtime.block_on(limited).unwrap_or_else(|_| panic!("{name} did not finish"));
        println!("test {name} ... ok");
    }
    ExitCode::SUCCESS
}
