//! The tool calls that are open. An update has only what has changed, so the rest is kept here.

use runwarden::protocol::{
    ag_ui::{NAME_BYTES, Span},
    scan::Node,
};
use serde_json::{Map, Value};

use super::{
    kind::Kind,
    opencode::REFUSED_BY_RULE,
    permissions::{Wish, is_bridge_tool, stated_name},
    reply::block_text,
};
use crate::{
    agents::{driver::PERMISSION_DENIED, wiring::HostTools},
    events::{Events, ToolStatus, clip},
};

/// With this many calls open, the oldest is given up, so that memory stays bounded.
const MOST_OPEN: usize = 256;
/// What Gemini says of a command, a request for permission and any other tool that a cancel stopped.
const STOPPED: [&str; 3] = ["cancelled by user", "canceled by the user", "aborted"];

pub struct Calls {
    host_tools: HostTools,
    /// Oldest first.
    open: Vec<Call>,
}

struct Call {
    given_id: String,
    log_id: String,
    name: String,
    args: Map<String, Value>,
    /// False while `args` has no more than a description of the call.
    has_whole_args: bool,
    /// The output so far.
    content: String,
    /// What its announcement showed, if anything.
    is_bridge_tool: Option<bool>,
    is_refused: bool,
}

impl Calls {
    pub fn new(host_tools: HostTools) -> Self {
        Self {
            host_tools,
            open: Vec::new(),
        }
    }

    pub fn is_any_open(&self) -> bool {
        !self.open.is_empty()
    }

    fn position(&self, given_id: &str) -> Option<usize> {
        self.open.iter().position(|call| call.given_id == given_id)
    }

    /// Whether an update starts a call. `None` if it belongs to no call at all.
    pub fn is_new(&self, update: Node<'_>) -> Option<bool> {
        let [id, name, title] = update.pick(["toolCallId", "sessionUpdate", "title"]);
        let is_new = self.position(&given_id(id)?).is_none();
        // Some agents announce a call with an update. One with no title is late for a call that ended.
        (!is_new || name.text() == "tool_call" || title.is_string()).then_some(is_new)
    }

    /// Takes a `tool_call` or a `tool_call_update`. True if it shows that a cancel stopped the tool.
    pub fn update(
        &mut self,
        update: Node<'_>,
        agent: Kind,
        is_cancelled: bool,
        events: &mut Events,
    ) -> Option<bool> {
        let [id, status, input, content, output] =
            update.pick(["toolCallId", "status", "rawInput", "content", "rawOutput"]);
        let id = given_id(id)?;
        let index = self
            .position(&id)
            .unwrap_or_else(|| self.start(&id, update, agent, events));
        let call = &mut self.open[index];
        if !input.is_null() {
            call.args = raw_input(input);
            // OpenCode sends an empty input while the model is still writing it.
            call.has_whole_args =
                !(agent == Kind::Opencode && status.text() == "pending" && call.args.is_empty());
        }
        if content.is_array() {
            call.content = content_text(content);
        }
        let status = status.text();
        let is_pending = matches!(&*status, "pending" | "");
        // OpenCode announces a call while the model is still writing its arguments.
        if !is_pending || (agent != Kind::Opencode && !call.args.is_empty()) {
            call.write_args(events);
        }
        if !matches!(&*status, "completed" | "failed") {
            return Some(false);
        }

        let mut call = self.open.remove(index);
        if call.content.is_empty() {
            call.content = output.text().into_owned();
        }
        if call.content.starts_with(REFUSED_BY_RULE) && status == "failed" {
            let args = Value::from(call.args);
            let message = format!("the agent was not allowed to use {}: {args}", call.name);
            events.warn(PERMISSION_DENIED, &message);
        }
        let code = output.get("metadata").get("exit").raw();
        // Gemini and OpenCode call a command that they have killed "completed".
        let has_failed = status == "failed" || is_cancelled || call.is_refused;
        events.tool_result(&id, &call.content, ToolStatus::of(has_failed, code));
        let is_stopped = STOPPED.iter().any(|words| call.content.contains(words));
        Some(is_cancelled && is_stopped && !call.is_refused)
    }

