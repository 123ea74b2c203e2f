//! Deletion. An object that has finalizers or a grace period is only marked, and goes with the write that clears the
//! last of them. Until then it keeps its name and its unique keys, such as a ClusterIP.
//!
//! What should become of an object's dependents is written down as a finalizer too, for the garbage collector to read.

use jiff::{SignedDuration, Timestamp};
use kicksled_model::field_error::abridged;
use kicksled_model::{conditions, time};
use serde_json::Value;

use super::{DeleteOptions, Preconditions, Preparation, Prepared, meta};
use crate::cursor::Reason;
use crate::kinds::Propagation;
use crate::{ApiError, Stop};

/// Holds a deleted object until its dependents no longer refer to it.
pub const ORPHAN_FINALIZER: &str = "orphan";

/// Holds a deleted object until the dependents that block it have gone.
pub const FOREGROUND_FINALIZER: &str = "foregroundDeletion";

impl Preparation<'_> {
    pub(super) fn delete(mut self, options: &DeleteOptions) -> Result<Prepared, Stop> {
        options.check()?;
        let object = self.read(self.current()?)?;
        self.check_delete_preconditions(options)?;
        self.admit(&mut Value::Null, Some(&object))?;
        self.delete_as(object, options)
    }

    /// `object` is what stays, if anything holds it.
    pub(super) fn delete_as(self, mut object: Value, options: &DeleteOptions) -> Result<Prepared, Stop> {
        let current = self.current()?;
        if self.kind.strategy.permanent.contains(&self.key().name()) {
            let why = format!("this {} may not be deleted", self.kind.resource.kind.to_lowercase());
            return Err(ApiError::forbidden(&self.kind.resource, self.key().name(), &why).into());
        }

        let requested = options.grace_period_seconds.map(|seconds| if seconds < 0 { 1 } else { seconds });
        let granted = object["metadata"]["deletionGracePeriodSeconds"].as_i64().unwrap_or(0);
        // During a grace period, only a delete that shortens it has any effect.
        if granted == 0 || requested.is_some_and(|requested| requested < granted) {
            self.propagate(&mut object, options)?;
        }
        self.mark(&mut object, requested);
        if !current.value.is_deleting() {
            if let Some((reason, message)) = &options.disruption {
                // A Job's failure policy can tell by this that the Pod was not to blame.
                conditions::set(&mut object["status"], "DisruptionTarget", true, Some((reason, message)), self.now);
            }
            (self.kind.strategy.prepare_deletion)(&mut object, self.now);
            self.prune(&mut object)?;
        }
        if self.can_be_removed(&object) { self.remove(object) } else { self.store(current.key.clone(), object) }
    }

    /// Even an empty text is a precondition.
    pub(super) fn check_delete_preconditions(&self, options: &DeleteOptions) -> Result<(), ApiError> {
        let Some(Preconditions { uid, resource_version }) = &options.preconditions else { return Ok(()) };
        let current = self.current()?;
        let revision = current.revision.to_string();
        let (field, wanted, found, cause) = match (uid, resource_version) {
            (Some(uid), _) if uid != current.value.uid() => {
                ("UID", uid, current.value.uid(), "deleted and then recreated")
            }
            (_, Some(version)) if *version != revision => ("ResourceVersion", version, &*revision, "modified"),
            _ => return Ok(()),
        };
        if self.kind.strategy.plain_precondition_errors {
            return Err(self.conflict(&precondition_failed(field, wanted, found)));
        }
        let why = format!(
            "the {field} in the precondition ({}) does not match the {field} in record ({found}). \
             The object might have been {cause}",
            abridged(wanted)
        );
        let resource = &self.kind.resource;
        Err(ApiError::conflict_on(&resource.group, &resource.kind, self.key().name(), &why))
    }

    /// Whether the object has been deleted, and nothing holds it any longer.
    pub(super) fn can_be_removed(&self, object: &Value) -> bool {
        let metadata = &object["metadata"];
        !metadata["deletionTimestamp"].is_null()
            && metadata["deletionGracePeriodSeconds"].as_i64().unwrap_or(0) == 0
            && metadata["finalizers"].is_null()
            && !(self.kind.strategy.has_own_finalizers)(object)
    }

    /// Sets the finalizer that the options ask for. If they are silent, one that the object has already stands.
    fn propagate(&self, object: &mut Value, options: &DeleteOptions) -> Result<(), ApiError> {
        if !self.registry.propagates_deletion {
            return Ok(());
        }
        let is_policy = |finalizer: &Value| finalizer == ORPHAN_FINALIZER || finalizer == FOREGROUND_FINALIZER;
        let mut finalizers = object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
        let found = finalizers.iter().find(|finalizer| is_policy(finalizer)).and_then(Value::as_str);
        let default = self.kind.strategy.propagation;
        let wanted = match (options.orphan_dependents, options.propagation_policy.as_deref()) {
            _ if default == Propagation::Unsupported => None,
            (Some(true), _) | (_, Some("Orphan")) => Some(ORPHAN_FINALIZER),
            (_, Some("Foreground")) => Some(FOREGROUND_FINALIZER),
            (None, None) => found.or((default == Propagation::Orphan).then_some(ORPHAN_FINALIZER)),
            _ => None,
        };
        if wanted == found {
            return Ok(());
        }
        let wanted = wanted.map(Value::from);
        finalizers.retain(|finalizer| !is_policy(finalizer));
        finalizers.extend(wanted);
        object["metadata"]["finalizers"] = finalizers.into();
        self.prune(object)
    }

    /// Sets the time by which the object should be gone. A later delete can only bring it forward.
    fn mark(&self, object: &mut Value, requested: Option<i64>) {
        let granted = object["metadata"]["deletionGracePeriodSeconds"].as_i64().unwrap_or(0);
        let (began, grace) = match (meta(object, "deletionTimestamp").parse::<Timestamp>(), requested) {
            (Ok(deadline), Some(shorter)) if shorter < granted => (after(deadline, -granted), shorter),
            (Ok(_), _) => return,
            (Err(_), _) => {
                if let Some(generation) = object["metadata"]["generation"].as_i64() {
                    // A kind that counts no generations keeps whatever number its client gave.
                    object["metadata"]["generation"] = generation.saturating_add(1).into();
                }
                (self.now, self.kind.strategy.grace_period.map_or(0, |grace_period| grace_period(object, requested)))
            }
        };
        object["metadata"]["deletionTimestamp"] = time::seconds(after(began, grace)).into();
        object["metadata"]["deletionGracePeriodSeconds"] = grace.into();
    }
}

