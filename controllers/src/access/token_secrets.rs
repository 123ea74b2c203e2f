//! Fills in each Secret that asks for a ServiceAccount's token, and deletes it when the account has gone.

use std::sync::Arc;

use jiff::Timestamp;
use kicksled_model::api::{ByteString, Lookup, Secret, ServiceAccount};
use kicksled_store::{Guard, Key, Prefix};

use super::Signer;
use crate::framework::writes::{delete, edit};
use crate::{Controller, Entry, Plan, Snapshot, Watches};

const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";

pub(crate) struct TokenSecrets {
    pub signer: Arc<dyn Signer>,
    /// The certificate that the API's own is signed with, as PEM.
    pub authority: String,
}

impl Controller for TokenSecrets {
    fn name(&self) -> &'static str {
        "serviceaccount-token"
    }

    fn watches(&self) -> Watches {
        Watches::default()
            .map(Secret::COLLECTION, |_, secret| Vec::from_iter(asks_for_token(secret).then(|| secret.key.clone())))
            .listed_at_start()
            .map(ServiceAccount::COLLECTION, |cluster, account| {
                let secrets = cluster.under(&Prefix::scope(Secret::COLLECTION, account.key.scope()));
                secrets.filter(|secret| asks_for_token(secret)).map(|secret| secret.key.clone()).collect()
            })
            .when(|_, _| false)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, _: Timestamp) -> Plan {
        let secret = cluster.read::<Secret>(key).filter(|it| asks_for_token(it.entry) && !it.entry.value.is_deleting());
        let Some(secret) = secret else { return Plan::nothing() };
        let [name, uid] =
            [ACCOUNT_NAME, ACCOUNT_UID].map(|it| secret.metadata.annotations.get(it).map_or("", String::as_str));
        let account_key = Key::new(ServiceAccount::COLLECTION, key.scope(), name);
        let write = match cluster.get(&account_key).filter(|account| uid.is_empty() || account.value.uid() == uid) {
            // Its data is the user's own, so it waits for its account.
            None if uid.is_empty() && !secret.data.is_empty() => None,
            None => Some(delete(secret.entry)),
            Some(_) if secret.immutable => None,
            Some(account) => self
                .filled_in(&secret, account)
                .filter(|it| *it != *secret)
                .map(|filled_in| edit(secret.entry, |it: &mut Secret| *it = filled_in)),
        };
        Plan::of(write).provided(&Guard::as_seen(cluster, &account_key))
    }
}

impl TokenSecrets {
    fn filled_in(&self, secret: &Secret, account: &Entry) -> Option<Secret> {
        let mut secret = secret.clone();
        let (authority, data) = (ByteString(self.authority.clone().into()), &mut secret.data);
        // If the cluster has new credentials, as a copy of another has, the old token is of no use.
        let is_foreign = data.insert("ca.crt".into(), authority.clone()).is_some_and(|old| old != authority);
        if is_foreign || data.get("token").is_none_or(|token| token.0.is_empty()) {
            let token = self.signer.secret_token(account, &secret.metadata.name);
            let token = token.inspect_err(|why| tracing::error!("cannot sign a token for {}: {why}", account.key));
            data.insert("token".into(), ByteString(token.ok()?.into()));
        }
        if data.get("namespace").is_none_or(|namespace| namespace.0.is_empty()) {
            data.insert("namespace".into(), ByteString(account.key.scope().into()));
        }
        secret.metadata.annotations.insert(ACCOUNT_UID.into(), account.value.uid().into());
        Some(secret)
    }
}

fn asks_for_token(secret: &Entry) -> bool {
    secret.value.field(&["type"]).as_deref() == Some("kubernetes.io/service-account-token")
}
