//! Starts the cluster of `up`, `run` or `demo`.

use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use kicksled_kubelet::TemporaryFolder;

use super::signals::Signals;
use crate::cluster::{Cluster, Options, Runtime};
use crate::error::{Context, Error};

/// How long a start goes on after a signal.
const INTERRUPT_TIMEOUT: Duration = Duration::from_secs(3);

/// A cluster whose kubeconfig is in a file.
pub(super) struct Started {
    pub cluster: Cluster,
    pub kubeconfig: PathBuf,
    pub signals: Signals,
    _scratch: Option<TemporaryFolder>,
}

impl Started {
    pub(super) async fn with(mut options: Options) -> Result<Self, Error> {
        options.runtime = options.runtime.map_or_else(runtime_from_environment, |runtime| Ok(Some(runtime)))?;
        options.internal.binary = Some(own_binary()?);
        // Before signals are caught, so that Ctrl-C still ends a wait for standard input.
        let manifests = kicksled_manifests::read(&options.manifests).map_err(Error::new)?;
        let signals = Signals::catch()?;

        let mut scratch = None;
        let kubeconfig = match (&options.kubeconfig, &options.data_dir) {
            (Some(path), _) => path.clone(),
            (None, Some(data_dir)) => data_dir.join("kubeconfig"),
            (None, None) => scratch.insert(super::private_folder()?).path().join("kubeconfig"),
        };
        let kubeconfig = std::path::absolute(&kubeconfig).context(format!("cannot find {}", kubeconfig.display()))?;
        options.kubeconfig = Some(kubeconfig.clone());
        // A start may wait long for a webhook's image. A quick one is let finish, and then stopped as usual.
        let mut interrupts = Signals::catch()?;
        let cluster = tokio::select! {
            started = options.start(manifests) => started?,
            () = async { interrupts.next().await; tokio::time::sleep(INTERRUPT_TIMEOUT).await } => {
                return Err(Error::new("interrupted before the cluster had started"));
            }
        };
        Ok(Self { cluster, kubeconfig, signals, _scratch: scratch })
    }
}

fn runtime_from_environment() -> Result<Option<Runtime>, Error> {
    let Some(name) = std::env::var_os("KICKSLED_RUNTIME").filter(|name| !name.is_empty()) else { return Ok(None) };
    let refusal = |_| Error::new(format!("KICKSLED_RUNTIME is {name:?}, but must be `containers` or `simulated`"));
    Runtime::from_str(&name.to_string_lossy(), false).map(Some).map_err(refusal)
}

/// On Linux this stays the running program, even once its file has been replaced.
pub(super) fn own_binary() -> Result<PathBuf, Error> {
    match cfg!(target_os = "linux") {
        true => Ok("/proc/self/exe".into()),
        false => std::env::current_exe().context("cannot find kicksled's own binary"),
    }
}

pub(super) fn default_data_dir() -> Result<PathBuf, Error> {
    let base = super::xdg_folder("XDG_DATA_HOME", ".local/share");
    base.map(|base| base.join("kicksled")).ok_or_else(|| Error::new("there is no home directory; give --data-dir"))
}
