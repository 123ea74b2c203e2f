//! Commits what [aggregation](crate::aggregation) has found out about extension API servers.

use kicksled_model::Object;
use kicksled_store::{Origin, Revision, Snapshot};

use super::Api;
use crate::registry::Request;
use crate::{AGGREGATOR, API_SERVICES, ApiError, Occasion, StatusReason};

impl Api {
    /// Makes the checks that are due, and brings each APIService's status up to date. Returns the last revision that it
    /// has written.
    pub async fn check_extensions(
        &self,
        snapshot: &Snapshot<Object>,
        occasion: Occasion,
    ) -> Result<Option<Revision>, ApiError> {
        let Some(extensions) = &self.extensions else { return Ok(None) };
        let mut outcome = Ok(None);
        for write in extensions.check_all(snapshot, occasion).await {
            let kind = self.catalog().by_collection(API_SERVICES).ok_or_else(ApiError::no_such_path)?;
            match self.write(&Request::new(kind, write, Origin::new(AGGREGATOR))).await {
                // The change that came first leads here again.
                Err(error) if matches!(error.reason(), StatusReason::Conflict | StatusReason::NotFound) => {}
                written => outcome = outcome.and(written.map(|answer| answer.revision)),
            }
        }
        outcome
    }
}
