//! Where admission webhooks fit into a write. A cluster that has none pays two lookups.

use kicksled_model::fields;
use serde_json::{Value, json};

use super::{Action, Attempt, Subresource, meta};
use crate::cursor::{FieldError, Reason};
use crate::webhooks::{Admission, Asked, Operation};
use crate::{ApiError, Stop, User};

impl Attempt<'_> {
    /// Lets the cluster and then the mutating webhooks change an object, or a request about one. If the webhooks do,
    /// all get a second look: an injected container needs its token too. Says whether they did.
    pub(super) fn mutate(&mut self, new: &mut Value, old: Option<&Value>) -> Result<bool, Stop> {
        let (mut asked, mut has_changed) = (Asked::default(), false);
        for _round in 0..2 {
            if self.subresource() == Subresource::None && !new.is_null() {
                self.admit(new, old)?;
                self.tidy(new)?;
                if self.may_consult() {
                    self.kind.rules.default(new, self.kind.schema());
                    self.tidy(new)?;
                }
            }
            let record = self.may_consult().then(|| new["metadata"]["managedFields"].clone());
            let changes = self.consult(new.is_null(), old, |admission, old| admission.mutate(new, old, &mut asked))?;
            if changes != Some(true) {
                break;
            }
            has_changed = true;
            if let Some(record) = record.filter(|_| !fields::has_sound_record(new)) {
                self.warnings
                    .push("a mutating webhook has spoilt metadata.managedFields, which is put back".to_owned());
                new["metadata"]["managedFields"] = record;
            }
        }
        if has_changed {
            let may_rename =
                self.subresource() == Subresource::None && matches!(self.request.write.action, Action::Create(_));
            if !may_rename && meta(new, "name") != self.key().name() {
                let error = FieldError::worded("metadata.name", Reason::Invalid, None, "a webhook may not change it");
                return Err(ApiError::invalid(self.kind, self.key().name(), &[error]).into());
            }
            self.place(new).map_err(ApiError::bad_request)?;
        }
        Ok(has_changed)
    }

    /// Asks the validating webhooks. For a delete, `new` is null.
    pub(super) fn approve(&mut self, new: &Value, old: Option<&Value>) -> Result<(), Stop> {
        self.consult(new.is_null(), old, |admission, old| admission.validate(new, old)).map(drop)
    }

    /// Both, for what is not validated in between.
    pub(super) fn review(&mut self, new: &mut Value, old: Option<&Value>) -> Result<(), Stop> {
        self.mutate(new, old)?;
        self.approve(new, old)
    }

    pub(super) fn may_consult(&self) -> bool {
        !self.request.write.skips_webhooks && Admission::is_possible(self.snapshot, self.kind)
    }

    fn consult<T>(
        &mut self,
        is_delete: bool,
        old: Option<&Value>,
        ask: impl FnOnce(&mut Admission<'_>, &Value) -> Result<T, Stop>,
    ) -> Result<Option<T>, Stop> {
        if !self.may_consult() {
            return Ok(None);
        }
        let Self { registry, snapshot, replies, kind, request, .. } = *self;
        let user = &request.user.clone().unwrap_or_else(|| User::of_controller(&request.origin.writer).into());
        let (key, operation) = (self.key(), self.operation(is_delete, old));
        let warnings = &mut self.warnings;
        let mut admission = Admission { registry, snapshot, replies, kind, key, user, operation, warnings };
        let outcome = ask(&mut admission, old.unwrap_or(&Value::Null));
        outcome.map(Some).map_err(|stop| stop.map_denial(|error| error.with_warnings(&self.warnings)))
    }

    fn operation(&self, is_delete: bool, old: Option<&Value>) -> Operation<'static> {
        let Self { request, dry_run, .. } = *self;
        let (name, options_kind) = match (is_delete, old) {
            (true, _) => ("DELETE", "DeleteOptions"),
            (_, None) => ("CREATE", "CreateOptions"),
            _ => ("UPDATE", "UpdateOptions"),
        };
        let mut options = match &request.write.action {
            Action::Delete(options) => json!(options),
            _ => request.options.iter().map(|(name, value)| (*name, value.as_str())).collect(),
        };
        (options["apiVersion"], options["kind"]) = ("meta.k8s.io/v1".into(), options_kind.into());
        options["dryRun"] = dry_run.then_some(["All"]).map(Vec::from).into();
        drop_nulls(&mut options);
        Operation { name, subresource: self.subresource().name(), dry_run, options }
    }
}

fn drop_nulls(options: &mut Value) {
    if let Value::Object(fields) = options {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
}
