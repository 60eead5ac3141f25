//! Requests as handlers read them, and replies.

use serde::Serialize;
use wasm_bindgen::{JsCast, JsValue};
use worker::{Response, ResponseBuilder};

use super::{
    body::{self, Body},
    js::{self, Headers, Message},
    query::{self, Query},
    route::Route,
};
use crate::{
    engine::{
        access::Credentials,
        config::origin_of,
        fault::{Fault, Result},
        json,
        message::Abilities,
        thread::check_name,
    },
    protocol::{
        CAN_HEADER, ErrorCode, RunPage, Timestamp, WAIT_HEADER, WAIT_ON_LINK, WRITTEN_HEADER,
    },
};

pub struct Request {
    pub message: Message,
    pub method: String,
    pub url: String,
    headers: Headers,
}

impl Request {
    pub fn new(request: &JsValue) -> Self {
        let message: Message = request.clone().unchecked_into();
        Self {
            method: message.method(),
            url: message.url(),
            headers: message.headers(),
            message,
        }
    }

    pub fn route(&self) -> Result<Route<'_>> {
        Route::parse(&self.method, self.target().0)
    }

    pub fn query(&self) -> Query {
        Query::parse(self.target().1)
    }

    pub fn origin(&self) -> String {
        origin_of(&self.url).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<String> {
        self.headers.value(name).filter(|value| !value.is_empty())
    }

    /// A header that holds a name of the caller's choosing.
    pub fn name_header(&self, name: &str) -> Result<Option<String>> {
        self.header(name)
            .map(|value| check_name(name, &value).map(|()| value))
            .transpose()
    }

    pub fn instance(&self) -> Result<Option<String>> {
        self.name_header("Runwarden-Instance")
    }

    /// What the agent says that it can do.
    pub fn abilities(&self) -> Abilities {
        Abilities::read(&self.header(CAN_HEADER).unwrap_or_default())
    }

    /// Whether a caller of the bridge offers to wait on the link.
    pub fn can_park(&self) -> bool {
        self.header(WAIT_HEADER)
            .is_some_and(|wait| wait.eq_ignore_ascii_case(WAIT_ON_LINK))
    }

    /// How many events the agent says that it has produced.
    pub fn written(&self) -> Result<u64> {
        let count = |text: String| query::number("Runwarden-Written", &text, 0..=query::LARGEST);
        let count = self.header(WRITTEN_HEADER).map_or(Ok(0), count)?;
        Ok(count.unsigned_abs())
    }

    pub fn wants_socket(&self) -> bool {
        self.header("upgrade")
            .is_some_and(|upgrade| upgrade.eq_ignore_ascii_case("websocket"))
    }

    pub fn credentials(&self) -> Credentials {
        let bearer = self.header("authorization").and_then(|header| {
            let (scheme, token) = header.split_once(' ')?;
            scheme
                .eq_ignore_ascii_case("bearer")
                .then(|| token.trim().to_owned())
        });
        Credentials {
            bearer,
            query: self.query().text("token").map(str::to_owned),
        }
    }

    pub async fn body(&self) -> Result<Body> {
        let run = match self.route() {
            Ok(Route::Run(id, _)) => Some(id),
            _ => None,
        };
        body::of_request(&self.message, self.header("content-length"), run).await
    }

    /// Resolves when the runtime notices that the client has gone, which it may never do.
    pub fn abandoned(&self) -> impl Future + use<> {
        let request = self.message.clone();
        async move {
            let signal = request.signal();
            if !signal.aborted() {
                js::event(&signal, "abort").await;
            }
        }
    }

    /// Turns a handler's result into the reply.
    pub async fn reply(&self, result: Result<Response>) -> Response {
        body::drain(&self.message).await;
        result.unwrap_or_else(|fault| {
            let allowed = (fault.code == ErrorCode::MethodNotAllowed)
                .then(|| Route::methods(self.target().0));
            with_headers(
                refusal(&fault),
                allowed.as_deref().map(|allowed| ("allow", allowed)),
            )
        })
    }

    /// The path and the query.
    fn target(&self) -> (&str, &str) {
        let after_scheme = self.url.split_once("://").map_or("", |(_, rest)| rest);
        let target = after_scheme
            .find('/')
            .and_then(|start| after_scheme.get(start..))
            .unwrap_or("/");
        target.split_once('?').unwrap_or((target, ""))
    }
}

pub fn reply<T: Serialize>(status: u16, value: &T) -> Response {
    reply_json(status, json::to_string(value))
}

pub fn reply_json(status: u16, json: String) -> Response {
    let response = ResponseBuilder::new()
        .with_status(status)
        .fixed(json.into_bytes());
    with_headers(
        response,
        [
            ("content-type", "application/json"),
            ("cache-control", "no-store"),
        ],
    )
}

/// A list comes with the coordinator's time, so that a client with a wrong clock shows right ages.
pub fn reply_list(page: &RunPage, now: Timestamp) -> Response {
    with_headers(reply(200, page), [("runwarden-time", &*now.0.to_string())])
}

pub fn no_content(status: u16) -> Response {
    ResponseBuilder::new().with_status(status).empty()
}

pub fn with_headers<'a>(
    response: Response,
    headers: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Response {
    for (name, value) in headers {
        // Only a name or a value that is not valid fails, and these are the coordinator's own.
        let _ = response.headers().0.set(name, value);
    }
    response
}

fn refusal(fault: &Fault) -> Response {
    let advice = match fault.status() {
        401 => Some(("www-authenticate", "Bearer")),
        426 => Some(("upgrade", "websocket")),
        429 | 503 => Some(("retry-after", "1")),
        _ => None,
    };
    with_headers(reply(fault.status(), &fault.reply()), advice)
}
