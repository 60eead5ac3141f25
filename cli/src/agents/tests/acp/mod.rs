//! The driver for the Agent Client Protocol, against a scripted peer.

mod calls;
mod handshake;
mod opencode;
mod permissions;
mod random;
mod turns;
mod usage;

use std::ops::{Deref, DerefMut};

use serde_json::{Value, json};

use super::stand_in::StandIn;
use crate::agents::{Agent, Cli, Format, Permissions};

/// A stand-in that knows which of the supervisor's requests it has not answered.
struct Peer {
    agent: StandIn,
    unanswered: Vec<Value>,
}

impl Deref for Peer {
    type Target = StandIn;

    fn deref(&self) -> &StandIn {
        &self.agent
    }
}

impl DerefMut for Peer {
    fn deref_mut(&mut self) -> &mut StandIn {
        &mut self.agent
    }
}

impl Peer {
    fn new(agent: &Agent, permissions: Permissions, conversation: Option<&str>) -> Self {
        Self {
            agent: StandIn::two_way(agent, permissions, conversation),
            unanswered: Vec::new(),
        }
    }

    /// An agent with this name that has been sent its first prompt.
    fn prompted(name: &str, permissions: Permissions) -> Self {
        let mut peer = Self::new(&any_agent(), permissions, None);
        peer.returns(introduction(name));
        peer.returns(json!({"sessionId": "s"}));
        assert_eq!(peer.prompt(), "Go");
        peer
    }

    /// The lines that it has been written since the last call.
    fn reads(&mut self) -> Vec<Value> {
        let lines = self.agent.stdin();
        let is_request = |line: &&Value| line["method"].is_string() && !line["id"].is_null();
        let requests = lines.iter().filter(is_request);
        self.unanswered
            .extend(requests.map(|line| line["id"].clone()));
        lines
    }

    fn reads_one(&mut self) -> Value {
        let [line] = self.reads().try_into().unwrap();
        line
    }

    /// The texts of the one prompt that it has been written.
    fn prompt(&mut self) -> String {
        let line = self.reads_one();
        assert_eq!(line["method"], "session/prompt");
        let blocks = line["params"]["prompt"].as_array().unwrap().iter();
        Vec::from_iter(blocks.filter_map(|block| block["text"].as_str())).join("|")
    }

    /// Answers the oldest request.
    fn responds(&mut self, key: &str, value: Value) -> Vec<Value> {
        self.reads();
        let id = self.unanswered.remove(0);
        self.prints([json!({"id": id, key: value})])
    }

    fn returns(&mut self, result: Value) -> Vec<Value> {
        self.responds("result", result)
    }

    fn fails(&mut self, code: i64, details: &str) -> Vec<Value> {
        let error = json!({"code": code, "message": "Error", "data": {"details": details}});
        self.responds("error", error)
    }

    fn stops(&mut self, reason: &str) -> Vec<Value> {
        self.returns(json!({"stopReason": reason}))
    }

    fn exits(self) -> Vec<Value> {
        self.agent.exits()
    }

    fn ends(self) -> Value {
        self.agent.ends()
    }
}

fn any_agent() -> Agent {
    Agent::Program {
        argv: vec!["agent".into()],
        format: Format::Acp,
    }
}

fn opencode(args: &str) -> Agent {
    Agent::Known {
        cli: Cli::Opencode,
        args: args.split_whitespace().map(Into::into).collect(),
    }
}

fn introduction(name: &str) -> Value {
    let capabilities = json!({"loadSession": true, "mcpCapabilities": {"http": true}});
    json!({"protocolVersion": 1, "agentInfo": {"name": name}, "agentCapabilities": capabilities})
}

fn update(name: &str, mut fields: Value) -> Value {
    fields["sessionUpdate"] = name.into();
    json!({"method": "session/update", "params": {"sessionId": "s", "update": fields}})
}

fn text(text: &str) -> Value {
    update(
        "agent_message_chunk",
        json!({"content": {"type": "text", "text": text}}),
    )
}

fn command(id: &str) -> Value {
    let input = json!({"command": "ls"});
    let call = json!({"toolCallId": id, "title": "bash", "kind": "execute", "rawInput": input});
    update("tool_call", call)
}

fn result(id: &str, status: &str, text: &str) -> Value {
    let content = json!([{"type": "content", "content": {"type": "text", "text": text}}]);
    update(
        "tool_call_update",
        json!({"toolCallId": id, "status": status, "content": content}),
    )
}

fn permission(call: Value) -> Value {
    let kinds = ["allow_always", "allow_once", "reject_always", "reject_once"];
    let options = kinds.map(|kind| json!({"optionId": kind, "kind": kind}));
    let params = json!({"sessionId": "s", "toolCall": call, "options": options});
    json!({"id": "p", "method": "session/request_permission", "params": params})
}

/// A notification from OpenCode's plugin.
fn report(name: &str, params: Value) -> Value {
    json!({"method": format!("_runwarden/{name}"), "params": params})
}

fn says(end: &Value, words: &str) -> bool {
    end["message"]
        .as_str()
        .is_some_and(|message| message.contains(words))
}
