//! The two-way driver for Codex.

mod prompts;
mod recorded;
mod starting;
mod turns;
mod usage;

use serde_json::{Value, json};

use super::stand_in::StandIn;
use crate::agents::{Agent, Cli, Permissions};

fn codex(args: &[&str]) -> Agent {
    Agent::Known {
        cli: Cli::Codex,
        args: args.iter().map(Into::into).collect(),
    }
}

/// The only line that the agent has been written, which must have this method.
#[track_caller]
fn written(agent: &mut StandIn, method: &str) -> Value {
    let mut lines = agent.stdin();
    lines.retain(|line| line["method"] != "initialized");
    let methods: Vec<_> = lines.iter().map(|line| &line["method"]).collect();
    assert_eq!(methods, [method]);
    lines.remove(0)
}

/// Answers that line, and returns its `params`.
#[track_caller]
fn accept(agent: &mut StandIn, method: &str, result: Value) -> Value {
    let request = written(agent, method);
    agent.prints([json!({"id": request["id"], "result": result})]);
    request["params"].clone()
}

#[track_caller]
fn refuse(agent: &mut StandIn, method: &str, message: &str) {
    let id = &written(agent, method)["id"];
    agent.prints([json!({"id": id, "error": {"code": -32600, "message": message}})]);
}

/// A notification about the thread `t` and its turn `1`, unless `params` say otherwise.
fn notice(method: &str, mut params: Value) -> Value {
    let members = params.as_object_mut().unwrap();
    members.entry("threadId").or_insert("t".into());
    members.entry("turnId").or_insert("1".into());
    json!({"method": method, "params": params})
}

fn turn_started(id: &str) -> Value {
    notice("turn/started", json!({"turn": {"id": id}}))
}

fn turn_completed(status: &str) -> Value {
    notice("turn/completed", json!({"turn": {"status": status}}))
}

/// Codex takes the input in these `params` into its conversation.
fn consumed(params: &Value) -> Value {
    let item = json!({"type": "userMessage", "clientId": params["clientUserMessageId"]});
    notice("item/started", json!({"item": item}))
}

fn command(method: &str, status: &str) -> Value {
    let item = json!({"type": "commandExecution", "id": "c", "command": "make", "status": status});
    notice(method, json!({"item": item}))
}

fn ready(permissions: Permissions) -> StandIn {
    let mut agent = StandIn::two_way(&codex(&[]), permissions, None);
    accept(&mut agent, "initialize", json!({}));
    accept(&mut agent, "thread/start", json!({"thread": {"id": "t"}}));
    agent
}

fn in_turn(permissions: Permissions) -> StandIn {
    let mut agent = ready(permissions);
    let input = accept(&mut agent, "turn/start", json!({}));
    agent.prints([turn_started("1"), consumed(&input)]);
    agent
}
