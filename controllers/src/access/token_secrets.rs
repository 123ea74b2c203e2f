//! Fills in each Secret that asks for a ServiceAccount's token, and deletes it when the account has gone.
//!
//! What a user has put in such a Secret is never overwritten or deleted.

use std::sync::Arc;

use jiff::Timestamp;
use kicksled_apiserver::{TOKEN_CONTROLLER, TokenOrigin};
use kicksled_model::api::{ByteString, Lookup, Secret, ServiceAccount};
use kicksled_model::index;
use kicksled_store::{Guard, Key, Prefix};

use super::Signer;
use crate::framework::writes::{delete, edit};
use crate::{Controller, Entry, Plan, Snapshot, Watches};

const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";

/// The keys that are filled in.
const KEYS: [&str; 3] = ["token", "ca.crt", "namespace"];

pub(crate) struct TokenSecrets {
    pub signer: Arc<dyn Signer>,
    /// The certificate that the API's own is signed with, as PEM.
    pub authority: String,
}

impl Controller for TokenSecrets {
    fn name(&self) -> &'static str {
        TOKEN_CONTROLLER
    }

    fn watches(&self) -> Watches {
        Watches::default()
            .map(Secret::COLLECTION, |_, it| Vec::from_iter(index::token_account(&it.value).map(|_| it.key.clone())))
            .listed_at_start_by(index::TOKEN_FOR)
            .map(ServiceAccount::COLLECTION, |cluster, account| {
                let secrets = Prefix::scope(Secret::COLLECTION, account.key.scope());
                cluster.with(&secrets, &index::token_for(account.key.name())).map(|it| it.key.clone()).collect()
            })
            .when(|_, _| false)
    }

    fn plan(&self, cluster: &Snapshot, key: &Key, _: Timestamp) -> Plan {
        let secret = cluster.read::<Secret>(key).filter(|it| !it.entry.value.is_deleting());
        let Some(secret) = secret else { return Plan::nothing() };
        let Some(name) = index::token_account(&secret.entry.value) else { return Plan::nothing() };
        let account_key = Key::new(ServiceAccount::COLLECTION, key.scope(), &name);
        let (account, uid) = (cluster.get(&account_key), secret.metadata.annotations.get(ACCOUNT_UID));
        let is_same = uid.filter(|uid| !uid.is_empty()).map(|uid| account.is_some_and(|it| it.value.uid() == uid));
        let has_account = is_same.unwrap_or(account.is_some());

        let token = secret.data.get("token").filter(|token| !token.0.is_empty());
        let has_other_keys = secret.data.keys().any(|key| !KEYS.contains(&key.as_str()));
        let fill = |outdated: &[&str]| {
            let filled_in = self.filled_in(&secret, account.filter(|_| !secret.immutable)?, outdated)?;
            (filled_in != *secret).then(|| edit(secret.entry, |it: &mut Secret| *it = filled_in))
        };
        let write = match token.map(|token| self.signer.token_origin(&token.0, key)) {
            None | Some(TokenOrigin::ThisCluster) if has_account => fill(&[]),
            None if secret.data.is_empty() => Some(delete(secret.entry)),
            // It stays for the user's data, and gets a new token if the account is created again.
            Some(TokenOrigin::ThisCluster) if has_other_keys => fill(&["token"]),
            Some(TokenOrigin::ThisCluster) => Some(delete(secret.entry)),
            // This cluster is a copy of that one, with new credentials.
            Some(TokenOrigin::OtherCluster) if is_same == Some(true) => fill(&["token", "ca.crt"]),
            _ => None,
        };
        Plan::of(write).provided(&Guard::as_seen(cluster, &account_key))
    }
}

impl TokenSecrets {
    /// Sets the keys that are missing, empty or `outdated`.
    fn filled_in(&self, secret: &Secret, account: &Entry, outdated: &[&str]) -> Option<Secret> {
        let mut secret = secret.clone();
        for key in KEYS {
            if !outdated.contains(&key) && secret.data.get(key).is_some_and(|value| !value.0.is_empty()) {
                continue;
            }
            let value = match key {
                "token" => self.signer.secret_token(account, &secret.metadata.name),
                "ca.crt" => Ok(self.authority.clone()),
                _ => Ok(account.key.scope().to_owned()),
            };
            let value = value.inspect_err(|why| tracing::error!("cannot sign a token for {}: {why}", account.key));
            secret.data.insert(key.into(), ByteString(value.ok()?.into()));
        }
        secret.metadata.annotations.insert(ACCOUNT_UID.into(), account.value.uid().into());
        Some(secret)
    }
}
