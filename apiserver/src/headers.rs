//! Reads HTTP headers, for the server and for the requests that it passes on.

use axum::http::{HeaderMap, HeaderValue};

/// The items of a header that is a list, whether it is given once with commas or several times.
pub fn header_items<'a>(headers: &'a HeaderMap, name: &str) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let lists = headers.get_all(name).into_iter().map(HeaderValue::as_bytes);
    lists.flat_map(|list| list.split(|byte| *byte == b',')).map(<[u8]>::trim_ascii).filter(|item| !item.is_empty())
}
