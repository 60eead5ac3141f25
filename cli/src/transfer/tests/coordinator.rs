//! A stand-in for the coordinator's routes for files, whose faults a test chooses.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::Request,
    http::request::Parts,
    response::Response,
};
use futures_util::{StreamExt, stream};
use runwarden::protocol::{ErrorCode, NewUpload};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    client::{self, Client},
    sync::{self, Task, lock},
    transfer::Remote,
};

pub const PART_BYTES: usize = 1000;

/// Is given a request's method and path. It may answer in the coordinator's place.
type Fault = Box<dyn FnMut(&str, &mut Store) -> Option<Response> + Send>;

#[derive(Default)]
pub struct Store {
    /// The method and path of each request.
    pub seen: Vec<String>,
    /// By key, which is also the upload's id.
    pub uploads: BTreeMap<String, (NewUpload, BTreeMap<u32, Vec<u8>>)>,
    /// The whole files, by name.
    pub files: BTreeMap<String, Vec<u8>>,
    /// A download breaks once it has carried this many bytes.
    pub cut_after: Option<usize>,
    pub ignores_range: bool,
    fault: Option<Fault>,
}

pub struct Coordinator {
    pub url: String,
    store: Arc<Mutex<Store>>,
    _server: Task<io::Result<()>>,
}

impl Coordinator {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let store = Arc::new(Mutex::new(Store::default()));
        let shared = Arc::clone(&store);
        let router = Router::new().fallback(async move |request: Request| {
            let (head, body) = request.into_parts();
            let body = to_bytes(body, usize::MAX).await.unwrap();
            lock(&shared).answer(&head, &body)
        });
        Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            store,
            _server: sync::spawn(axum::serve(listener, router).into_future()),
        }
    }

    pub fn store(&self) -> MutexGuard<'_, Store> {
        lock(&self.store)
    }

    pub fn fail(&self, fault: impl FnMut(&str, &mut Store) -> Option<Response> + Send + 'static) {
        self.store().fault = Some(Box::new(fault));
    }

    pub fn mend(&self) {
        self.store().fault = None;
    }

    pub fn remote(&self, patience: Option<Duration>) -> Remote {
        let client = Client::new(client::parse_url(&self.url).unwrap(), Some("token"));
        Remote::new(client.unwrap(), Some("instance".to_owned()), patience)
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

pub fn reply(status: u16, body: impl Into<Body>) -> Response {
    let head = Response::builder().status(status);
    head.body(body.into()).unwrap()
}

pub fn refusal(code: ErrorCode) -> Response {
    let body = json!({"error": "the stand-in says no", "code": code.as_str()});
    reply(code.status(), body.to_string())
}

impl Store {
    fn answer(&mut self, head: &Parts, body: &[u8]) -> Response {
        let line = format!("{} {}", head.method, head.uri.path());
        self.seen.push(line.clone());
        let mut fault = self.fault.take();
        let instead = fault.as_mut().and_then(|fault| fault(&line, self));
        self.fault = fault;
        if let Some(response) = instead {
            return response;
        }
        let header = |name| Some(head.headers.get(name)?.to_str().unwrap());
        assert_eq!(header("runwarden-instance"), Some("instance"));
        match line.split('/').collect::<Vec<_>>()[..] {
            ["GET ", name] => self.download(name, header("range")),
            ["POST ", "uploads"] => {
                let key = header("idempotency-key").unwrap();
                let new = (serde_json::from_slice(body).unwrap(), BTreeMap::new());
                self.uploads.entry(key.to_owned()).or_insert(new);
                self.describe(key)
            }
            [_, "uploads", key, ..] if !self.uploads.contains_key(key) => {
                refusal(ErrorCode::NotFound)
            }
            ["PUT ", "uploads", key, number] => {
                assert_eq!(header("content-length"), Some(&*body.len().to_string()));
                let (_, parts) = self.uploads.get_mut(key).unwrap();
                parts.insert(number.parse().unwrap(), body.to_vec());
                reply(204, "")
            }
            ["POST ", "uploads", key] => {
                let (new, parts) = &self.uploads[key];
                let bytes: Vec<u8> = parts.values().flatten().copied().collect();
                let finish: Value = serde_json::from_slice(body).unwrap();
                if parts.len() != bytes.len().div_ceil(PART_BYTES).max(1)
                    || bytes.len() as u64 != new.size
                    || finish["sha256"] != sha256(&bytes)
                {
                    return refusal(ErrorCode::IdempotencyConflict);
                }
                self.files.insert(new.name.clone().unwrap(), bytes);
                self.describe(key)
            }
            _ => refusal(ErrorCode::NotSupported),
        }
    }

    fn describe(&self, key: &str) -> Response {
        let parts: Vec<_> = self.uploads[key].1.keys().collect();
        let upload =
            json!({"uploadId": key, "partBytes": PART_BYTES, "parts": parts, "done": false});
        reply(200, upload.to_string())
    }

    fn download(&self, name: &str, range: Option<&str>) -> Response {
        let bytes = &self.files[name];
        let mut head = Response::builder().header("content-disposition", "attachment");
        let mut first = 0;
        if let Some(range) = range.filter(|_| !self.ignores_range) {
            first = range["bytes=".len()..range.len() - 1].parse().unwrap();
            let range = format!("bytes {first}-{}/{}", bytes.len() - 1, bytes.len());
            head = head.status(206).header("content-range", range);
        }
        let rest = &bytes[first..];
        let sent = rest[..self.cut_after.unwrap_or(usize::MAX).min(rest.len())].to_vec();
        let cut = stream::once(async {
            // The server drops what it has not yet written if the body fails at once.
            tokio::task::yield_now().await;
            Err(io::Error::other("cut"))
        });
        let body = Body::from_stream(stream::iter([Ok(sent)]).chain(cut));
        head.header("content-length", rest.len())
            .body(body)
            .unwrap()
    }
}
