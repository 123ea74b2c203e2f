//! A registry on loopback that records its requests, and misbehaves as a test tells it to.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::sync::Mutex;

use super::*;
use crate::Reference;

#[derive(Clone, Debug)]
pub(super) struct Request {
    /// Such as `GET /v2/`.
    pub(super) line: String,
    pub(super) headers: HashMap<String, String>,
    pub(super) body: String,
}

impl Request {
    pub(super) fn path(&self) -> &str {
        self.line.split([' ', '?']).nth(1).unwrap()
    }

    pub(super) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub(super) fn is_for(&self, blob: &[u8]) -> bool {
        self.path().ends_with(Digest::of(blob).hex())
    }
}

#[derive(Default)]
pub(super) struct Response {
    pub(super) status: u16,
    pub(super) header: String,
    pub(super) body: Vec<u8>,
    /// Sends only so many bytes of the body.
    pub(super) cut_at: Option<usize>,
    /// Keeps the connection open until the client gives up.
    pub(super) stalls: bool,
}

impl Response {
    pub(super) fn new(status: u16, header: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { status, header: header.to_owned(), body: body.into(), ..Self::default() }
    }
}

/// Gets a request and the right response, and returns the one to send.
type Hook = Arc<dyn Fn(&Request, Response) -> Response + Send + Sync>;

#[derive(Default)]
struct State {
    /// By tag or digest.
    files: HashMap<String, Vec<u8>>,
    requests: Vec<Request>,
    hook: Option<Hook>,
}

#[derive(Clone)]
pub(super) struct MockRegistry {
    pub(super) host: String,
    state: Arc<Mutex<State>>,
}

impl MockRegistry {
    pub(super) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let registry = Self { host: listener.local_addr().unwrap().to_string(), state: Arc::default() };
        let server = registry.clone();
        std::thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let server = server.clone();
                std::thread::spawn(move || server.answer(connection));
            }
        });
        registry
    }

    pub(super) fn name(&self, tag: &str) -> Reference {
        format!("{}/team/app:{tag}", self.host).parse().unwrap()
    }

    pub(super) fn put(&self, tag: &str, file: &[u8]) {
        let names = [tag.to_owned(), Digest::of(file).to_string()];
        self.state.lock().unwrap().files.extend(names.map(|name| (name, file.to_vec())));
    }

    /// Returns the manifest.
    pub(super) fn push(&self, tag: &str, layers: &[Vec<u8>], blobs: &[Vec<u8>]) -> Vec<u8> {
        let (config, manifest) = (config(layers), manifest(&config(layers), blobs));
        blobs.iter().chain([&config]).for_each(|blob| self.put("", blob));
        self.put(tag, &manifest);
        manifest
    }

    pub(super) fn hook(&self, hook: impl Fn(&Request, Response) -> Response + Send + Sync + 'static) {
        self.state.lock().unwrap().hook = Some(Arc::new(hook));
    }

    /// Those whose line has this text.
    pub(super) fn requests(&self, text: &str) -> Vec<Request> {
        self.state.lock().unwrap().requests.iter().filter(|request| request.line.contains(text)).cloned().collect()
    }

    fn answer(&self, mut connection: TcpStream) -> io::Result<()> {
        let mut reader = BufReader::new(connection.try_clone()?);
        let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let Some(line) = lines.next() else { return Ok(()) };
        let pair = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
        let mut request = Request { line, headers: lines.filter_map(pair).collect(), body: String::new() };
        reader.take(request.header("content-length").parse().unwrap_or(0)).read_to_string(&mut request.body)?;
        let (file, hook) = {
            let mut state = self.state.lock().unwrap();
            state.requests.push(request.clone());
            (state.files.get(request.path().rsplit('/').next().unwrap()).cloned(), state.hook.clone())
        };
        let start = request.header("range").trim_start_matches("bytes=").trim_end_matches('-').parse::<usize>();
        let mut response = match (file, start) {
            _ if request.path() == "/v2/" => Response::new(200, "", "{}"),
            (Some(file), Ok(start)) => Response::new(206, "", &file[start..]),
            (Some(file), _) => Response::new(200, &format!("Docker-Content-Digest: {}", Digest::of(&file)), file),
            (None, _) => {
                Response::new(404, "", r#"{"errors":[{"code":"MANIFEST_UNKNOWN","message":"manifest unknown"}]}"#)
            }
        };
        if let Some(hook) = hook {
            response = hook(&request, response);
        }
        let Response { status, header, body, cut_at, stalls } = response;
        let head = format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\nConnection: close\r\n{header}", body.len());
        let length = if request.line.starts_with("HEAD") { 0 } else { cut_at.unwrap_or(usize::MAX).min(body.len()) };
        connection.write_all(&[head.trim_end().as_bytes(), b"\r\n\r\n", &body[..length]].concat())?;
        if stalls { connection.read(&mut [0]).map(drop) } else { Ok(()) }
    }
}
