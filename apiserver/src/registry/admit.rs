//! Where the [admission chain](crate::admission) fits into a request.

use fastrand::Rng;
use kicksled_model::Object;
use kicksled_store::Snapshot;
use serde_json::{Value, json};

use super::{Action, Preparation, Registry, Request, Subresource, meta};
use crate::admission::{Attributes, Chain, Context, Operation, allows_webhooks};
use crate::cursor::{FieldError, Reason};
use crate::webhooks::Replies;
use crate::{ApiError, Kind, Stop};

impl Registry {
    /// Admits a request that stores nothing, so its guards have no commit to go with.
    pub(crate) fn admit(
        &self,
        replies: &Replies,
        snapshot: &Snapshot<Object>,
        request: &Attributes<'_>,
        mut object: Value,
    ) -> Result<Value, Stop> {
        let random = &mut Rng::with_seed(0);
        let cx = &mut self.admission.context(&self.catalog, snapshot, replies, random);
        self.admission.mutate(request, &mut object, cx)?;
        self.admission.validate(request, &object, cx).map(|()| object)
    }

    /// Whether deleting objects of this kind may need webhooks.
    pub(crate) fn has_delete_webhooks(&self, snapshot: &Snapshot<Object>, kind: &Kind) -> bool {
        self.admission.has_delete_webhooks(snapshot, &self.catalog.at(snapshot).views_of(kind))
    }
}

/// For a delete, `new` is null. For a subresource with a body of its own, such as a Scale, it is that body.
impl<'a> Preparation<'a> {
    pub(super) fn is_update_handled(&self, old: &Value) -> bool {
        self.registry.admission.handles(&self.attributes(Operation::Update, Some(old), &|| Value::Null))
    }

    /// Says whether a webhook has changed the object.
    pub(super) fn mutate_admission(&mut self, new: &mut Value, old: Option<&Value>) -> Result<bool, Stop> {
        let is_changed = self.run_chain(new.is_null(), old, |chain, request, cx| chain.mutate(request, new, cx))?;
        if is_changed {
            let may_rename =
                self.subresource() == Subresource::None && matches!(self.request.write.action, Action::Create(_));
            if !may_rename && meta(new, "name") != self.key().name() {
                let error = FieldError::worded("metadata.name", Reason::Invalid, None, "a webhook may not change it");
                return Err(ApiError::invalid(&self.kind.resource, self.key().name(), &[error]).into());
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
        let attributes = self.attributes(operation, old, &options);
        let mut cx = registry.admission.context(&registry.catalog, snapshot, replies, self.random);
        let outcome = phase(&registry.admission, &attributes, &mut cx);
        self.guards.append(&mut cx.guards);
        self.warnings.append(&mut cx.warnings);
        outcome.map_err(|stop| stop.map_denial(|error| error.with_warnings(&self.warnings)))
    }

    fn attributes<'b>(
        &self,
        operation: Operation,
        old: Option<&'b Value>,
        options: &'b (dyn Fn() -> Value + Sync),
    ) -> Attributes<'b>
    where
        'a: 'b,
    {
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
            options,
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