    /// Returns the new call's index.
    fn start(&mut self, id: &str, update: Node<'_>, agent: Kind, events: &mut Events) -> usize {
        if self.open.len() >= MOST_OPEN {
            self.open.remove(0).abandon(events);
        }
        let name = name(update, agent);
        self.open.push(Call {
            given_id: id.to_owned(),
            log_id: events.start_call(id, &name),
            args: description(update, &name),
            has_whole_args: agent == Kind::Gemini && update.get("kind").text() == "execute",
            name,
            content: String::new(),
            is_bridge_tool: is_bridge_tool(update, agent, &self.host_tools),
            is_refused: false,
        });
        self.open.len() - 1
    }

    /// What a request for permission asks for. Its `toolCall` may have no more than an id.
    pub fn wish(&mut self, asked: Node<'_>, agent: Kind, events: &mut Events) -> Wish {
        let [id, input, content] = asked.pick(["toolCallId", "rawInput", "content"]);
        let index = given_id(id).and_then(|id| self.position(&id));
        let call = index.map(|index| &self.open[index]);
        let name = call.map_or_else(|| name(asked, agent), |call| call.name.clone());
        let mut args = call.map(|call| call.args.clone()).unwrap_or_default();
        if input.is_null() {
            args.extend(description(asked, &name));
            // Without the arguments, only this shows what an edit would change.
            if let Ok(content @ Value::Array(_)) = content.raw().parse() {
                args.entry("content").or_insert(content);
            }
        } else {
            args.extend(raw_input(input));
        }
        if let Some(call) = call.filter(|call| agent != Kind::Opencode || !call.args.is_empty()) {
            call.write_args(events);
        }
        let signs = [
            call.and_then(|call| call.is_bridge_tool),
            is_bridge_tool(asked, agent, &self.host_tools),
        ];
        let is_for_bridge = signs.contains(&Some(true)) && !signs.contains(&Some(false));
        Wish::new(&name, args, is_for_bridge)
    }

    pub fn note_refusal(&mut self, given_id: &str) {
        if let Some(index) = self.position(given_id) {
            self.open[index].is_refused = true;
        }
    }

    /// The turn has ended, so the calls that are still open will get no result.
    pub fn abandon(&mut self, events: &mut Events) {
        self.open.drain(..).for_each(|call| call.abandon(events));
    }
}

impl Call {
    fn write_args(&self, events: &mut Events) {
        if !events.is_taking_arguments(&self.log_id) {
            return;
        }
        let args = Value::from(self.args.clone()).to_string();
        if self.has_whole_args {
            events.add(Span::Args, &self.log_id, &args);
            events.end(Span::Args, &self.log_id);
        } else if !self.args.is_empty() {
            events.summarise_args(&self.log_id, &args);
        }
    }

    fn abandon(self, events: &mut Events) {
        self.write_args(events);
        let content = "The agent reported no result for this call.";
        events.tool_result(&self.given_id, content, ToolStatus::Failed);
    }
}

fn given_id(id: Node<'_>) -> Option<String> {
    let id = id.string().filter(|id| !id.is_empty())?;
    Some(clip(&id, NAME_BYTES).into_owned())
}

/// The protocol gives a call only a title, for people to read. OpenCode's first is the tool's name.
fn name(call: Node<'_>, agent: Kind) -> String {
    let [id, title, kind] = call.pick(["toolCallId", "title", "kind"]);
    let id = id.text();
    // Gemini's ids start with the name.
    let in_id = id.split_once("__").filter(|_| agent == Kind::Gemini);
    let names = [
        stated_name(call),
        in_id.map(|(name, _)| name.into()),
        title.string(),
        kind.string(),
    ];
    let name = names
        .into_iter()
        .flatten()
        .find(|name| !name.trim().is_empty());
    clip(name.as_deref().unwrap_or("tool"), NAME_BYTES).into_owned()
}

/// What stands in for the arguments of an agent that sends none. Gemini's title is the command.
fn description(call: Node<'_>, name: &str) -> Map<String, Value> {
    let title = call.get("title").string().filter(|title| title != name);
    Map::from_iter(title.map(|title| ("title".to_owned(), title.into())))
}

fn raw_input(input: Node<'_>) -> Map<String, Value> {
    serde_json::from_str(input.raw())
        .unwrap_or_else(|_| Map::from_iter([("input".to_owned(), input.text().into())]))
}

/// The text of a call's content, and the JSON of anything else in it, such as a diff.
fn content_text(content: Node<'_>) -> String {
    let items = content.items().into_iter();
    let texts = items.map(|item| block_text(item.get("content")).unwrap_or_else(|| item.text()));
    Vec::from_iter(texts).join("\n")
}
