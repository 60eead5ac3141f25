//! `session/request_permission`: what the agent wishes to do, and how it is answered.

use std::borrow::Cow;

use runwarden::protocol::{Json, limits::NAME_BYTES, scan::Node};
use serde_json::{Map, Value, json};

use super::kind::Kind;
use crate::agents::{
    rpc::RequestId,
    two_way::{Answer, Prompt},
    wiring::{HostTools, SERVER},
};

/// What agents put before and after an MCP server's name, in the names of its tools.
const SPELLINGS: [(&str, &str); 4] = [("", "_"), ("", "-"), ("mcp_", "_"), ("mcp__", "__")];

pub struct Request {
    id: RequestId,
    call_id: String,
    /// The ids of the options with which to say yes and no.
    allow: Option<String>,
    reject: Option<String>,
    /// The option that also answers later requests.
    allow_always: Option<String>,
}

/// The call that the agent wishes to make.
pub struct Wish {
    name: String,
    args: Map<String, Value>,
    is_for_bridge: bool,
}

impl Request {
    pub fn read(id: RequestId, params: Node<'_>) -> Self {
        let [call, options] = params.pick(["toolCall", "options"]);
        let options = options.items();
        let option = |kind: &str| {
            let option = options
                .iter()
                .find(|option| option.get("kind").text() == kind)?;
            Some(option.get("optionId").string()?.into_owned())
        };
        Self {
            id,
            call_id: call.get("toolCallId").text().into_owned(),
            allow: option("allow_once"),
            reject: option("reject_once"),
            allow_always: option("allow_always"),
        }
    }

    pub fn call_id(&self) -> &str {
        &self.call_id
    }

    /// Lets "always" stand in for a missing "once". That is only for a request whose like would all
    /// be allowed anyway, since nobody gets to see them.
    pub fn accept_always(&mut self) {
        self.allow = self.allow.take().or(self.allow_always.take());
    }

    pub fn can_be_allowed(&self) -> bool {
        self.allow.is_some()
    }

    /// The line of the response. The protocol has no place for a refusal's reason.
    pub fn respond(&self, answer: &Answer) -> String {
        let option = match answer {
            Answer::Allow => self.allow.as_ref(),
            Answer::Deny(_) => self.reject.as_ref(),
            Answer::Reply(_) | Answer::Cancel => None,
        };
        let outcome = match option {
            Some(id) => json!({"outcome": "selected", "optionId": id}),
            None => json!({"outcome": "cancelled"}),
        };
        self.id.respond(json!({"outcome": outcome}))
    }
}

impl Wish {
    pub fn new(name: &str, args: Map<String, Value>, is_for_bridge: bool) -> Self {
        Self {
            name: name[..name.floor_char_boundary(NAME_BYTES)].to_owned(),
            args,
            is_for_bridge,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_for_bridge(&self) -> bool {
        self.is_for_bridge
    }

    pub fn into_prompt(self) -> Prompt {
        Prompt::Permission {
            name: self.name,
            args: Json::of(&self.args),
        }
    }
}

/// The tool's name, from the agents that give it apart from the title.
pub fn stated_name(call: Node<'_>) -> Option<Cow<'_, str>> {
    let [name, meta] = call.pick(["name", "_meta"]);
    name.string().or(meta.get("toolName").string())
}

/// Whether a `toolCall` is one of the bridge's tools. `None` if it says nothing either way.
///
/// A title is often the model's own text, such as a command. So a title counts only if it is a whole
/// name, the call has no other kind, and the agent has not named the tool in a better way. The
/// start of a name is not enough, since another server may be called `runwarden_db`.
pub fn is_bridge_tool(call: Node<'_>, agent: Kind, host_tools: &HostTools) -> Option<bool> {
    let [title, kind, meta] = call.pick(["title", "kind", "_meta"]);
    let server = meta.get("gemini-cli").get("mcp").get("server_name");
    if let Some(server) = server.string() {
        return Some(server == SERVER);
    }
    if kind.string().is_some_and(|kind| kind != "other") {
        return Some(false);
    }
    let title = title.string().filter(|_| agent != Kind::Gemini);
    let name = stated_name(call).or(title)?;
    let is_in_name = |char: char| char.is_ascii_alphanumeric() || "_-.".contains(char);
    Some(SPELLINGS.iter().any(|(before, after)| {
        let tool = name.strip_prefix(&[before, SERVER, after].concat());
        tool.is_some_and(|tool| {
            !tool.is_empty() && tool.chars().all(is_in_name) && host_tools.may_include(tool)
        })
    }))
}
