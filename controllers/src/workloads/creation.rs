//! Making children, or finding out why they cannot be made.
//!
//! A valid template can still give a Pod that is refused, say for a ServiceAccount that does not exist. The registry is
//! a pure function, so a plan can try the write as a dry run, and learn the answer beforehand. A refusal is then part
//! of the workload's state, shown in its status, and the runner has no failure to retry.

use fastrand::Rng;
use kicksled_apiserver::Stop;
use kicksled_apiserver::registry::{Action, Write};
use kicksled_model::Object;
use kicksled_model::api::Pod;
use kicksled_model::json::text;
use kicksled_model::well_known::MUTATING_WEBHOOKS;
use kicksled_store::{Guard, Origin};

use super::Draft;
use super::child::Child;
use super::counts::after;
use super::draft::MAX_BATCH;
use super::workload::encode_suffix;
use crate::framework::refusal::is_forbidden;
use crate::framework::request;

/// One owner alone cannot fill the cluster, nor the machine's memory with a large template. A Deployment that is
/// rolling out is two.
const MAX_PODS_PER_OWNER: usize = 10_000;
const MAX_BYTES_PER_OWNER: usize = 64 << 20;
const MAX_BYTES_PER_PLAN: usize = 16 << 20;

/// Any deletion may make room. Retrying on a timer is cheaper than watching every Pod.
const POD_LIMIT_RETRY_SECONDS: i64 = 5;

impl Draft<'_> {
    /// Tries the write that creates a child, and returns the child as it would be stored.
    pub(super) fn dry_run(&self, write: &Write) -> Result<Object, String> {
        let (workload, registry) = (self.workload, &self.manager.registry);
        let body = if let Action::Create(body) = &write.action { Some(body) } else { None };
        if let Some(refused) = self.refused.filter(|refused| refused.key.collection() == write.key.collection()) {
            // Each try has another generated name, and a message that varies would be reported again and again.
            let name = refused.key.name();
            let stem =
                body.filter(|body| text(&body["metadata"]["name"]).is_empty()).map(|_| format!("{}-", workload.name()));
            return Err(refused.why.replace(&format!("{name:?}"), &format!("{:?}", stem.as_deref().unwrap_or(name))));
        }
        let origin = Origin::new(workload.kind.controller);
        let request = request(registry, workload.cluster, write.clone().without_webhooks(), origin)?;
        let prepared = registry.prepare(workload.cluster, &request, workload.now, &mut Rng::with_seed(0));
        match (prepared, body) {
            // A webhook may yet change the child so that it is allowed. Only the write itself can tell.
            (Err(Stop::Denied(error)), Some(body))
                if is_forbidden(&error) && workload.cluster.count(MUTATING_WEBHOOKS) > 0 =>
            {
                let mut child = body.clone();
                child["metadata"]["uid"] = "unassigned".into();
                Object::from_tree(child).map_err(|_| error.to_string())
            }
            (prepared, _) => prepared.map(|prepared| prepared.answer.object).map_err(|refusal| refusal.to_string()),
        }
    }

    /// The same, for a child that the selector must find again. Otherwise it would be released and replaced for ever.
    pub(super) fn dry_run_selected(&self, write: &Write) -> Result<Object, String> {
        let collection = write.key.collection();
        let child = Some(self.dry_run(write)?).filter(|child| self.workload.selects(child));
        child.ok_or_else(|| format!("the selector rules out a label that is added to the {collection} made from it"))
    }

    /// Creates as many of the Pods as one plan and the limits allow, and says how many. The workload has `owned`
    /// already. Pods that have no name are given one.
    pub(super) fn create_pods(
        &mut self,
        owned: usize,
        pods: impl Iterator<Item = Child<Pod>>,
    ) -> Result<usize, String> {
        let mut pods = pods.peekable();
        let Some(first) = pods.peek() else { return Ok(0) };
        // The Pods are alike, so one dry run covers all. Its seed is fixed, so a refusal's message does not vary.
        let mut sample = first.clone();
        if sample.metadata.name.is_empty() {
            sample.metadata.generate_name = format!("{}-", self.workload.name());
        }
        let bytes = self.dry_run_selected(&self.workload.creation(&sample))?.as_ref().len();

        let room = self.room(owned, bytes)?.min(MAX_BYTES_PER_PLAN.div_ceil(bytes)).min(MAX_BATCH);
        let mut created = 0;
        for mut pod in pods.take(room) {
            let key = self.workload.key_in(Pod::COLLECTION, &self.name(&mut pod, created));
            let write = Write::new(key, Action::Create(pod.json()))
                .guarded(Guard::AtMost(Pod::COLLECTION.into(), self.manager.max_pods as u64));
            let message = self.success_message(["create", "Created"], "Pod", write.key.name());
            self.write_with_event(write, "SuccessfulCreate", &message);
            created += 1;
        }
        Ok(created)
    }

    /// How many more Pods of this size the workload may have.
    fn room(&mut self, owned: usize, bytes: usize) -> Result<usize, String> {
        let most = MAX_PODS_PER_OWNER.min(MAX_BYTES_PER_OWNER / bytes);
        let (in_cluster, max_pods) = (self.workload.cluster.count(Pod::COLLECTION), self.manager.max_pods);
        if owned >= most {
            Err(format!(
                "Pod limit reached: kicksled gives one workload at most {most} such Pods; ask for fewer, or delete those that have finished"
            ))
        } else if in_cluster >= max_pods {
            self.requeue_at(after(self.workload.now, POD_LIMIT_RETRY_SECONDS));
            Err(format!("Pod limit reached: a kicksled cluster has at most {max_pods} Pods; delete some"))
        } else {
            Ok((most - owned).min(max_pods - in_cluster))
        }
    }

    /// The registry could generate the name, but then the Event could not say it. The Pod is still sent without it,
    /// since mutating webhooks must cope with that upstream.
    fn name(&self, Pod { metadata, .. }: &mut Pod, position: usize) -> String {
        let workload = self.workload;
        if metadata.generate_name.is_empty() {
            metadata.generate_name = format!("{}-", workload.name());
        }
        if !metadata.name.is_empty() {
            return metadata.name.clone();
        }
        let seed = format!("{} {} {position}", workload.entry.value.uid(), workload.cluster.revision());
        let mut random = Rng::with_seed(crc32fast::hash(seed.as_bytes()).into());
        let stem: String = metadata.generate_name.chars().take(58).collect();
        let mut names = std::iter::repeat_with(|| format!("{stem}{}", encode_suffix(random.u32(..), 5)));
        names.find(|name| !workload.is_taken(Pod::COLLECTION, name)).unwrap_or_default()
    }
}