/// A period too long for any calendar counts as a century.
fn after(time: Timestamp, seconds: i64) -> Timestamp {
    const CENTURY: i64 = 100 * 365 * 24 * 3600;
    time.checked_add(SignedDuration::from_secs(seconds.clamp(-CENTURY, CENTURY))).unwrap_or(time)
}

pub(super) fn precondition_failed(field: &str, wanted: &str, found: &str) -> String {
    format!("Precondition failed: {field} in precondition: {}, {field} in object meta: {found}", abridged(wanted))
}

impl DeleteOptions {
    /// Refuses options that make no sense, whatever the object.
    pub(crate) fn check(&self) -> Result<(), ApiError> {
        const FIELD: &str = "propagationPolicy";
        match self.propagation_policy.as_deref() {
            Some(policy) if self.orphan_dependents.is_some() => {
                let why = "orphanDependents and deletionPropagation cannot be both set";
                Err(ApiError::invalid_option("DeleteOptions", FIELD, Reason::Invalid, Some(policy.into()), why))
            }
            None | Some("Background" | "Foreground" | "Orphan") => Ok(()),
            Some(policy) => {
                let supported = &["Foreground", "Background", "Orphan", "nil"];
                Err(ApiError::unsupported_option("DeleteOptions", FIELD, policy, supported))
            }
        }
    }
}
