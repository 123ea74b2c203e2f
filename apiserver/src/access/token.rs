//! A ServiceAccount's tokens.
//!
//! A token is a JWT with upstream's claims, since programs read those, and the [issuer](super::issuer) signs it.
//!
//! A *bound* token is not stored. It names its account, and perhaps a Pod, a Secret or a Node, each by uid, and is good
//! only while they all exist. So to delete one revokes it, and to create another of the same name does not bring it back.
//! A *Secret's* token never expires, and is good for as long as its account exists and the Secret holds it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use kicksled_model::Object;
use kicksled_model::api::{Lookup, Pod, Secret, ServiceAccount};
use kicksled_model::json::{items, text};
use kicksled_store::{Entry, Key, Snapshot};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use super::credentials::random;
use crate::{Credentials, CredentialsError, User};

/// For how long after its deletion was due an object that still exists keeps its tokens good.
const LEEWAY_SECONDS: i64 = 60;

/// What a bound token can name: each its claim, and its collection.
const NAMED: [(&str, &str); 4] =
    [("serviceaccount", "serviceaccounts"), ("pod", "pods"), ("secret", "secrets"), ("node", "nodes")];

/// The `iss` of a Secret's token. The names of its other claims begin with [`SECRET_CLAIM`].
const SECRET_ISSUER: &str = "kubernetes/serviceaccount";
const SECRET_CLAIM: &str = "kubernetes.io/serviceaccount/";

const INVALID_SINCE_LABEL: &str = "kubernetes.io/legacy-token-invalid-since";

/// Where the token in a Secret has come from.
#[derive(Clone, Copy, PartialEq)]
pub enum TokenOrigin {
    ThisCluster,
    /// kicksled made it for a Secret of this name, but with other credentials.
    OtherCluster,
    User,
}

/// What a bound token is to say.
pub struct Token<'a> {
    pub account: &'a Entry<Object>,
    /// A Pod, a Secret or a Node.
    pub bound_to: Option<&'a Entry<Object>>,
    /// If there are none, it is for this server.
    pub audiences: Vec<String>,
    /// From and until, in seconds since 1970.
    pub validity: [i64; 2],
    /// Tells apart tokens that say the same. With the same seed, they get the same `jti`.
    pub seed: u64,
}

impl Token<'_> {
    /// A Pod's node is looked up in the snapshot.
    pub fn signed(self, credentials: &Credentials, snapshot: &Snapshot<Object>) -> Result<String, CredentialsError> {
        let (issuer, account, [iat, exp]) = (credentials.issuer()?, &self.account.key, self.validity);
        let mut objects = json!({"namespace": account.scope()});
        for Entry { key, value, .. } in [self.account].into_iter().chain(self.bound_to) {
            for (claim, _) in NAMED.iter().filter(|(_, collection)| *collection == key.collection()) {
                objects[claim] = json!({"name": key.name(), "uid": value.uid()});
            }
            if key.collection() == Pod::COLLECTION && !value.pod().node.is_empty() {
                let name: &str = &value.pod().node;
                objects["node"] = json!({"name": name});
                if let Some(node) = snapshot.get(&Key::new("nodes", "", name)) {
                    objects["node"]["uid"] = node.value.uid().into();
                }
            }
        }
        let aud = if self.audiences.is_empty() { vec![issuer.url.clone()] } else { self.audiences };
        let sub = User::of_account(account.scope(), account.name()).name;
        let mut claims = json!({
            "aud": aud, "exp": exp, "iat": iat, "iss": issuer.url, "kubernetes.io": objects, "nbf": iat, "sub": sub,
        });
        let digest = digest(&SHA256, format!("{} {claims}", self.seed).as_bytes());
        let id = uuid::Builder::from_random_bytes(std::array::from_fn(|index| digest.as_ref()[index]));
        claims["jti"] = id.as_uuid().to_string().into();
        issuer.sign(&claims)
    }

    /// The token for a Secret of this name, in the account's namespace.
    pub fn for_secret(
        credentials: &Credentials,
        account: &Entry<Object>,
        secret: &str,
    ) -> Result<String, CredentialsError> {
        let (namespace, name) = (account.key.scope(), account.key.name());
        // Without it, a new Secret of the same name could get the very token that was revoked with the old one.
        let id = uuid::Builder::from_random_bytes(random()?).as_uuid().to_string();
        let mut claims = json!({"iss": SECRET_ISSUER, "jti": id, "sub": User::of_account(namespace, name).name});
        for (claim, value) in [
            ("namespace", namespace),
            ("secret.name", secret),
            ("service-account.name", name),
            ("service-account.uid", account.value.uid()),
        ] {
            claims[format!("{SECRET_CLAIM}{claim}")] = value.into();
        }
        credentials.issuer()?.sign(&claims)
    }

    /// Who made the token that a Secret holds. This is no reason to trust it.
    pub fn origin(credentials: &Credentials, token: &[u8], secret: &Key) -> TokenOrigin {
        let claims = token.split(|byte| *byte == b'.').nth(1).and_then(|part| URL_SAFE_NO_PAD.decode(part).ok());
        let claims: Value = claims.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        let named = ["namespace", "secret.name"].map(|claim| text(&claims[format!("{SECRET_CLAIM}{claim}")]));
        // Upstream's tokens for Secrets have no `jti`.
        if claims["iss"] != SECRET_ISSUER || claims["jti"].is_null() || named != [secret.scope(), secret.name()] {
            return TokenOrigin::User;
        }
        match credentials.issuer().map(|issuer| issuer.verify(token)) {
            Ok(Some(_)) => TokenOrigin::ThisCluster,
            _ => TokenOrigin::OtherCluster,
        }
    }
}

