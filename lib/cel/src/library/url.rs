//! URLs as a request may carry them: with a scheme, or an absolute path alone. Nothing is normalised but the scheme.

use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::formats::is_of_format;
use super::{Call, Function, ONE, function, method};
use crate::cost::CostModel;
use crate::meter::{Error, Result};
use crate::value::{Entries, Val};

const PART: &str = "URL -> string";

#[rustfmt::skip]
const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b'$').remove(b'&').remove(b'+').remove(b',')
    .remove(b'/').remove(b':').remove(b';').remove(b'=').remove(b'@');

pub(super) const TABLE: &[Function] = &[
    function("isURL", "string -> bool", ONE, |call| {
        call.meter.charge_work(call.text(0)?.len())?;
        Ok(is_of_format("uri", call.text(0)?).into())
    }),
    function("url", "string -> URL", CostModel::Rewrite(1), |call| match call.text(0)? {
        text if is_of_format("uri", text) => Ok(Val::Url(Arc::new(Url::split(text)))),
        _ => Err("URL parse error during conversion from string: it must have a scheme or start with '/'".into()),
    }),
    method("getScheme", PART, ONE, |call| Ok(url(call)?.scheme.as_str().into())),
    method("getHost", PART, ONE, |call| Ok(url(call)?.host.as_str().into())),
    method("getHostname", PART, ONE, |call| Ok(url(call)?.name_and_port().0.into())),
    method("getPort", PART, ONE, |call| Ok(url(call)?.name_and_port().1.into())),
    method("getEscapedPath", PART, ONE, |call| Ok(url(call)?.path.as_str().into())),
    method("getQuery", "URL -> map<string, list<string>>", ONE, query),
];

#[derive(Default, PartialEq)]
pub(crate) struct Url {
    scheme: String,
    user: String,
    host: String,
    path: String,
    /// What follows a scheme without a slash, as in `mailto:a@b`.
    opaque: String,
    query: String,
    fragment: String,
}

impl Url {
    fn split(text: &str) -> Self {
        let (rest, fragment) = text.split_once('#').unwrap_or((text, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (scheme, mut rest) = rest.split_once(':').filter(|_| !rest.starts_with('/')).unwrap_or(("", rest));
        let (query, fragment) = (query.to_owned(), fragment.to_owned());
        let mut url = Self { scheme: scheme.to_ascii_lowercase(), query, fragment, ..Self::default() };
        if !scheme.is_empty() && !rest.starts_with('/') {
            return Self { opaque: rest.to_owned(), ..url };
        }
        if let Some(after) = rest.strip_prefix("//").filter(|after| !scheme.is_empty() || !after.starts_with('/')) {
            let authority;
            (authority, rest) = after.split_at(after.find('/').unwrap_or(after.len()));
            let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
            (url.user, url.host) = (user.to_owned(), decode(host));
        }
        // A path keeps its own spelling if that needs no more escapes.
        let is_escaped = rest.bytes().all(|byte| byte.is_ascii_graphic() && !br#""<>\^`{|}"#.contains(&byte));
        let bytes: Vec<u8> = percent_decode_str(rest).collect();
        url.path = if is_escaped { rest.to_owned() } else { percent_encode(&bytes, ESCAPED_IN_PATH).to_string() };
        url
    }

    pub(crate) fn len(&self) -> usize {
        [&self.user, &self.host, &self.path, &self.opaque, &self.query, &self.fragment].map(String::len).iter().sum()
    }

    fn name_and_port(&self) -> (&str, &str) {
        let with_port = self.host.rsplit_once(':').filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()));
        let (name, port) = with_port.unwrap_or((&self.host, ""));
        (name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name), port)
    }
}

fn url<'c>(call: &Call<'_, 'c>) -> Result<&'c Url> {
    if let [Val::Url(url)] = call.arguments { Ok(url) } else { Err(Error::NoOverload) }
}

fn query<'a>(call: &Call<'a, '_>) -> Result<Val<'a>> {
    let mut values = std::collections::BTreeMap::<_, Vec<Val>>::new();
    let is_hex = |digits: &str| digits.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    let is_sound = |pair: &&str| !pair.is_empty() && !pair.contains(';') && pair.split('%').skip(1).all(is_hex);
    call.meter.charge_work(url(call)?.query.len() * size_of::<Val>())?;
    for pair in url(call)?.query.replace('+', " ").split('&').filter(is_sound) {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        values.entry(decode(key)).or_default().push(decode(value).into());
    }
    let mut entries = Entries::new();
    for (key, values) in values {
        let key = Val::from(key);
        entries.insert(key.fingerprint(call.meter)?, (key, values.into()));
    }
    Ok(entries.into())
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
