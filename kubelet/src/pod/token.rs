//! A Pod's tokens, which are its ServiceAccount's, and hold only for as long as the Pod exists.

use jiff::Timestamp;
use kicksled_apiserver::Token;
use kicksled_model::api::ServiceAccountTokenProjection;
use kicksled_model::well_known::MOUNTED_TOKEN_SECONDS;
use kicksled_store::Key;

use super::sources::Sources;

/// As upstream, the token that admission asks for lasts this long instead, for programs that read it only once.
const YEAR: i64 = 365 * 24 * 3600;

/// The token that a projected volume asks for. It stays the same for a quarter of its life, so that it is seldom written.
pub(super) fn token(sources: &Sources, projection: &ServiceAccountTokenProjection) -> Result<String, String> {
    let find = |collection, name: &str| {
        let key = Key::new(collection, sources.namespace(), name);
        sources.cluster.get(&key).ok_or_else(|| format!("its token needs {key}, which does not exist"))
    };
    let account = find("serviceaccounts", &sources.pod.spec.service_account_name)?;
    let pod = find("pods", &sources.pod.metadata.name)?;
    if sources.pod.metadata.uid != pod.value.uid() {
        return Err("its Pod has been replaced".to_owned());
    }
    let asked = projection.expiration_seconds.unwrap_or(MOUNTED_TOKEN_SECONDS);
    let life = if asked == MOUNTED_TOKEN_SECONDS && projection.audience.is_empty() { YEAR } else { asked.max(4) };
    let now = Timestamp::now().as_second();
    let start = now - now % (life / 4);
    let audiences = Vec::from_iter(Some(projection.audience.clone()).filter(|audience| !audience.is_empty()));
    let validity = [start, start.saturating_add(life)];
    let token = Token { account, bound_to: Some(pod), audiences, validity, seed: 0 };
    token.signed(&sources.context.credentials, sources.cluster).map_err(|error| format!("its token: {error}"))
}
