//! `kicksled image`: pull, load, list and remove the images that all of the user's clusters share.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use clap::Subcommand;
use kicksled_images::{Listed, Mirror, Progress, Reference, Store};
use kicksled_store::lock;

use super::output::{Format, say, table};
use crate::error::{Context, Error};

#[derive(Subcommand)]
pub(super) enum Action {
    /// Fetch images from their registries, with the credentials that `docker login` has saved
    Pull {
        #[arg(required = true, value_name = "IMAGE")]
        images: Vec<Reference>,
        /// Ask this server before the registry, as in docker.io=https://mirror.example.com [default: $KICKSLED_REGISTRY_MIRRORS]
        #[arg(long, value_name = "REGISTRY=URL")]
        registry_mirror: Vec<Mirror>,
    },
    /// Load the images of an archive from `docker save`, or of an OCI archive
    Load {
        /// The archive, which gzip or zstd may have compressed; `-` is standard input
        file: PathBuf,
        /// Give the archive's one image this name, instead of any that it has
        #[arg(long, value_name = "IMAGE")]
        name: Option<Reference>,
    },
    /// List the stored images
    #[command(visible_alias = "ls")]
    List(Format),
    /// Remove images, unless a container is using them
    Rm {
        /// Names or IDs
        #[arg(required = true, value_name = "IMAGE")]
        images: Vec<String>,
    },
    /// Remove the images that have lost their names to newer ones, and what unfinished pulls have left
    Prune {
        /// Remove every image that no container is using
        #[arg(short, long)]
        all: bool,
    },
}

pub(super) async fn image(action: Action) -> Result<(), Error> {
    let folder =
        Store::default_folder().ok_or_else(|| Error::new("cannot find your cache folder; set XDG_CACHE_HOME"))?;
    let store = Store::open(folder, std::env::current_exe().context("cannot find kicksled's own binary")?);
    match action {
        Action::Pull { images, mut registry_mirror } => {
            if registry_mirror.is_empty() {
                registry_mirror = Mirror::from_environment().map_err(Error::new)?;
            }
            let store = store.with_mirrors(registry_mirror);
            for name in images {
                pull(&store, &name).await?;
            }
        }
        Action::Load { file, name } => {
            let names = store.load(open(&file)?, name.as_ref()).context(format!("cannot load {}", file.display()))?;
            say(names.iter().map(|name| format!("Loaded {name}")));
        }
        Action::List(format) => format.say(&store.list().map_err(Error::new)?, |images| list(images)),
        Action::Rm { images } => remove(&store, &images)?,
        Action::Prune { all } => {
            let removed = store.prune(all).map_err(Error::new)?;
            let kept = store.list().map_err(Error::new)?.into_iter().filter(|image| all || image.name.is_none());
            say([format!("Removed {removed} image{}", if removed == 1 { "" } else { "s" })]);
            say(kept.map(|image| format!("Kept {}, which is in use", image.name.unwrap_or(image.id))));
        }
    }
    Ok(())
}

/// Progress goes to standard error: one line that is redrawn on a terminal, and otherwise a line now and then.
async fn pull(store: &Store, name: &Reference) -> Result<(), Error> {
    let is_terminal = io::stderr().is_terminal();
    let (interval, erase, end) = if is_terminal { (100, "\r\x1b[K", "") } else { (2_000, "", "\n") };
    let shown = Mutex::new(None::<(Instant, usize)>);
    let show = |Progress { bytes, total_bytes, layers, total_layers }| {
        let mut shown = lock(&shown);
        let is_due = shown.is_none_or(|(at, done)| done != layers || at.elapsed() > Duration::from_millis(interval));
        if is_due && total_layers > 0 {
            *shown = Some((Instant::now(), layers));
            let line = format!("Pulling: {} of {}, {layers} of {total_layers} layers", size(bytes), size(total_bytes));
            // The pull matters more than its progress.
            drop(write!(io::stderr(), "{erase}{line}{end}"));
        }
    };
    let pulled = store.pull(name, &[], show).await;
    drop(write!(io::stderr(), "{erase}"));
    let image = pulled.map_err(Error::new)?;
    say([format!("Pulled {name} ({}, {})", short(&image.id), size(image.size))]);
    Ok(())
}

fn open(file: &Path) -> Result<Box<dyn Read>, Error> {
    match file == "-" {
        true if io::stdin().is_terminal() => {
            Err(Error::new("pipe an archive in: docker save IMAGE | kicksled image load -"))
        }
        true => Ok(Box::new(io::stdin())),
        false if file.is_dir() => {
            Err(Error::new("give an archive; for a folder: tar -C FOLDER -c . | kicksled image load -"))
        }
        false => Ok(Box::new(File::open(file).context(format!("cannot open {}", file.display()))?)),
    }
}

fn list(images: &[Listed]) -> Vec<String> {
    let row = |image: &Listed| {
        let name = image.name.as_deref().unwrap_or("<none>");
        [name, short(&image.id), &size(image.size), if image.in_use { "yes" } else { "no" }].map(str::to_owned)
    };
    table([["NAME", "ID", "SIZE", "IN USE"].map(str::to_owned)].into_iter().chain(images.iter().map(row)))
}

/// One image that cannot be removed does not keep the others.
fn remove(store: &Store, images: &[String]) -> Result<(), Error> {
    let mut failures = Vec::new();
    for image in images {
        match store.remove(image) {
            Ok(names) if names.is_empty() => _ = say([format!("Removed {image}")]),
            Ok(names) => _ = say(names.iter().map(|name| format!("Removed {name}"))),
            Err(error) => failures.push(error.to_string()),
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(Error::new(failures.join("\n"))) }
}

fn short(id: &str) -> &str {
    id.get("sha256:".len()..).and_then(|digits| digits.get(..12)).unwrap_or(id)
}

fn size(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}
