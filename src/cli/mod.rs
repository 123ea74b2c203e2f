//! The command line. Its flags are the interface; these functions are not.

mod child;
mod client;
mod delete;
mod demo;
mod doctor;
mod envtest;
mod export;
mod faults;
mod helpers;
mod history;
mod image;
mod isolate;
mod launch;
mod lesson;
mod logging;
mod names;
mod output;
mod run;
mod shell;
mod signals;
mod snapshot;
mod status;
mod stepping;
mod swap;
mod up;
mod why;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgAction, CommandFactory, Parser, Subcommand};
use kicksled_apiserver::KUBERNETES_VERSION;
use kicksled_kubelet::TemporaryFolder;
use kicksled_lessons::Lesson;

use self::client::{ClientAndFormat, ClientFlags};
use self::isolate::Isolation;
use self::names::NamespaceFlag;
use self::output::{Format, complain, say};
use crate::cluster::Options;
use crate::error::{Context, Error};

/// A Kubernetes control plane in one small binary. It needs no root, Docker or etcd.
#[derive(Parser)]
#[command(name = "kicksled", version, max_term_width = 120, after_help = "New here? Try `kicksled demo`.")]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Log each request; twice, log everything
    #[arg(short, long, global = true, action = ArgAction::Count)]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    /// Take a short tour of a live cluster, which is then yours until interrupted; it needs no files, and keeps nothing
    Demo {
        /// Stop after the tour
        #[arg(long)]
        exit: bool,
    },
    /// Start a cluster, and serve until interrupted
    ///
    /// It continues with the objects that it had last time. To start afresh, give --ephemeral, or run `kicksled delete`.
    Up {
        #[command(flatten)]
        flags: Options,
        /// Once it is ready, print only one line of JSON, with its addresses and the path of its kubeconfig
        #[arg(long)]
        json: bool,
    },
    /// Start a cluster, run a command with KUBECONFIG set, and remove the cluster
    Run {
        #[command(flatten)]
        flags: Options,
        /// Give the cluster and the command a private network, with port 80, real DNS and any Service range (Linux)
        #[arg(long, conflicts_with_all = ["data_dir", "dns_port"])]
        isolate: bool,
        /// The command, whose exit code becomes kicksled's
        #[arg(last = true, required = true, value_name = "COMMAND")]
        command: Vec<OsString>,
    },
    /// Run a command whose envtest suites use kicksled; with none, print a folder for KUBEBUILDER_ASSETS
    ///
    /// As under envtest, no controller runs. KICKSLED_CONTROLLERS turns them on by name, as in `garbagecollector,namespace`.
    Envtest {
        /// The command, such as `make test`
        #[arg(last = true, value_name = "COMMAND")]
        command: Vec<OsString>,
    },
    /// Save a running cluster in a file, from which `--from` starts copies
    Snapshot {
        #[command(flatten)]
        flags: ClientFlags,
        /// Where to save it; only an earlier snapshot is overwritten
        file: PathBuf,
    },
    /// Delete a stopped cluster's data directory, with its volumes; files of your own in it stay
    Delete(delete::DeleteFlags),
    /// Pull, load, list and remove container images; it needs no cluster
    #[command(subcommand)]
    Image(image::Action),
    /// Check whether this machine can run containers; if not, print each fix, and exit 1
    Doctor,
    /// Make the API misbehave on purpose, to test your own controller
    #[command(subcommand)]
    Fault(faults::Action),
    /// Show what is running, and the URL at which each Service answers
    Status(ClientAndFormat),
    /// Say whether traffic can flow to a Service; if not, name the broken link and the fix, and exit 1
    Why(why::WhyFlags),
    /// Print the log: each change with its revision, its writer and what changed
    Log(history::LogFlags),
    /// Print the tree of what a write caused, down to the proxy's listeners
    Trace(history::TraceFlags),
    /// Hold controllers or the proxy still, while the API goes on
    Pause(stepping::Targets),
    /// Show the next plan of those that are paused, and carry it out
    Step(stepping::StepFlags),
    /// Let those that are paused go on
    Resume(stepping::Targets),
    /// Wait until the controllers and the proxy have acted on every write, or name those that have not
    Settle(stepping::SettleFlags),
    /// Print the link to the dashboard
    Dashboard(ClientFlags),
    /// Play a failure from Kubernetes' history on a cluster of its own, or list them
    Lesson {
        /// Which one
        #[arg(value_name = "NAME", value_parser = Lesson::named)]
        lesson: Option<&'static Lesson>,
        #[command(flatten)]
        format: Format,
    },
    /// Open your shell with KUBECONFIG and http_proxy set, so that `curl http://web` reaches a Service
    Shell {
        #[command(flatten)]
        flags: ClientFlags,
        #[command(flatten)]
        namespace: NamespaceFlag,
        /// A command to run instead of the shell
        #[arg(last = true, value_name = "COMMAND")]
        command: Vec<OsString>,
    },
    /// Run a program with the environment of a Service's Pods, and send it the Service's traffic until it exits
    Swap(swap::SwapFlags),
    /// Print what users have created in a running cluster, as manifests
    Export {
        #[command(flatten)]
        flags: ClientFlags,
        /// Only this namespace and what is in it [default: everything]
        #[arg(short, long, value_name = "NAME")]
        namespace: Option<String>,
    },
    /// Print a script that completes kicksled's commands and flags in your shell
    ///
    /// For bash, put `source <(kicksled completions bash)` in ~/.bashrc; zsh is alike. For fish, save the script as
    /// ~/.config/fish/completions/kicksled.fish.
    Completions {
        /// Which shell
        shell: clap_complete::Shell,
    },
    /// Print the version, and that of the Kubernetes that it speaks
    Version,
}

