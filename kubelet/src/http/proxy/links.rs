//! Keeps a browser inside the API's proxy, by putting the proxy's path before the links that a backend sends.
//!
//! A backend takes itself for the root, so its `/about` must become `/api/v1/namespaces/shop/services/web/proxy/about`.
//! As upstream, that is done for a `Location` header and for the attributes of an HTML page, but not inside scripts.

use std::io::Read;

use axum::body::Body;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use flate2::read::MultiGzDecoder;
use futures_util::{StreamExt, stream};

/// A larger page is passed on as it is.
const MAX_PAGE_BYTES: usize = 8 << 20;

/// The attributes whose value is a URL.
const LINKS: &str = "action background cite classid codebase data formaction href icon longdesc manifest poster \
    profile src usemap";

/// The elements whose content is text, though it may look like tags.
const RAW_TEXT: [&str; 4] = ["script", "style", "textarea", "title"];

pub(super) struct Links {
    /// The proxy's path, with no final slash.
    pub prefix: String,
    /// What the backend takes for its own scheme and host.
    pub origin: String,
}

impl Links {
    pub(super) async fn rewrite(&self, response: Response) -> Result<Response, axum::Error> {
        let (mut head, body) = response.into_parts();
        let text = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let is_page = text(header::CONTENT_TYPE).split(';').next().unwrap_or_default().trim() == "text/html";
        let encoding = text(header::CONTENT_ENCODING).to_owned();
        if let Some(location) = self.moved(text(header::LOCATION).as_bytes()) {
            head.headers.insert(header::LOCATION, HeaderValue::try_from(location).map_err(axum::Error::new)?);
        }
        if !is_page || !matches!(&*encoding, "" | "gzip") || head.status == StatusCode::PARTIAL_CONTENT {
            return Ok(Response::from_parts(head, body));
        }
        let (mut chunks, mut page) = (body.into_data_stream(), Vec::new());
        while let Some(chunk) = chunks.next().await {
            page.extend(chunk?);
            if page.len() > MAX_PAGE_BYTES {
                let whole = stream::iter([Ok(page.into())]).chain(chunks);
                return Ok(Response::from_parts(head, Body::from_stream(whole)));
            }
        }
        // The answer to a HEAD request has no page, and keeps its length.
        let plain = if encoding.is_empty() { Some(page.clone()) } else { unzipped(&page) };
        if let Some(plain) = plain.filter(|plain| !plain.is_empty()) {
            head.headers.remove(header::CONTENT_ENCODING);
            head.headers.remove(header::CONTENT_LENGTH);
            page = self.in_page(&plain);
        }
        Ok(Response::from_parts(head, page.into()))
    }

    /// `None` for a link that is relative, leads to another host, or is inside the proxy already.
    fn moved(&self, link: &[u8]) -> Option<Vec<u8>> {
        let path = link.strip_prefix(self.origin.as_bytes()).unwrap_or(link);
        let is_from_root = path.starts_with(b"/") && !path.starts_with(b"//");
        (is_from_root && !path.starts_with(self.prefix.as_bytes())).then(|| [self.prefix.as_bytes(), path].concat())
    }

    fn in_page(&self, page: &[u8]) -> Vec<u8> {
        let mut scanner = Scanner { rest: page, output: Vec::with_capacity(page.len()) };
        while !scanner.rest.is_empty() {
            scanner.copy_while(|byte| byte != b'<');
            if scanner.rest.starts_with(b"<!--") {
                scanner.copy_until("-->");
                continue;
            }
            scanner.copy(1);
            let element = scanner.copy_while(|byte| byte.is_ascii_alphanumeric());
            if !element.is_empty() {
                self.in_attributes(&mut scanner);
            }
            if let Some(name) = RAW_TEXT.iter().find(|name| element.eq_ignore_ascii_case(name.as_bytes())) {
                scanner.copy_until(&format!("</{name}"));
            }
        }
        scanner.output
    }

    /// Goes on to the end of the tag.
    fn in_attributes(&self, scanner: &mut Scanner<'_>) {
        let is_word = |byte: u8| !byte.is_ascii_whitespace() && byte != b'>';
        while scanner.rest.first().is_some_and(|&byte| byte != b'>') {
            let name = scanner.copy_while(|byte| is_word(byte) && byte != b'=');
            if !scanner.copy_while(|byte| byte.is_ascii_whitespace() || byte == b'=').contains(&b'=') {
                continue;
            }
            let quote = scanner.rest.first().copied().filter(|byte| matches!(byte, b'"' | b'\''));
            scanner.copy(quote.is_some().into());
            let value = scanner.copy_while(|byte| quote.map_or(is_word(byte), |quote| byte != quote));
            let is_link = LINKS.split(' ').any(|link| name.eq_ignore_ascii_case(link.as_bytes()));
            if let Some(moved) = self.moved(value).filter(|_| is_link) {
                scanner.output.truncate(scanner.output.len() - value.len());
                scanner.output.extend(moved);
            }
            scanner.copy(quote.is_some().into());
        }
    }
}

/// `None` if it is damaged or too large.
fn unzipped(page: &[u8]) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    let length = MultiGzDecoder::new(page).take(MAX_PAGE_BYTES as u64).read_to_end(&mut plain).ok()?;
    (length < MAX_PAGE_BYTES).then_some(plain)
}

/// Copies a page piece by piece. Each method returns the piece that it has copied.
struct Scanner<'a> {
    rest: &'a [u8],
    output: Vec<u8>,
}

impl<'a> Scanner<'a> {
    fn copy(&mut self, length: usize) -> &'a [u8] {
        let (piece, rest) = self.rest.split_at(length.min(self.rest.len()));
        self.rest = rest;
        self.output.extend(piece);
        piece
    }

    fn copy_while(&mut self, goes_on: impl Fn(u8) -> bool) -> &'a [u8] {
        self.copy(self.rest.iter().take_while(|&&byte| goes_on(byte)).count())
    }

    fn copy_until(&mut self, end: &str) -> &'a [u8] {
        let found = self.rest.windows(end.len()).position(|it| it.eq_ignore_ascii_case(end.as_bytes()));
        self.copy(found.unwrap_or(self.rest.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(page: &str) -> String {
        let links = Links { prefix: "/proxy".into(), origin: "http://10.0.0.1:80".into() };
        String::from_utf8(links.in_page(page.as_bytes())).unwrap()
    }

    #[test]
    fn links_from_the_root_get_the_prefix() {
        assert_eq!(rewritten(r#"<a href="/a?b">/a</a>"#), r#"<a href="/proxy/a?b">/a</a>"#);
        assert_eq!(rewritten("<IMG alt='>' hidden SRC = /a>"), "<IMG alt='>' hidden SRC = /proxy/a>");
        assert_eq!(rewritten("<script src='http://10.0.0.1:80/a'></script>"), "<script src='/proxy/a'></script>");
    }

    #[test]
    fn all_else_stays_as_it_is() {
        let links = "<a href=a><a href=//other/a><a href=http://10.0.0.1:8080/a><a href=/proxy/a><a title=/a>";
        for page in [links, "<!-- <a href=/a> -->", "<script>'<a href=/a>'</script>", "1 < 2 href=/a", "<a b='", "<"] {
            assert_eq!(rewritten(page), page);
        }
    }
}
