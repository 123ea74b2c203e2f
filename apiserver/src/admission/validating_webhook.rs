//! Calls the validating webhooks, all at once.

use kicksled_model::well_known::VALIDATING_WEBHOOKS;
use serde_json::Value;

use super::webhook::{configured, verdict};
use super::{Attributes, Context, Plugin, Stop};

pub(super) struct ValidatingAdmissionWebhook;

impl Plugin for ValidatingAdmissionWebhook {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.has_webhooks
    }

    fn validate(&self, request: &Attributes<'_>, object: &Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        let (mut hooks, mut calls) = (Vec::new(), Vec::new());
        for hook in configured(cx.hooks, cx.unguarded, VALIDATING_WEBHOOKS) {
            if let Some(invocation) = request.invocation(&hook, object, cx)? {
                hooks.push(hook);
                calls.push(invocation.call);
            }
        }
        // Every answer is read before any denial counts, so that no warning is lost.
        let replies = hooks.iter().zip(cx.replies.to(calls)?);
        let verdicts = Vec::from_iter(replies.map(|(hook, reply)| verdict(hook, reply, false, cx)));
        Ok(verdicts.into_iter().try_for_each(|verdict| verdict.map(drop))?)
    }
}