pub fn main() -> ExitCode {
    if let Some(code) = helpers::act_as_helper() {
        return code;
    }
    let as_envtest = || envtest::act_as_called().map(|outcome| outcome.map(|()| ExitCode::SUCCESS));
    let outcome = as_envtest().or_else(act_as_supervisor).or_else(delete::act_as_sweeper).unwrap_or_else(|| {
        let Cli { command, verbose } = Cli::parse();
        logging::start(verbose);
        carry_out(command)
    });
    outcome.unwrap_or_else(|error| {
        complain(&error.to_string());
        ExitCode::FAILURE
    })
}

/// Only the binary itself asks for this, so it is kept out of the help, the suggestions and the completions.
fn act_as_supervisor() -> Option<Result<ExitCode, Error>> {
    let words = Vec::from_iter(std::env::args_os().skip(1));
    let arguments = words.strip_prefix(&[kicksled_kubelet::SUPERVISE.into(), "--".into()])?;
    logging::start(0);
    let supervise = async { kicksled_kubelet::supervise(arguments).await.context("cannot supervise") };
    Some(block_on(supervise).map(ExitCode::from))
}

fn carry_out(command: Command) -> Result<ExitCode, Error> {
    match command {
        // These choose their own exit codes.
        Command::Run { mut flags, isolate, command } => {
            let isolation = isolate.then(|| Isolation::enter(&mut flags)).transpose()?;
            return block_on(run::run(flags, &command, isolation));
        }
        Command::Envtest { command } => return envtest::envtest(&command),
        Command::Doctor => return doctor::doctor(),
        Command::Why(flags) => return why::why(flags),
        Command::Shell { flags, namespace, command } => return shell::shell(flags, namespace, &command),
        Command::Swap(flags) => return block_on(swap::swap(flags)),
        Command::Export { flags, namespace } => return export::export(flags, &namespace.unwrap_or_default()),

        Command::Demo { exit } => block_on(demo::demo(exit))?,
        Command::Up { flags, json } => block_on(up::up(flags, json))?,
        Command::Snapshot { flags, file } => snapshot::snapshot(flags, &file)?,
        Command::Delete(flags) => delete::delete(flags)?,
        Command::Image(action) => block_on(image::image(action))?,
        Command::Fault(action) => faults::fault(action)?,
        Command::Status(flags) => status::status(flags)?,
        Command::Log(flags) => history::log(flags)?,
        Command::Trace(flags) => history::trace(flags)?,
        Command::Pause(targets) => stepping::set_paused(targets, true)?,
        Command::Step(flags) => stepping::step(flags)?,
        Command::Resume(targets) => stepping::set_paused(targets, false)?,
        Command::Settle(flags) => stepping::settle(flags)?,
        Command::Dashboard(flags) => status::dashboard(flags)?,
        Command::Lesson { lesson, format } => lesson::lesson(lesson, format)?,
        Command::Completions { shell } => completions(shell)?,
        Command::Version => {
            _ = say([format!("kicksled {}, Kubernetes {KUBERNETES_VERSION}", env!("CARGO_PKG_VERSION"))])
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn completions(shell: clap_complete::Shell) -> Result<(), Error> {
    // The generator panics if a write fails, so it is given one that cannot.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kicksled", &mut script);
    match io::stdout().write_all(&script) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the script"),
    }
}

fn block_on<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start")?.block_on(work)
}

/// The folder that the variable names, if that is absolute, or else the usual one in the home directory.
fn xdg_folder(variable: &str, usual: &str) -> Option<PathBuf> {
    let chosen = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    chosen.or_else(|| Some(std::env::home_dir()?.join(usual)))
}

fn private_folder() -> Result<TemporaryFolder, Error> {
    TemporaryFolder::new().map_err(|error| {
        Error::new(format!("cannot make a folder in {}: {}; set TMPDIR", std::env::temp_dir().display(), error.kind()))
    })
}
