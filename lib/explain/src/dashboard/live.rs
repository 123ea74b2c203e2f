//! The routes that only the page uses. They change with it, and are promised to nobody else.
//!
//! The page asks for the whole of what it shows, and names the version that it has. The answer waits until there is
//! another. So the page has no state to patch, and nothing that it could miss.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::http::Uri;
use axum::routing::{get, post};
use kicksled_apiserver::{ApiError, Params, StatusReason};
use kicksled_store::Revision;
use serde_json::{Value, json};

use crate::history::{self, Filter, Line};
use crate::routes::{Answer, State, run_blocking, service_key};
use crate::{Explainer, answer};

/// How long a request waits for a change before it returns the same view again.
const MAX_WAIT: Duration = Duration::from_secs(25);
/// Changes come in bursts, and only the state at the end of a burst is worth drawing.
const DEBOUNCE_INTERVAL: Duration = Duration::from_millis(100);
const MAX_LINES: usize = 150;

pub(super) fn routes(explainer: &Arc<Explainer>) -> Router {
    Router::new()
        .route("/page/view", get(view))
        .route("/page/changes/{revision}", get(change))
        .route("/page/request/{namespace}/{name}", post(request))
        .with_state(explainer.clone())
}

async fn view(explainer: State, uri: Uri) -> Answer {
    let params = Params::of(&uri);
    let wait = async {
        loop {
            let news = explainer.api.store.news();
            if params.text("unless") != Some(&explainer.version()) {
                return;
            }
            news.await;
            drop(explainer.api.store.at_rest(DEBOUNCE_INTERVAL).await);
        }
    };
    tokio::select! {
        _ = tokio::time::timeout(MAX_WAIT, wait) => {}
        () = explainer.stop.cancelled() => return Err(ApiError::new(StatusReason::ServiceUnavailable, "the cluster has stopped")),
    }
    Ok(answer(&run_blocking(move || explainer.view(&params)).await??))
}

async fn change(explainer: State, revision: Path<u64>) -> Answer {
    let told = run_blocking(move || {
        let (cluster, catalog) = (explainer.api.store.snapshot(), &explainer.api.catalog());
        let change = history::change_at(&cluster, Revision(revision.0))?;
        let causes = Line::of_causes(catalog, &cluster, &change.origin.causes);
        Ok(answer(&json!({"change": Line::of(catalog, change, true), "causes": causes})))
    });
    told.await?
}

async fn request(explainer: State, path: Path<(String, String)>, uri: Uri) -> Answer {
    Ok(answer(&explainer.request(&service_key(&path)?, Params::of(&uri).number("port")?).await?))
}

impl Explainer {
    /// Differs whenever the view would.
    fn version(&self) -> String {
        let mut hasher = DefaultHasher::new();
        (self.api.store.snapshot().revision(), self.proxy_status.last_moved(), self.subscribers()).hash(&mut hasher);
        for status in self.api.store.subscriber_statuses() {
            // A new plan is allocated while the last still exists, so its address is different.
            status.pause_gate.planned_step().map(|plan| (status.read, Arc::as_ptr(&plan))).hash(&mut hasher);
        }
        hasher.finish().to_string()
    }

    fn view(&self, params: &Params) -> Result<Value, ApiError> {
        let (version, cluster, catalog) = (self.version(), self.api.store.snapshot(), &self.api.catalog());
        let at = params.number("revision")?.map(|at| Revision(at).clamp(cluster.compacted(), cluster.revision()));
        let past = at.map(|at| cluster.at(at)).transpose()?;
        let filter = Filter::of(catalog, params)?;
        let lines = past.as_ref().unwrap_or(&cluster).history().rev().filter(|change| filter.matches(change));
        let lines = Vec::from_iter(lines.take(MAX_LINES).map(|change| Line::of(catalog, change, false)));
        Ok(json!({
            "version": version,
            "oldest": cluster.compacted().0,
            "newest": cluster.revision().0,
            "subscribers": self.subscribers(),
            "next": self.next_step(),
            "picture": self.picture(past, params.text("service").unwrap_or_default().trim()),
            "lines": lines,
        }))
    }
}
