//! Converts objects for [`kicksled_model::fields`], which compares them in the version of each field manager.
//!
//! That code cannot wait for a conversion webhook, and knows nothing of a [`Stop`]. So the first stop is kept here, the
//! work runs to its end without conversions, and the registry then returns the stop in place of the result.

use std::cell::OnceCell;
use std::sync::Arc;

use kicksled_model::conform;
use kicksled_model::fields::Versions;
use kicksled_model::json::text;
use kicksled_model::schema::Schema;
use serde_json::Value;

use super::Preparation;
use crate::{ApiError, Kind, Stop};

pub(super) struct Converter<'a> {
    preparation: &'a Preparation<'a>,
    /// Nearly every object has managers of one version only, and then these are never looked up.
    views: OnceCell<Vec<Arc<Kind>>>,
    stop: OnceCell<Stop>,
}

impl<'a> Converter<'a> {
    pub(super) fn new(preparation: &'a Preparation<'a>) -> Self {
        Self { preparation, views: OnceCell::new(), stop: OnceCell::new() }
    }

    /// Whether a field can have another name in another of the kind's versions.
    pub(super) fn may_rename(&self) -> bool {
        self.preparation.kind.as_custom().is_none_or(|custom| custom.has_conversion_webhook())
    }

    pub(super) fn into_stop(self) -> Option<Stop> {
        self.stop.into_inner()
    }

    fn view(&self, api_version: &str) -> Option<&Kind> {
        let Preparation { registry, snapshot, kind, .. } = self.preparation;
        let views = self.views.get_or_init(|| registry.catalog.at(snapshot).views_of(kind));
        views.iter().find(|view| view.api_version == api_version).map(|view| &**view)
    }
}

impl Versions for Converter<'_> {
    fn schema(&self, api_version: &str) -> Option<Schema<'_>> {
        self.view(api_version).map(Kind::schema)
    }

    fn convert(&self, object: &Value, api_version: &str) -> Option<Value> {
        if self.stop.get().is_some() {
            return None;
        }
        let (from, to) =
            (self.view(text(&object["apiVersion"])).unwrap_or(self.preparation.kind), self.view(api_version)?);
        let mut object = object.clone();
        object["apiVersion"] = from.api_version.as_str().into();
        let conformed = conform(from.schema(), &mut object).map_err(|error| ApiError::bad_request(error).into());
        let converted = conformed.and_then(|_| to.reshape(from, object, self.preparation.replies));
        converted.map_err(|stop| self.stop.set(stop)).ok()
    }
}
