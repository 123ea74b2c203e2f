//! A watch, read one event at a time.

use std::fmt;

use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde_json::Value;

use super::{Call, with_timeout};

pub(crate) struct Watch {
    body: Body,
    unread: Vec<u8>,
}

/// Equal to its summary, such as `"ADDED web"` or `"BOOKMARK"`.
#[derive(Deserialize, PartialEq)]
pub(crate) struct Event {
    pub(crate) r#type: String,
    pub(crate) object: Value,
}

impl Call {
    /// Returns once the server has opened the watch.
    pub(crate) async fn watch(self) -> Watch {
        let response = self.send().await;
        assert_eq!(response.status(), 200);
        Watch { body: response.into_body(), unread: Vec::new() }
    }
}

impl Watch {
    pub(crate) async fn next(&mut self) -> Event {
        self.read().await.expect("the watch has ended")
    }

    pub(crate) async fn take(&mut self, count: usize) -> Vec<Event> {
        let mut events = Vec::new();
        while events.len() < count {
            events.push(self.next().await);
        }
        events
    }

    /// All that comes until the server ends the watch.
    pub(crate) async fn rest(mut self) -> Vec<Event> {
        let mut events = Vec::new();
        while let Some(event) = self.read().await {
            events.push(event);
        }
        events
    }

    async fn read(&mut self) -> Option<Event> {
        loop {
            if let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                return Some(serde_json::from_slice(self.unread.drain(..=end).as_slice()).unwrap());
            }
            let frame = with_timeout("an event", self.body.frame()).await?.unwrap();
            self.unread.extend(frame.into_data().unwrap());
        }
    }
}

impl PartialEq<&str> for Event {
    fn eq(&self, summary: &&str) -> bool {
        let name = self.object["metadata"]["name"].as_str().unwrap_or("");
        format!("{} {name}", self.r#type).trim_end() == *summary
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.r#type, self.object)
    }
}
