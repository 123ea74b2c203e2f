//! Any request at all, sent through the real client, and its answer as it came.

use futures_util::future::BoxFuture;
use http::header::{ACCEPT, CONTENT_TYPE, HeaderName, USER_AGENT, WARNING};
use http::{HeaderMap, Request, Response};
use kube::Client;
use kube::client::Body;
use serde_json::Value;

use super::{text, with_timeout};

/// Sent when it is awaited.
#[must_use]
pub(crate) struct Call {
    client: Client,
    request: Request<Vec<u8>>,
}

pub(crate) struct Reply {
    pub(crate) code: u16,
    pub(crate) bytes: Vec<u8>,
    /// Null unless the body is JSON.
    pub(crate) json: Value,
    headers: HeaderMap,
}

impl Call {
    pub(crate) fn new(client: Client, method: &str, path: &str) -> Self {
        let path = path.replace(' ', "%20");
        Self { client, request: Request::builder().method(method).uri(path).body(Vec::new()).unwrap() }
    }

    pub(crate) fn json(self, body: Value) -> Self {
        self.body("application/json", body.to_string())
    }

    /// `form` is `json`, `merge` or `strategic-merge`.
    pub(crate) fn patch(self, form: &str, body: Value) -> Self {
        self.body(&format!("application/{form}-patch+json"), body.to_string())
    }

    pub(crate) fn body(mut self, media_type: &str, body: impl Into<Vec<u8>>) -> Self {
        *self.request.body_mut() = body.into();
        self.header(CONTENT_TYPE, media_type)
    }

    pub(crate) fn accept(self, media_types: &str) -> Self {
        self.header(ACCEPT, media_types)
    }

    pub(crate) fn agent(self, name: &str) -> Self {
        self.header(USER_AGENT, name)
    }

    fn header(mut self, name: HeaderName, value: &str) -> Self {
        self.request.headers_mut().insert(name, value.parse().unwrap());
        self
    }

    pub(super) async fn send(self) -> Response<Body> {
        with_timeout("an answer", self.client.send(self.request.map(Body::from))).await.unwrap()
    }
}

impl IntoFuture for Call {
    type Output = Reply;
    type IntoFuture = BoxFuture<'static, Reply>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async {
            let (head, body) = self.send().await.into_parts();
            let bytes = with_timeout("an answer's end", body.collect_bytes()).await.unwrap().to_vec();
            let json = serde_json::from_slice(&bytes).unwrap_or_default();
            Reply { code: head.status.as_u16(), bytes, json, headers: head.headers }
        })
    }
}

impl Reply {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// The body of a success.
    #[track_caller]
    pub(crate) fn ok(self) -> Value {
        assert!(self.code < 300, "{}: {}", self.code, String::from_utf8_lossy(&self.bytes));
        self.json
    }

    /// The code and the reason of a failure, which are what programs act on.
    #[track_caller]
    pub(crate) fn refusal(&self) -> (u16, &str) {
        assert_eq!(self.json["code"], self.code, "no Status: {}", self.json);
        (self.code, text(&self.json["reason"]))
    }

    #[track_caller]
    pub(crate) fn message(&self) -> &str {
        text(&self.json["message"])
    }

    pub(crate) fn media_type(&self) -> &str {
        self.headers[CONTENT_TYPE].to_str().unwrap()
    }

    pub(crate) fn warnings(&self) -> Vec<&str> {
        self.headers.get_all(WARNING).iter().map(|value| value.to_str().unwrap()).collect()
    }
}
