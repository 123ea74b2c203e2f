//! A ServiceAccount's tokens.
//!
//! A token is a JWT with upstream's claims, since programs read those. None is stored. It names its account, and perhaps
//! a Pod, a Secret or a Node, each by uid, and is good only while they all exist. So to delete one revokes it, and to
//! create another of the same name does not bring it back.
//!
//! ring signs and verifies it, in five lines for one fixed header, and no JWT crate would take fewer. `jsonwebtoken` also
//! picks one backend for the whole process by its cargo features, and panics if a user's crate picks the other.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use kicksled_model::Object;
use kicksled_model::json::text;
use kicksled_store::{Key, Snapshot};
use ring::hmac;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Credentials, User};

/// This server, under the name that upstream usually has. It is the issuer too.
pub(crate) const AUDIENCE: &str = "https://kubernetes.default.svc.cluster.local";

/// `{"alg":"HS256","typ":"JWT"}`. A token with any other header is not ours, so a token cannot choose its algorithm.
const HEADER: &str = "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9";

/// For how long after its deletion was due an object that still exists keeps its tokens good.
const LEEWAY_SECONDS: i64 = 60;

/// What a token can name: each its claim, and its collection.
const NAMED: [(&str, &str); 4] =
    [("serviceaccount", "serviceaccounts"), ("pod", "pods"), ("secret", "secrets"), ("node", "nodes")];

/// What a token is to say.
pub struct Token<'a> {
    /// Its key and its uid.
    pub account: (&'a Key, &'a str),
    /// A Pod, a Secret or a Node.
    pub bound_to: Option<(&'a Key, &'a str)>,
    /// If there are none, it is for this server.
    pub audiences: Vec<String>,
    /// From and until, in seconds since 1970.
    pub validity: [i64; 2],
}

#[derive(Serialize, Deserialize)]
struct Claims {
    aud: Vec<String>,
    exp: i64,
    iat: i64,
    iss: String,
    #[serde(rename = "kubernetes.io")]
    objects: Value,
    nbf: i64,
    sub: String,
}

impl Token<'_> {
    /// The same token gives the same text.
    pub fn signed(self, credentials: &Credentials) -> String {
        let (account, [iat, exp]) = (self.account.0, self.validity);
        let mut objects = json!({"namespace": account.scope()});
        for (key, uid) in [self.account].into_iter().chain(self.bound_to) {
            for (claim, _) in NAMED.iter().filter(|(_, collection)| *collection == key.collection()) {
                objects[claim] = json!({"name": key.name(), "uid": uid});
            }
        }
        let aud = if self.audiences.is_empty() { vec![AUDIENCE.to_owned()] } else { self.audiences };
        let sub = User::of_account(account.scope(), account.name()).name;
        let claims = json!(Claims { aud, exp, iat, iss: AUDIENCE.to_owned(), objects, nbf: iat, sub });
        let signed = format!("{HEADER}.{}", URL_SAFE_NO_PAD.encode(claims.to_string()));
        format!("{signed}.{}", URL_SAFE_NO_PAD.encode(hmac::sign(&credentials.token_key(), signed.as_bytes())))
    }
}

/// Whose a bearer token is, and which of the audiences it is for. Or else why it is no good.
pub(crate) fn identify(
    credentials: &Credentials,
    snapshot: &Snapshot<Object>,
    token: &[u8],
    audiences: &[&str],
) -> Result<(User, Vec<String>), String> {
    let (user, own) = if credentials.accepts(token) {
        (User::admin(), vec![AUDIENCE.to_owned()])
    } else {
        let claims = read(credentials, token).ok_or("invalid bearer token")?;
        (holder(&claims, snapshot, Timestamp::now().as_second())?, claims.aud)
    };
    let shared = Vec::from_iter(own.iter().filter(|audience| audiences.contains(&audience.as_str())).cloned());
    if shared.is_empty() { Err(format!("the token is valid only for {}", own.join(", "))) } else { Ok((user, shared)) }
}

/// Nothing is parsed until the signature is known to be good.
fn read(credentials: &Credentials, token: &[u8]) -> Option<Claims> {
    let (signed, signature) = str::from_utf8(token).ok()?.rsplit_once('.')?;
    hmac::verify(&credentials.token_key(), signed.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(signed.strip_prefix(HEADER)?.strip_prefix('.')?).ok()?).ok()
}

fn holder(Claims { objects, exp, .. }: &Claims, snapshot: &Snapshot<Object>, now: i64) -> Result<User, String> {
    if now >= *exp {
        return Err("the token has expired".to_owned());
    }
    let (namespace, account) = (text(&objects["namespace"]), &objects["serviceaccount"]);
    let mut user =
        User { uid: text(&account["uid"]).to_owned(), ..User::of_account(namespace, text(&account["name"])) };
    for (claim, collection) in NAMED.into_iter().filter(|(claim, _)| !objects[claim].is_null()) {
        let [name, uid] = ["name", "uid"].map(|field| text(&objects[claim][field]));
        let found = snapshot.get(&Key::new(collection, if claim == "node" { "" } else { namespace }, name));
        if !found.is_some_and(|entry| entry.value.uid() == uid && !is_overdue(&entry.value, now)) {
            return Err(format!("the token's {claim}, {name}, has been deleted"));
        } else if matches!(claim, "pod" | "node") {
            for (field, value) in [("name", name), ("uid", uid)] {
                user.extra.insert(format!("authentication.kubernetes.io/{claim}-{field}"), vec![value.to_owned()]);
            }
        }
    }
    Ok(user)
}

fn is_overdue(object: &Object, now: i64) -> bool {
    let due = || object.field(&["metadata", "deletionTimestamp"])?.parse::<Timestamp>().ok();
    object.is_deleting() && due().is_some_and(|due| due.as_second() + LEEWAY_SECONDS < now)
}
