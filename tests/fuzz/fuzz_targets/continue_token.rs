//! Any token is refused or leads on through the selection to its end.

#![no_main]

use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kicksled_apiserver::ApiError;
use kicksled_apiserver::registry::{Action, Page, Paging, ReadAt, Selection, Write};
use kicksled_fuzz::{Cluster, seeds};
use kicksled_store::{Entry, Revision};
use serde_json::json;

/// A namespace, a label selector and a field selector, for each way in which a list finds its objects.
const SELECTIONS: [[&str; 3]; 4] = [["", "", ""], ["b", "", ""], ["b", "app=y", ""], ["b", "", "metadata.name=y1"]];

static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
    let mut cluster = Cluster::with_namespaces(&["a", "b", "c"]);
    for name in ["x1", "y1", "y2", "y3", "z1"] {
        for namespace in ["a", "b", "c"] {
            let body = json!({"metadata": {"name": name, "labels": {"app": name[..1]}}});
            cluster.write(Write::new(cluster.kind("configmaps").key(namespace, ""), Action::Create(body))).unwrap();
        }
    }
    cluster
});

libfuzzer_sys::fuzz_target!(init: plant(), |input: &[u8]| check(input));

/// The corpus holds what is inside the tokens, since hardly any mutation of base64 would get further than that.
fn plant() {
    let tokens = SELECTIONS.into_iter().filter_map(|selection| page(selection, Some(1), None).unwrap().resume);
    seeds::plant("continue_token", tokens.map(|token| URL_SAFE_NO_PAD.decode(token).unwrap()));
}

fn check(input: &[u8]) {
    for token in [URL_SAFE_NO_PAD.encode(input), String::from_utf8_lossy(input).into()] {
        SELECTIONS.into_iter().for_each(|selection| follow(selection, &token));
    }
}

fn follow(selection: [&str; 3], token: &str) {
    let mut first = match page(selection, Some(2), Some(token.into())) {
        Ok(page) => page,
        Err(error) => return assert!(matches!(error.code(), 400 | 410 | 504), "{error}"),
    };
    if first.resume.is_some() {
        first.items.extend(page(selection, None, first.resume).unwrap().items);
    }
    let keys = |items: Vec<_>| items.iter().map(|entry: &Arc<Entry<_>>| entry.key.clone()).collect::<Vec<_>>();
    let mut whole = page(selection, None, None).unwrap().items;
    whole.retain(|entry| entry.revision <= first.revision);
    assert!(keys(whole).ends_with(&keys(first.items)));
}

fn page(
    [namespace, labels, fields]: [&str; 3],
    limit: Option<usize>,
    resume: Option<String>,
) -> Result<Page, ApiError> {
    let selection = Selection::new(CLUSTER.kind("configmaps"), namespace, labels, fields).unwrap();
    selection.page(&CLUSTER.snapshot, ReadAt::AtLeast(Revision(0)), &Paging { limit, resume })
}
