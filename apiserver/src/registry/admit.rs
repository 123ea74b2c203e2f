//! Where the [admission chain](crate::admission) fits into a request.

use serde_json::{Value, json};

use super::{Action, Preparation, Request, Subresource, meta};
use crate::admission::{Attributes, Chain, Context, Operation, allows_webhooks};
use crate::cursor::{FieldError, Reason};
use crate::{ApiError, Stop};

/// For a delete, `new` is null. For a subresource with a body of its own, such as a Scale, it is that body.
impl<'a> Preparation<'a> {
    pub(super) fn is_update_handled(&self, old: &Value) -> bool {
        self.registry.admission.handles(&self.attributes(Operation::Update, Some(old)))
    }

    /// Says whether a webhook has changed the object.
    pub(super) fn mutate_admission(&mut self, new: &mut Value, old: Option<&Value>) -> Result<bool, Stop> {
        let is_changed = self.run_chain(new.is_null(), old, |chain, request, cx| chain.mutate(request, new, cx))?;
        if is_changed {
            let may_rename =
                self.subresource() == Subresource::None && matches!(self.request.write.action, Action::Create(_));
            if !may_rename && meta(new, "name") != self.key().name() {
                let error = FieldError::worded("metadata.name", Reason::Invalid, None, "a webhook may not change it");
                return Err(self.invalid(error).into());
            }
            self.set_namespace(new).map_err(ApiError::bad_request)?;
        }
        Ok(is_changed)
    }

    pub(super) fn validate_admission(&mut self, new: &Value, old: Option<&Value>) -> Result<(), Stop> {
        self.run_chain(new.is_null(), old, |chain, request, cx| chain.validate(request, new, cx))
    }

    /// Both phases, for a request that has no validation of its own between them.
    pub(super) fn admit(&mut self, new: &mut Value, old: Option<&Value>) -> Result<(), Stop> {
        self.mutate_admission(new, old)?;
        self.validate_admission(new, old)
    }

    fn run_chain<T>(
        &mut self,
        is_delete: bool,
        old: Option<&Value>,
        phase: impl FnOnce(&Chain, &Attributes<'_>, &mut Context<'_>) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        let Self { registry, snapshot, replies, request, dry_run, .. } = *self;
        let operation =
            if is_delete { Operation::Delete } else { old.map_or(Operation::Create, |_| Operation::Update) };
        let options = || options(request, operation, dry_run);
        let attributes = Attributes { options: &options, ..self.attributes(operation, old) };
        let mut cx = registry.admission.context(&registry.catalog, snapshot, replies, self.random);
        let outcome = phase(&registry.admission, &attributes, &mut cx);
        self.guards.append(&mut cx.guards);
        self.added.append(&mut cx.writes);
        self.warnings.append(&mut cx.warnings);
        outcome.map_err(|stop| stop.map_denial(|error| error.with_warnings(&self.warnings)))
    }

    fn attributes(&self, operation: Operation, old: Option<&'a Value>) -> Attributes<'a> {
        Attributes {
            kind: self.kind,
            key: self.key(),
            subresource: self.subresource().name(),
            operation,
            old: old.unwrap_or(&Value::Null),
            user: self.request.user.as_deref(),
            writer: &self.request.origin.writer,
            dry_run: self.dry_run,
            has_webhooks: !self.request.write.skips_webhooks && allows_webhooks(self.snapshot, self.kind),
            options: &|| Value::Null,
        }
    }
}

fn options(request: &Request, operation: Operation, dry_run: bool) -> Value {
    let mut options = match &request.write.action {
        Action::Delete(options) => json!(options),
        _ => request.options.iter().map(|(name, value)| (*name, value.as_str())).collect(),
    };
    (options["apiVersion"], options["kind"]) = ("meta.k8s.io/v1".into(), format!("{operation:?}Options").into());
    options["dryRun"] = dry_run.then_some(["All"]).map(Vec::from).into();
    drop_nulls(&mut options);
    options
}

fn drop_nulls(options: &mut Value) {
    if let Value::Object(fields) = options {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
}
