//! Gives the default IngressClass to an Ingress that names none.

use serde_json::Value;

use super::fields::newest_default;
use super::{Attributes, Context, Operation, Plugin, Stop};

pub(super) struct DefaultIngressClass;

impl Plugin for DefaultIngressClass {
    fn handles(&self, request: &Attributes<'_>) -> bool {
        request.is(Operation::Create, "ingresses.networking.k8s.io")
    }

    fn mutate(&self, _: &Attributes<'_>, ingress: &mut Value, cx: &mut Context<'_>) -> Result<(), Stop> {
        let annotated = &ingress["metadata"]["annotations"]["kubernetes.io/ingress.class"];
        if annotated.is_null() && ingress["spec"]["ingressClassName"].is_null() {
            let classes = cx.list("ingressclasses.networking.k8s.io");
            ingress["spec"]["ingressClassName"] = newest_default(&classes, "ingressclass").into();
        }
        Ok(())
    }
}
