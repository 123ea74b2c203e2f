//! `kicksled doctor`: whether this machine can run containers, and what to do if not.

use std::process::ExitCode;

use kicksled_sandbox::{Finding, Status};

use super::launch::own_binary;
use super::output::{say, wrapped};
use crate::Error;

pub(super) fn doctor() -> Result<ExitCode, Error> {
    let findings = kicksled_sandbox::check(&own_binary()?);
    say(report(&findings));
    Ok(if has(&findings, Status::Failed) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn has(findings: &[Finding], status: Status) -> bool {
    findings.iter().any(|finding| finding.status == status)
}

fn report(findings: &[Finding]) -> Vec<String> {
    let width = findings.iter().map(|finding| finding.subject.len()).max().unwrap_or(0);
    let verdict = if has(findings, Status::Failed) {
        "Containers cannot run here. Make the fix below, or simulate Pods with `--runtime simulated`."
    } else if has(findings, Status::Limited) {
        "Containers can run here, with the limits marked `!`."
    } else {
        "Containers can run here."
    };
    let mut lines = vec![verdict.to_owned(), String::new()];
    for Finding { subject, status, detail, .. } in findings {
        let mark = match status {
            Status::Ok => '✓',
            Status::Limited => '!',
            Status::Failed => '✗',
        };
        lines.extend(wrapped(&format!("  {mark} {subject:width$}  "), detail));
    }
    // A fix may hold commands to paste, so its lines are neither wrapped nor indented.
    for Finding { subject, fix, .. } in findings.iter().filter(|finding| !finding.fix.is_empty()) {
        lines.extend([String::new(), format!("Fix for {subject}:")]);
        lines.extend(fix.lines().map(str::to_owned));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worst_finding_decides_and_each_fix_can_be_pasted() {
        let finding = |subject: &str, status, fix: &str| Finding {
            subject: subject.to_owned(),
            status,
            detail: "as found".to_owned(),
            fix: fix.to_owned(),
        };
        let findings = [
            finding("overlayfs", Status::Ok, ""),
            finding("cgroups", Status::Limited, "Delegate them."),
            finding("nftables", Status::Failed, "cat <<END\nEND"),
        ];
        assert_eq!(report(&findings[..1]), ["Containers can run here.", "", "  ✓ overlayfs  as found"]);
        assert!(report(&findings[..2])[0].contains("with the limits"));
        let failed = report(&findings).join("\n");
        assert!(failed.starts_with("Containers cannot run here.") && failed.contains("--runtime simulated"));
        assert!(failed.contains("  ! cgroups    as found\n  ✗ nftables   as found\n"), "{failed}");
        assert!(failed.ends_with("Fix for cgroups:\nDelegate them.\n\nFix for nftables:\ncat <<END\nEND"), "{failed}");
    }
}
