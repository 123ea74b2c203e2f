//! Gets a container's image as its pull policy says, with upstream's reasons, Events and back-off.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use kicksled_controllers::pod_lifecycle::Event;
use kicksled_images::{Image, Progress, Reference, Store, credentials_for};
use kicksled_model::api::ContainerStateWaiting;
use kicksled_store::lock;

use crate::pod::sources::Sources;
use crate::run::{Run, waiting};

const FIRST_BACK_OFF: Duration = Duration::from_secs(10);
const MAX_BACK_OFF: Duration = Duration::from_secs(300);
/// Each report of progress is a write to the Pod's status.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// One Pod's view of the image store.
pub(super) struct Images {
    store: Store,
    /// The pulls that have failed, by the image's name.
    back_offs: Mutex<BTreeMap<String, BackOff>>,
}

struct BackOff {
    since: Instant,
    length: Duration,
    cause: String,
}

/// The Docker configuration in each of a Pod's `imagePullSecrets`. As upstream, one that is missing is left out.
pub(super) fn pull_secrets(sources: &Sources) -> Vec<Vec<u8>> {
    let secrets = sources.pod.spec.image_pull_secrets.iter().map(|secret| sources.secret(&secret.name));
    secrets.filter_map(|mut data| data.remove(".dockerconfigjson").or_else(|| data.remove(".dockercfg"))).collect()
}

impl Images {
    pub(super) fn new(store: Store) -> Self {
        Self { store, back_offs: Mutex::default() }
    }

    pub(super) async fn get(&self, run: &Run, secrets: &[Vec<u8>]) -> Result<Image, ContainerStateWaiting> {
        let (name, policy) = (&run.container.image, &*run.container.image_pull_policy);
        let refuse = |event, reason, message: String| {
            run.report(Event::Notice((event, message.clone())));
            waiting(reason, message)
        };
        let invalid = |error| format!("Failed to apply default image tag {name:?}: {error}");
        let reference = name.parse().map_err(|error| refuse("InspectFailed", "InvalidImageName", invalid(error)))?;
        // No registry can be asked from a private network, so the store's copy is the newest there is.
        if policy != "Always" || run.pod.context.dialer.is_isolated() {
            let unreadable = |error| format!("Failed to inspect image {name:?}: {error}");
            let found = self.store.find(&reference).await;
            if let Some(image) = found.map_err(|it| refuse("InspectFailed", "ImageInspectError", unreadable(it)))? {
                pulled(run, format!("Container image {name:?} already present on machine"));
                return Ok(image);
            }
        }
        if policy == "Never" {
            let message = format!("Container image {name:?} is not present with pull policy of Never");
            return Err(refuse("ErrImageNeverPull", "ErrImageNeverPull", message));
        }
        if let Some(back_off) = lock(&self.back_offs).get(name).filter(|it| it.since.elapsed() < it.length) {
            let message = format!("Back-off pulling image {name:?}");
            run.report(Event::Notice(("BackOff", message.clone())));
            return Err(waiting("ImagePullBackOff", format!("{message}: ErrImagePull: {}", back_off.cause)));
        }
        self.pull(run, &reference, secrets).await
    }

    async fn pull(
        &self,
        run: &Run,
        reference: &Reference,
        secrets: &[Vec<u8>],
    ) -> Result<Image, ContainerStateWaiting> {
        let (name, began) = (&run.container.image, Instant::now());
        run.report(Event::Notice(("Pulling", format!("Pulling image {name:?}"))));
        run.report(Event::Progress(format!("Pulling image {name:?}")));
        let reported_at = Mutex::new(began);
        let show = |progress| {
            let mut reported_at = lock(&reported_at);
            if reported_at.elapsed() >= PROGRESS_INTERVAL {
                *reported_at = Instant::now();
                run.report(Event::Progress(describe(name, progress)));
            }
        };
        let credentials = credentials_for(reference, secrets.iter().map(Vec::as_slice));
        let error = match self.store.pull(reference, &credentials, show).await {
            Ok(image) => {
                lock(&self.back_offs).remove(name);
                let (time, size) = (began.elapsed(), image.size);
                pulled(run, format!("Successfully pulled image {name:?} in {time:.1?}. Image size: {size} bytes."));
                return Ok(image);
            }
            Err(error) => error,
        };
        // The tag `latest` makes the policy Always, which surprises whoever has just loaded such an image.
        let cause = match self.store.find(reference).await {
            Ok(Some(_)) => format!("{error}; to use the copy on this machine, set imagePullPolicy: IfNotPresent"),
            _ if run.pod.context.dialer.is_isolated() => {
                format!("{error}; --isolate has no way out, so run `kicksled image pull {name}` first")
            }
            _ => error.to_string(),
        };
        run.report(Event::Notice(("Failed", format!("Failed to pull image {name:?}: {cause}"))));
        let mut back_offs = lock(&self.back_offs);
        let length = back_offs.get(name).map_or(FIRST_BACK_OFF, |last| MAX_BACK_OFF.min(2 * last.length));
        back_offs.insert(name.clone(), BackOff { since: Instant::now(), length, cause: cause.clone() });
        Err(waiting(error.reason(), cause))
    }
}

fn pulled(run: &Run, message: String) {
    run.pod.inbox.report_later(run.index, Event::Notice(("Pulled", message)));
}

fn describe(name: &str, Progress { bytes, total_bytes, layers, total_layers }: Progress) -> String {
    let [done, total] = [bytes, total_bytes].map(|bytes| bytes.div_ceil(1_000_000));
    format!("Pulling image {name:?}: {done} of {total} MB, {layers} of {total_layers} layers")
}