/// Whose a bearer token is, and which of the audiences it is for. Or else why it is no good. No audience at all stands
/// for this server.
pub(crate) fn identify(
    credentials: &Credentials,
    snapshot: &Snapshot<Object>,
    token: &[u8],
    audiences: &[&str],
) -> Result<(User, Vec<String>), String> {
    let this_server = || vec![credentials.issuer_url().to_owned()];
    let (user, own) = if credentials.accepts(token) {
        (User::admin(), this_server())
    } else {
        let issuer = credentials.issuer().map_err(|error| error.to_string())?;
        let claims = issuer.verify(token).ok_or("invalid bearer token")?;
        match text(&claims["iss"]) {
            SECRET_ISSUER => (secret_holder(&claims, token, snapshot)?, this_server()),
            url if url == issuer.url => {
                let own = items(&claims["aud"]).map(|audience| text(audience).to_owned()).collect();
                (bound_holder(&claims, snapshot, Timestamp::now().as_second())?, own)
            }
            url => return Err(format!("the token is from another issuer, {url}")),
        }
    };
    let audiences = if audiences.is_empty() { &[credentials.issuer_url()] } else { audiences };
    let shared = Vec::from_iter(own.iter().filter(|audience| audiences.contains(&audience.as_str())).cloned());
    if shared.is_empty() { Err(format!("the token is valid only for {}", own.join(", "))) } else { Ok((user, shared)) }
}

fn bound_holder(claims: &Value, snapshot: &Snapshot<Object>, now: i64) -> Result<User, String> {
    if claims["exp"].as_i64().is_none_or(|end| now >= end) {
        return Err("the token has expired".to_owned());
    }
    let objects = &claims["kubernetes.io"];
    let (namespace, account) = (text(&objects["namespace"]), &objects["serviceaccount"]);
    let mut user =
        User { uid: text(&account["uid"]).to_owned(), ..User::of_account(namespace, text(&account["name"])) };
    let mut extras = Vec::from_iter(claims["jti"].as_str().map(|id| ("credential-id".to_owned(), format!("JTI={id}"))));
    for (claim, collection) in NAMED {
        if objects[claim].is_null() && claim != "serviceaccount" {
            continue;
        }
        let [name, uid] = ["name", "uid"].map(|field| text(&objects[claim][field]));
        let found = snapshot.get(&Key::new(collection, if claim == "node" { "" } else { namespace }, name));
        // A Pod's token only mentions its node.
        let is_binding = claim != "node" || objects["pod"].is_null();
        if is_binding && !found.is_some_and(|entry| entry.value.uid() == uid && !is_overdue(&entry.value, now)) {
            return Err(format!("the token's {claim}, {name}, has been deleted"));
        } else if matches!(claim, "pod" | "node") {
            extras.extend([(format!("{claim}-name"), name.to_owned()), (format!("{claim}-uid"), uid.to_owned())]);
        }
    }
    for (name, value) in extras.into_iter().filter(|(_, value)| !value.is_empty()) {
        user.extra.insert(format!("authentication.kubernetes.io/{name}"), vec![value]);
    }
    Ok(user)
}

fn secret_holder(claims: &Value, token: &[u8], snapshot: &Snapshot<Object>) -> Result<User, String> {
    let [namespace, secret, name, uid] = ["namespace", "secret.name", "service-account.name", "service-account.uid"]
        .map(|claim| text(&claims[format!("{SECRET_CLAIM}{claim}")]));
    let holds_it = snapshot.read::<Secret>(&Key::new(Secret::COLLECTION, namespace, secret)).is_some_and(|secret| {
        let is_revoked = secret.entry.value.label(INVALID_SINCE_LABEL).is_some_and(|since| !since.is_empty());
        let held = secret.data.get("token").filter(|_| !is_revoked && !secret.entry.value.is_deleting());
        held.is_some_and(|held| held.0.ct_eq(token).into())
    });
    let account = snapshot.get(&Key::new(ServiceAccount::COLLECTION, namespace, name));
    if !holds_it {
        Err(format!("the token's secret, {secret}, has been deleted, changed or marked as invalid"))
    } else if !account.is_some_and(|account| account.value.uid() == uid && !account.value.is_deleting()) {
        Err(format!("the token's serviceaccount, {name}, has been deleted"))
    } else {
        Ok(User { uid: uid.to_owned(), ..User::of_account(namespace, name) })
    }
}

fn is_overdue(object: &Object, now: i64) -> bool {
    let due = || object.field(&["metadata", "deletionTimestamp"])?.parse::<Timestamp>().ok();
    object.is_deleting() && due().is_some_and(|due| due.as_second() + LEEWAY_SECONDS < now)
}
