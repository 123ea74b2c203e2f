//! What the binary says of itself: its version, its help and its completions, and that the manual agrees.

use crate::machine::Machine;

/// The first word of each entry under a heading of a command's help.
async fn listed(machine: &Machine, command: &str, heading: &str) -> Vec<String> {
    let help = machine.run(&format!("{command} -h")).await.stdout;
    let section = help.lines().skip_while(|line| *line != heading).skip(1).take_while(|line| !line.is_empty());
    let entries = section.filter(|line| !line.starts_with("       "));
    let names = entries.filter_map(|line| line.split_whitespace().find(|word| !word.ends_with(',')));
    names.map(|name| name.trim_end_matches('.').to_owned()).filter(|name| !name.ends_with("help")).collect()
}

#[tokio::test]
async fn the_version_is_the_packages() {
    let (machine, version) = (Machine::new(), concat!("kicksled ", env!("CARGO_PKG_VERSION")));
    assert_eq!(machine.run("--version").await.stdout.trim_end(), version);
    assert!(machine.run("version").await.stdout.starts_with(&format!("{version}, Kubernetes v1.34")));
}

#[tokio::test]
async fn the_command_reference_names_every_command_and_every_flag() {
    let (machine, page) = (Machine::new(), include_str!("../../docs/commands.md"));
    let mut commands = listed(&machine, "", "Commands:").await;
    assert!(commands.len() > 15, "{commands:?}");

    while let Some(command) = commands.pop() {
        assert!(page.contains(&format!("kicksled {command}")), "{command}");
        for flag in listed(&machine, &command, "Options:").await {
            assert!(page.contains(&flag), "{command} {flag}");
        }
        commands.extend(listed(&machine, &command, "Commands:").await.iter().map(|inner| format!("{command} {inner}")));
    }
}

#[tokio::test]
async fn bash_completes_commands_flags_and_values_and_offers_nothing_hidden() {
    let machine = Machine::new();
    machine.write("script", machine.run("completions bash").await.stdout);
    let offers = |typed: &str| {
        let ask = r#"source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _kicksled "$1" "${@: -1}" "${@: -2:1}"
                     echo "${COMPREPLY[@]}""#;
        let mut bash = std::process::Command::new("bash");
        String::from_utf8(
            bash.args(["-c", ask]).arg(machine.path("script")).args(typed.split(' ')).output().unwrap().stdout,
        )
        .unwrap()
    };

    assert_eq!(offers("kicksled dem"), "demo\n");
    assert_eq!(offers("kicksled up --eph"), "--ephemeral\n");
    assert_eq!(offers("kicksled fault add thr"), "throttle\n");
    assert_eq!(offers("kicksled su"), "\n");
}
