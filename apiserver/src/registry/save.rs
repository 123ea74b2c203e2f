//! Create, replace and patch. All three end with a whole new tree, which goes the same way: decode, default, set what
//! only the server may set, admit, allocate, validate.

use kicksled_model::field_error::abridged;
use kicksled_model::patch::{Patch, PatchError};
use kicksled_model::{Object, fields, time};
use kicksled_store::{Entry, Key};
use serde_json::Value;

use super::delete::precondition_failed;
use super::subresources::copy_status;
use super::{Action, Preparation, Prepared, Subresource, meta, param_rights};
use crate::access::{Attributes, Rights};
use crate::cursor::{FieldError, Reason};
use crate::kinds::{AllocationError, Allocator, generate_name};
use crate::{ApiError, StatusReason, Stop};

/// Metadata that a client's body cannot set.
const SERVER_SET: [&str; 5] =
    ["uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "selfLink"];

impl Preparation<'_> {
    pub(super) fn post(mut self, body: Value) -> Result<Prepared, Stop> {
        self.check_type(&body)?;
        let new = self.decode(body).map_err(ApiError::bad_request)?;
        self.create(new)
    }

    pub(super) fn put(mut self, body: Value) -> Result<Prepared, Stop> {
        self.check_type(&body)?;
        let new = self.decode(body).map_err(ApiError::bad_request)?;
        self.check_name(&new)?;
        let may_create = self.kind.strategy.creates_on_update && self.subresource() == Subresource::None;
        if may_create && self.snapshot.get(self.key()).is_none() {
            return self.create_at_path(new);
        }
        let current = self.current()?;
        self.check_preconditions(current, meta(&new, "uid"), "")?;
        let old = self.read(current)?;
        self.update(current, &old, new)
    }

    pub(super) fn patch(mut self, patch: &Patch) -> Result<Prepared, Stop> {
        let current = self.current()?;
        let old = self.read(current)?;
        let mut patched = old.clone();
        patch.apply(&mut patched, self.kind.schema()).map_err(refuse_patch)?;
        self.check_type(&patched)?;
        let new = self.decode(patched);
        let new = new.map_err(|why| self.invalid(FieldError::worded("patch", Reason::Invalid, None, why)))?;
        self.check_name(&new)?;
        self.update_patched(current, &old, new)
    }

    /// A patch or an apply that names no version is for whichever it finds.
    pub(super) fn update_patched(self, current: &Entry<Object>, old: &Value, mut new: Value) -> Result<Prepared, Stop> {
        if meta(&new, "resourceVersion").is_empty() {
            new["metadata"]["resourceVersion"] = old["metadata"]["resourceVersion"].clone();
        }
        self.update(current, old, new)
    }

    /// For a request that would have updated the object, had it existed.
    pub(super) fn create_at_path(self, new: Value) -> Result<Prepared, Stop> {
        let uid = abridged(meta(&new, "uid"));
        if uid.is_empty() {
            return self.create(new);
        }
        let why = format!("uid mismatch: the provided object specified uid {uid}, and no existing object was found");
        Err(self.conflict(&why).into())
    }

    fn create(mut self, mut new: Value) -> Result<Prepared, Stop> {
        let kind = self.kind;
        self.check_still_defined(meta(&new, "name"))?;
        self.record_fields(None, &mut new)?;
        let wipe = |new: &mut Value| SERVER_SET.iter().for_each(|field| new["metadata"][field] = Value::Null);
        wipe(&mut new);
        if self.mutate_admission(&mut new, None)? {
            wipe(&mut new);
        }
        let key = self.choose_key(&new)?;

        let metadata = &mut new["metadata"];
        metadata["name"] = key.name().into();
        metadata["uid"] =
            uuid::Builder::from_random_bytes(self.random.u128(..).to_be_bytes()).as_uuid().to_string().into();
        metadata["creationTimestamp"] = time::seconds(self.now).into();
        if kind.strategy.generation.is_some() {
            metadata["generation"] = 1.into();
        }
        if kind.has_status() && !kind.strategy.creates_with_status {
            copy_status(&mut new, &Value::Null);
        }
        (kind.strategy.record_creator)(&mut new, self.request.user.as_deref());
        self.check_rights(&new, None)?;
        self.prune(&mut new)?;
        // Some defaults follow from what has only just been set, such as a generated name.
        kind.strategy.default(&mut new, kind.schema());
        self.warn_of_input(&new, true);
        kind.strategy.prepare(&mut new, None, kind.schema());

        self.allocate(&key, &mut new, None)?;
        self.prune(&mut new)?;
        let errors = self.validate(&new, None);
        self.check_valid(&key, errors)?;
        self.validate_admission(&new, None)?;
        let is_stored_as_sent = matches!(self.request.write.action, Action::Create(_)) && !self.dry_run;
        if is_stored_as_sent && !matches!(meta(&new, "resourceVersion"), "" | "0") {
            // The client is at fault, but this is upstream's code, and tests assert on it.
            let why = "resourceVersion should not be set on objects to be created";
            return Err(ApiError::new(StatusReason::Unknown, why).into());
        }
        if let Some(other) = self.snapshot.get(&key) {
            let prefix = if other.value.is_deleting() { "object is being deleted: " } else { "" };
            return Err(ApiError::already_exists(&kind.resource, key.name()).prefixed(prefix).into());
        }
        self.warn_of_result(&new, None);
        self.store(key, new)
    }

    pub(super) fn update(mut self, current: &Entry<Object>, old: &Value, new: Value) -> Result<Prepared, Stop> {
        let (kind, key, subresource) = (self.kind, self.key(), self.subresource());
        // Plugins see the object as it was sent. A write to `/scale` has been admitted already, as a Scale.
        let needs_admission = subresource != Subresource::Scale && self.is_update_handled(old);
        let (sent, mut version) = (needs_admission.then(|| new.clone()), meta(&new, "resourceVersion").to_owned());
        let mut new = self.restore(new, old)?;
        self.check_rights(&new, Some(old))?;
        self.record_fields(Some(old), &mut new)?;
        if let Some(mut sent) = sent {
            sent["metadata"]["managedFields"] = new["metadata"]["managedFields"].take();
            self.mutate_admission(&mut sent, Some(old))?;
            version = meta(&sent, "resourceVersion").to_owned();
            new = self.restore(sent, old)?;
        }
        self.check_version(current, &version)?;
        new["metadata"]["resourceVersion"] = old["metadata"]["resourceVersion"].clone();

        match subresource {
            Subresource::None => {
                self.warn_of_input(&new, false);
                kind.strategy.prepare(&mut new, Some(old), kind.schema());
                self.allocate(key, &mut new, Some(old))?;
            }
            Subresource::Status => kind.strategy.prepare_status(&mut new, old, kind.schema()),
            _ => {}
        }
        self.prune(&mut new)?;
        if subresource != Subresource::Status && kind.strategy.generation.is_some_and(|is_bumped| is_bumped(&new, old))
        {
            new["metadata"]["generation"] = (old["metadata"]["generation"].as_i64().unwrap_or(0) + 1).into();
        }
        let errors = self.validate(&new, Some(old));
        self.check_valid(key, errors)?;
        if needs_admission {
            self.validate_admission(&new, Some(old))?;
        }
        self.warn_of_result(&new, Some(old));
        fields::keep_times_if_unchanged(old, &mut new);

        if self.can_be_removed(&new) { self.remove(new) } else { self.store(key.clone(), new) }
    }

    /// Checks the rights that a write needs beyond its verb: `create`, if a PUT or an apply creates the object, and
    /// whatever the kind asks for.
    fn check_rights(&self, new: &Value, old: Option<&Value>) -> Result<(), ApiError> {
        let Some(user) = self.request.user.as_ref().filter(|user| !user.is_master()) else { return Ok(()) };
        let (rights, resource, key) = (Rights { snapshot: self.snapshot, user }, &self.kind.resource, self.key());
        if old.is_none() && !matches!(self.request.write.action, Action::Create(_)) {
            let name = meta(new, "name");
            rights.require(&Attributes::new("create", &resource.group, &resource.plural, key.scope(), name))?;
        }
        param_rights::check(rights, resource, key, new, old)?;
        (self.kind.strategy.authorize)(rights, resource, key, new, old)
    }

    fn check_version(&self, current: &Entry<Object>, version: &str) -> Result<(), ApiError> {
        match version {
            "" | "0" if self.kind.strategy.unconditional_update => Ok(()),
            "" | "0" => {
                let message = "Invalid value: 0: must be specified for an update";
                let error = FieldError::new("metadata.resourceVersion", Reason::Invalid, message);
                let resource = &self.kind.resource;
                Err(ApiError::invalid_fields(&resource.group, &resource.plural, self.key().name(), &[error]))
            }
            version => self.check_preconditions(current, "", version),
        }
    }

    /// Puts back all that this update may not change.
    fn restore(&self, mut new: Value, old: &Value) -> Result<Value, ApiError> {
        for field in SERVER_SET.into_iter().chain(["generation"]) {
            // A changed uid, or a deletion mark that a client made up, is left for validation to refuse.
            let (was, is) = (&old["metadata"][field], &mut new["metadata"][field]);
            let is_checked = field == "uid" || (field.starts_with("deletion") && was.is_null());
            if is.is_null() || !is_checked {
                *is = was.clone();
            }
        }
        let mut new = self.reset_fields(new, old);
        self.prune(&mut new).map(|()| new)
    }

    fn choose_key(&mut self, new: &Value) -> Result<Key, ApiError> {
        let (kind, snapshot, namespace) = (self.kind, self.snapshot, self.key().scope());
        let (name, prefix) = (meta(new, "name"), meta(new, "generateName"));
        if !name.is_empty() || prefix.is_empty() {
            return Ok(kind.key(namespace, name));
        } else if !self.key().name().is_empty() {
            return Ok(self.key().clone());
        }
        let mut candidates = (0..100).map(|_| kind.key(namespace, &generate_name(prefix, self.random)));
        candidates
            .find(|key| snapshot.get(key).is_none())
            .ok_or_else(|| ApiError::already_exists(&kind.resource, prefix))
    }

    fn allocate(&mut self, key: &Key, new: &mut Value, old: Option<&Value>) -> Result<(), ApiError> {
        let Self { kind, snapshot, .. } = *self;
        let taken = |unique_key: &str| snapshot.holder(unique_key).is_some_and(|holder| holder != key);
        let mut allocator = Allocator::new(self.registry.service_cidr, &taken, self.random)
            .avoiding(&self.registry.reserved_ranges)
            .reading(snapshot, &mut self.guards);
        kind.strategy.allocate(new, old, kind.schema(), &mut allocator).map_err(|error| match error {
            AllocationError::Invalid(errors) => ApiError::invalid(&kind.resource, key.name(), &errors),
            AllocationError::Exhausted(why) => ApiError::internal(format!("Internal error occurred: {why}")),
        })
    }

    /// An empty text asks for nothing.
    pub(super) fn check_preconditions(
        &self,
        current: &Entry<Object>,
        uid: &str,
        version: &str,
    ) -> Result<(), ApiError> {
        if !uid.is_empty() && uid != current.value.uid() {
            let why = precondition_failed("UID", uid, current.value.uid());
            Err(self.conflict(&format!("StorageError: invalid object, Code: 4, Key: {}, {why}", current.key)))
        } else if !version.is_empty() && version.parse() != Ok(current.revision.0) {
            let why = "the object has been modified; please apply your changes to the latest version and try again";
            Err(self.conflict(why))
        } else {
            Ok(())
        }
    }

    pub(super) fn check_valid(&self, key: &Key, errors: Vec<FieldError>) -> Result<(), ApiError> {
        if errors.is_empty() { Ok(()) } else { Err(ApiError::invalid(&self.kind.resource, key.name(), &errors)) }
    }
}

pub(super) fn refuse_patch(error: PatchError) -> ApiError {
    let rejected = "the server rejected our request due to an error in our request";
    match error {
        PatchError::TooLarge { .. } => ApiError::too_large(error),
        PatchError::Malformed { .. } => ApiError::bad_request(error),
        _ => ApiError::new(StatusReason::Invalid, format!("{rejected}: {error}")),
    }
}
