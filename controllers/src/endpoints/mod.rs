//! From a Service's selector to the addresses behind it.
//!
//! Kubernetes publishes them twice. [`EndpointsController`] keeps the old form, one object for each Service, and
//! [`EndpointSlices`] the new one, which the proxy reads. For a Service with no selector the user writes Endpoints,
//! and [`Mirroring`] copies them into slices. All three are keyed by the Service.

mod backends;
mod controller;
mod hints;
mod mirroring;
mod mistakes;
mod packing;
mod slices;
mod warnings;

use std::collections::BTreeMap;

use kicksled_model::api::ObjectMeta;

pub use backends::{pods_labelled, selected, services_selecting};
pub use controller::EndpointsController;
pub(crate) use mirroring::Mirroring;
pub use mistakes::{Edit, Mistake, PortOf};
pub use packing::labelled_slices;
pub(crate) use slices::EndpointSlices;
pub(crate) use warnings::ServiceWarnings;

/// Marks the outputs of a Service that has no address, so that proxies can ignore them.
const HEADLESS_LABEL: &str = "service.kubernetes.io/headless";

/// Marks Endpoints whose writer writes the slices too.
pub const SKIP_MIRROR_LABEL: &str = "endpointslice.kubernetes.io/skip-mirror";

/// A Service's labels, as its outputs inherit them.
fn inherited_labels(source: &ObjectMeta, is_headless: bool) -> BTreeMap<String, String> {
    let mut labels = source.labels.clone();
    labels.remove(HEADLESS_LABEL);
    labels.extend(is_headless.then(|| (HEADLESS_LABEL.into(), String::new())));
    labels
}
