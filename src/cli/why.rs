//! `kicksled why`: whether a Service carries traffic, and if not, what to do.

use std::process::ExitCode;

use clap::Args;
use kicksled_explain::why::{Fix, Link, Report, State};

use super::names::ServiceFlags;
use super::output::{Format, wrapped};
use crate::Error;

#[derive(Args)]
pub(super) struct WhyFlags {
    #[command(flatten)]
    service: ServiceFlags,
    #[command(flatten)]
    format: Format,
}

pub(super) fn why(WhyFlags { service, format }: WhyFlags) -> Result<ExitCode, Error> {
    let (client, namespace, service) = service.connect()?;
    let report: Report = client.get(&format!("/kicksled/v1/namespaces/{namespace}/services/{service}/why"))?;
    format.say(&report, lines);
    Ok(if report.flows { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn lines(Report { verdict, links, .. }: &Report) -> Vec<String> {
    let broken = links.iter().find(|link| link.state == State::Broken);
    let broken = broken.map(|link| format!(" The first broken link: {}.", link.name)).unwrap_or_default();
    let mut lines = vec![format!("{verdict}{broken}"), String::new()];
    for Link { name, state, summary, evidence, .. } in links {
        let mark = match state {
            State::Ok => '✓',
            State::Note => '!',
            State::Broken => '✗',
            State::Skipped => '·',
        };
        lines.extend(wrapped(&format!("  {mark} {name:12}"), summary));
        lines.extend(evidence.iter().flat_map(|fact| wrapped(&format!("{:16}- ", ""), fact)));
    }
    for Link { name, state, fix, .. } in links {
        let Some(Fix { advice, commands }) = fix else { continue };
        let lead = if *state == State::Broken { "Fix: ".to_owned() } else { format!("Note on {name}: ") };
        lines.push(String::new());
        lines.extend(wrapped(&lead, &format!("{advice}{}", if commands.is_empty() { '.' } else { ':' })));
        lines.extend((!commands.is_empty()).then(String::new));
        lines.extend(commands.iter().map(|command| format!("  {command}")));
    }
    lines
}
