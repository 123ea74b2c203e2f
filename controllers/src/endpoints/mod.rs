//! From a Service's selector to the addresses behind it.
//!
//! Kubernetes publishes them twice. [`Endpoints`] keeps the old form, one object for each Service, and
//! [`EndpointSlices`] the new one, which the proxy reads. For a Service with no selector the user writes Endpoints,
//! and [`Mirroring`] copies them into slices. All three are keyed by the Service.

mod backends;
mod classic;
mod mirroring;
mod mistakes;
mod packing;
mod slices;
mod warnings;

use std::collections::BTreeMap;

use kicksled_model::Object;

pub use backends::{pods_labelled, selected, services_selecting};
pub use classic::Endpoints;
pub(crate) use mirroring::Mirroring;
pub use mistakes::{Edit, Mistake, PortOf};
pub use packing::labelled_slices;
pub(crate) use slices::EndpointSlices;
pub(crate) use warnings::ServiceWarnings;

/// Marks the outputs of a Service that has no address, so that proxies can pass them by.
const HEADLESS_LABEL: &str = "service.kubernetes.io/headless";

/// Marks Endpoints whose writer sees to the slices too.
pub const SKIP_MIRROR_LABEL: &str = "endpointslice.kubernetes.io/skip-mirror";

type Labels<'a> = BTreeMap<&'a str, &'a str>;

/// A Service's labels, as its outputs inherit them.
fn inherited_labels(service: &Object, is_headless: bool) -> Labels<'_> {
    let own = service.labels().filter(|(key, _)| *key != HEADLESS_LABEL);
    own.chain(is_headless.then_some((HEADLESS_LABEL, ""))).collect()
}

fn has_labels(object: &Object, labels: &Labels<'_>) -> bool {
    object.labels().eq(labels.iter().map(|(key, value)| (*key, *value)))
}
