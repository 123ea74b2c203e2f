//! Whether a controller is to blame. It is if its own plan for an object has writes in it, and it has not made them.
//! One that is paused or off, but would do nothing anyway, is not.

use jiff::Timestamp;

use super::{Diagnosis, Finding, kubectl};
use crate::stepping::Subscriber;
use crate::words::count;
use crate::{Entry, Explainer, Snapshot};

impl Explainer {
    /// `None` if it is switched off.
    pub(crate) fn subscriber(&self, name: &str) -> Option<Subscriber> {
        self.subscribers().into_iter().find(|subscriber| subscriber.name == name)
    }

    /// How many writes a controller has pending for an object, or why they are refused.
    pub(crate) fn pending_writes(&self, name: &str, cluster: &Snapshot, entry: &Entry) -> Result<usize, String> {
        let controller = self.parts.iter().find(|part| part.name == name).and_then(|part| part.controller.as_ref());
        let count = |it| kicksled_controllers::pending_writes(it, &self.api.registry, cluster, entry, Timestamp::now());
        controller.map_or(Ok(0), count)
    }
}

impl Diagnosis<'_> {
    /// What is wrong, if the controller has work left on account of this object.
    pub(super) fn blame(&self, name: &str, entry: &Entry) -> Option<Finding> {
        let object = self.name_of(entry);
        match self.explainer.pending_writes(name, self.cluster, entry) {
            Ok(0) => None,
            Ok(writes) => Some(self.behind(name, format!("it has {} to make for {object}", count(writes, "write")))),
            Err(why) => Some(self.failing(name, why)),
        }
    }

    /// A controller, or the proxy, has not done `work`.
    pub(super) fn behind(&self, name: &str, work: String) -> Finding {
        let title = title(name);
        let finding = match self.explainer.subscriber(name) {
            None => Finding::broken("ControllerOff", format!("{title} is switched off"))
                .advise(format!("start the cluster again with {name} among its --controllers, or without that flag")),
            Some(it) if it.is_paused => Finding::broken("ControllerPaused", format!("{title} is paused")).fix(
                format!("resume it, or let it go on a plan at a time with `kicksled step {name}`"),
                [format!("kicksled resume {name}")],
            ),
            Some(Subscriber { failure: Some(why), .. }) => self.failing(name, why),
            Some(_) => Finding::broken("ControllerBusy", format!("{title} has not caught up yet"))
                .fix("wait for the cluster to settle, and ask again", ["kicksled settle".to_owned()]),
        };
        finding.because(work)
    }

    fn failing(&self, name: &str, why: String) -> Finding {
        let finding = Finding::broken("ControllerFailing", format!("{} is failing", title(name)));
        let is_named = |address: &str| !address.is_empty() && why.contains(&format!("{address:?}"));
        let Some(culprit) = self.pods.iter().find(|candidate| is_named(&candidate.pod.status.pod_ip)) else {
            return finding.because(why).advise("remove the cause that it names; it tries again by itself");
        };
        let key = &culprit.entry.key;
        let advice = format!("the refused address belongs to Pod {}; correct it, or delete the Pod", key.name());
        finding.because(why).fix(advice, [kubectl::on("delete", key, &["--force"])])
    }
}

fn title(name: &str) -> String {
    match name {
        crate::PROXY | "scheduler" | "kubelet" => format!("the {name}"),
        _ => format!("the {name} controller"),
    }
}
