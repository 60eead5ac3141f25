//! Which route a method and a path name.

use crate::{
    engine::{access::Audience, fault::Result, text::quote},
    protocol::ErrorCode,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route<'a> {
    Home,
    Health,
    OpenApi,
    Config,
    Create,
    AgUi,
    List,
    /// The thread's id is still percent-encoded.
    ThreadMessages(&'a str),
    /// The run's id is as given, and may be no id at all.
    Run(&'a str, RunRoute<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunRoute<'a> {
    Record,
    ViewerToken,
    Patch,
    Cancel,
    Delete,
    Events,
    Stream,
    AgUiStream,
    Calls,
    Answer(&'a str),
    Messages,
    SendMessage,
    Assignment,
    Inbox,
    Secrets,
    Prompt,
    Withdraw(&'a str),
    Append,
    Heartbeat,
    Exit,
    Link,
    Mcp,
    ToolExec,
    Files(FileRoute<'a>),
}

/// The routes that need the bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileRoute<'a> {
    Artifacts,
    /// The name is still percent-encoded.
    Artifact(&'a str),
    Checkpoints,
    Checkpoint(&'a str),
    StartUpload,
    /// A part's number is 0, which no part has, if the path holds no number.
    Part(&'a str, usize),
    FinishUpload(&'a str),
}

impl<'a> Route<'a> {
    pub fn parse(method: &str, path: &'a str) -> Result<Self> {
        let routes = Self::at(path);
        match routes.iter().find(|(allowed, _)| *allowed == method) {
            Some((_, route)) => Ok(*route),
            None if routes.is_empty() => {
                Err(ErrorCode::NotFound.because(format!("there is no route {}", quote(path))))
            }
            None => Err(ErrorCode::MethodNotAllowed
                .because(format!("this route takes {}", Self::methods(path)))),
        }
    }

    /// The value of an `Allow` header.
    pub fn methods(path: &'a str) -> String {
        Self::at(path)
            .iter()
            .map(|(method, _)| *method)
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn at(path: &'a str) -> Vec<(&'static str, Self)> {
        use RunRoute::*;
        let readable = |route| vec![("GET", route), ("HEAD", route)];
        let one = |method, id, route| vec![(method, Self::Run(id, route))];
        let files = |method, id, route| one(method, id, Files(route));
        let path = path.strip_suffix('/').unwrap_or(path);
        let segments: Vec<_> = path.split('/').skip(1).collect();
        match *segments.as_slice() {
            [] => readable(Self::Home),
            ["health"] => readable(Self::Health),
            ["openapi.json"] => readable(Self::OpenApi),
            ["config"] => vec![("GET", Self::Config)],
            ["ag-ui"] => vec![("POST", Self::AgUi)],
            ["runs"] => vec![("GET", Self::List), ("POST", Self::Create)],
            ["threads", id, "messages"] => vec![("GET", Self::ThreadMessages(id))],
            ["runs", id] => [
                one("GET", id, Record),
                one("PATCH", id, Patch),
                one("DELETE", id, Delete),
            ]
            .concat(),
            ["runs", id, "viewer-token"] => one("GET", id, ViewerToken),
            ["runs", id, "cancel"] => one("POST", id, Cancel),
            ["runs", id, "events"] => one("GET", id, Events),
            ["runs", id, "stream"] => one("GET", id, Stream),
            ["runs", id, "ag-ui"] => one("GET", id, AgUiStream),
            ["runs", id, "calls"] => one("GET", id, Calls),
            ["runs", id, "calls", call] => one("POST", id, Answer(call)),
            ["runs", id, "messages"] => {
                [one("GET", id, Messages), one("POST", id, SendMessage)].concat()
            }
            ["runs", id, "artifacts"] => files("GET", id, FileRoute::Artifacts),
            ["runs", id, "artifacts", ..] => {
                let name = path.splitn(5, '/').last().unwrap_or_default();
                files("GET", id, FileRoute::Artifact(name))
            }
            ["_agent", id, "checkpoints"] => files("GET", id, FileRoute::Checkpoints),
            ["_agent", id, "checkpoints", checkpoint] => {
                files("GET", id, FileRoute::Checkpoint(checkpoint))
            }
            ["_agent", id, "uploads"] => files("POST", id, FileRoute::StartUpload),
            ["_agent", id, "uploads", upload] => files("POST", id, FileRoute::FinishUpload(upload)),
            ["_agent", id, "uploads", upload, part] => files(
                "PUT",
                id,
                FileRoute::Part(upload, part.parse().unwrap_or(0)),
            ),
            ["_agent", id, "messages"] => one("GET", id, Inbox),
            ["_agent", id, "secrets"] => one("GET", id, Secrets),
            ["_agent", id, "calls"] => one("POST", id, Prompt),
            ["_agent", id, "calls", call] => one("DELETE", id, Withdraw(call)),
            ["_agent", id] => one("GET", id, Assignment),
            ["_agent", id, "events"] => one("POST", id, Append),
            ["_agent", id, "heartbeat"] => one("POST", id, Heartbeat),
            ["_agent", id, "exit"] => one("POST", id, Exit),
            ["_agent", id, "link"] => one("GET", id, Link),
            ["_bridge", id] => one("POST", id, Mcp),
            ["tool-exec", id] => one("POST", id, ToolExec),
            _ => Vec::new(),
        }
    }
}

impl RunRoute<'_> {
    pub fn audience(self) -> Audience {
        match self {
            Self::Record
            | Self::Events
            | Self::Stream
            | Self::AgUiStream
            | Self::Calls
            | Self::Messages => Audience::AppOrViewer,
            Self::ViewerToken
            | Self::Patch
            | Self::Cancel
            | Self::Delete
            | Self::Answer(_)
            | Self::SendMessage => Audience::App,
            Self::Assignment
            | Self::Append
            | Self::Heartbeat
            | Self::Exit
            | Self::Link
            | Self::Inbox
            | Self::Secrets
            | Self::Prompt
            | Self::Withdraw(_) => Audience::Agent,
            Self::Mcp | Self::ToolExec => Audience::Bridge,
            Self::Files(FileRoute::Artifacts | FileRoute::Artifact(_)) => Audience::AppOrViewer,
            Self::Files(_) => Audience::Agent,
        }
    }

    /// The query keys that it reads.
    pub fn query_keys(self) -> &'static [&'static str] {
        match self {
            Self::Record => &["verdict"],
            Self::Events => &["lastSeq", "limit", "late"],
            Self::Stream => &["lastSeq", "late"],
            Self::AgUiStream => &["lastEventId"],
            Self::Calls => &["state", "cursor"],
            Self::Messages => &["cursor"],
            Self::Inbox => &["after"],
            Self::Append => &["offset"],
            _ => &[],
        }
    }
}
