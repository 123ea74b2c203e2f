//! ServiceAccount: a name for Pods to act under.

use serde_json::{Value, json};

use super::{Column, Strategy};
use crate::cursor::{Cursor, Edit};

pub(super) static STRATEGY: Strategy = Strategy {
    returns_deleted_object: true,
    prepare,
    columns: &[Column::NAME, Column::new("Secrets", |account, _| account.at("secrets").len().into()), Column::AGE],
    ..Strategy::NONE
};

/// An account's Secrets are in its own namespace, so a reference keeps only the name.
fn prepare(mut account: Edit, _: Option<Cursor>) {
    let by_name = |secret: Cursor| secret.at("name").if_set().map_or(json!({}), |name| json!({"name": name.str()}));
    let secrets = account.get("secrets").if_set().map(|secrets| secrets.items().map(by_name).collect::<Value>());
    account.set("secrets", secrets);
}
