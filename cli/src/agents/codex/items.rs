//! Tool calls and token counts. `codex exec` spells their names in snake case and `codex app-server`
//! in camel case, and both become the same events.

use std::collections::BTreeMap;

use runwarden::protocol::{Json, ag_ui::Span, scan::Node};

use crate::{
    agents::driver::{PERMISSION_DENIED, content_text},
    events::{Events, ToolStatus, Usage},
};

pub const COMMAND: &str = "command_execution";
pub const FILE_CHANGE: &str = "file_change";
const COLLAB: &str = "collab_tool_call";
const WEB_SEARCH: &str = "web_search";

/// An item that is a tool call.
pub struct Call<'a> {
    item: Node<'a>,
    name: String,
    args: Json,
}

impl<'a> Call<'a> {
    /// A `todo_list` is not treated as a call, because it stays open for the whole turn.
    pub fn read(item: Node<'a>) -> Option<Self> {
        let member = |key| (key, item.get(key));
        let (name, args) = match &*item.get("type").text() {
            COMMAND | "commandExecution" => (COMMAND, Json::of(&present([member("command")]))),
            FILE_CHANGE | "fileChange" => {
                let args = BTreeMap::from([("changes", changes(item))]);
                (FILE_CHANGE, Json::of(&args))
            }
            WEB_SEARCH | "webSearch" => (
                WEB_SEARCH,
                Json::of(&present(["query", "action"].map(member))),
            ),
            COLLAB | "collabAgentToolCall" => {
                let agents = either(item, ["receiver_thread_ids", "receiverThreadIds"]);
                let args = present([member("tool"), member("prompt"), ("agents", agents)]);
                (COLLAB, Json::of(&args))
            }
            "mcp_tool_call" | "mcpToolCall" => {
                let [server, tool, args] = item.pick(["server", "tool", "arguments"]);
                let name = mcp_name(server, tool);
                // Codex has `null` for a call without arguments.
                let args = if args.is_null() {
                    Json::of(&present([]))
                } else {
                    Json::of(&args)
                };
                return Some(Self { item, name, args });
            }
            _ => return None,
        };
        let name = name.to_owned();
        Some(Self { item, name, args })
    }

    /// Writes the call, unless it is open already. A search's query is known only at its end.
    pub fn start(&self, events: &mut Events) {
        if !self.is_open(events) {
            events.start_call(&self.id(events), &self.name);
        }
        if self.name != WEB_SEARCH {
            self.write_args(events);
        }
    }

    fn write_args(&self, events: &mut Events) {
        let id = events.latest_call(&self.id(events));
        let Some(id) = id
            .filter(|id| events.is_taking_arguments(id))
            .map(str::to_owned)
        else {
            return;
        };
        // `codex exec` names the files that an edit changes, but does not say how.
        let changes = self.item.get("changes").items();
        if changes.iter().any(|change| change.get("diff").is_null()) {
            events.summarise_args(&id, self.args.as_str());
        } else {
            events.add(Span::Args, &id, self.args.as_str());
            events.end(Span::Args, &id);
        }
    }

    pub fn is_open(&self, events: &Events) -> bool {
        events.latest_call(&self.id(events)).is_some()
    }

    pub fn complete(&self, events: &mut Events) {
        self.start(events);
        self.write_args(events);
        events.tool_result(&self.id(events), &self.result_text(), self.status());
    }

    pub fn warn_if_declined(&self, events: &mut Events) {
        if self.item.get("status").text() == "declined" {
            let message = format!(
                "codex was not allowed to use {}: {}",
                self.name,
                self.args.as_str()
            );
            events.warn(PERMISSION_DENIED, &message);
        }
    }

    fn id(&self, events: &Events) -> String {
        events.scoped_id(&self.item.get("id").text())
    }

    fn exit_code(&self) -> &'a str {
        either(self.item, ["exit_code", "exitCode"]).raw()
    }

    fn status(&self) -> ToolStatus {
        let [status, error] = self.item.pick(["status", "error"]);
        let has_failed = !error.is_null() || matches!(&*status.text(), "failed" | "declined");
        ToolStatus::of(has_failed, self.exit_code())
    }

    fn result_text(&self) -> String {
        let [result, error, status] = self.item.pick(["result", "error", "status"]);
        if let Some(message) = error.get("message").string() {
            return message.into_owned();
        }
        if self.name == COMMAND {
            let output = either(self.item, ["aggregated_output", "aggregatedOutput"]).text();
            return match self.exit_code() {
                "0" => output.into_owned(),
                "null" => format!("{output}[{}]", status.text()),
                code => format!("{output}[exit code {code}]"),
            };
        }
        // Each subagent that is started has the same status, so only this tells two results apart.
        let agents = either(self.item, ["agents_states", "agentsStates"]);
        if !agents.is_null() {
            return agents.text().into_owned();
        }
        if result.is_null() {
            return status.text().into_owned();
        }
        match content_text(result.get("content")) {
            text if text.is_empty() => either(result, ["structured_content", "structuredContent"])
                .text()
                .into_owned(),
            text => text,
        }
    }
}

pub fn mcp_name(server: Node<'_>, tool: Node<'_>) -> String {
    format!("mcp__{}__{}", server.text(), tool.text())
}

/// The files that an item changes. The app server's `"kind": {"type": "add"}` becomes the
/// `"kind": "add"` of `codex exec`.
pub fn changes(item: Node<'_>) -> Json {
    let flatten = |change| {
        let [path, kind, diff] = Node::pick(change, ["path", "kind", "diff"]);
        let [inner, moved_to] = kind.pick(["type", "move_path"]);
        present([
            ("path", path),
            ("kind", if inner.is_null() { kind } else { inner }),
            ("diff", diff),
            ("movePath", moved_to),
        ])
    };
    let changes = item.get("changes").items().into_iter().map(flatten);
    Json::of(&changes.collect::<Vec<_>>())
}

/// The members that are not `null`.
pub fn present<'a, const N: usize>(
    members: [(&'static str, Node<'a>); N],
) -> BTreeMap<&'static str, Node<'a>> {
    let members = members.into_iter();
    members.filter(|(_, value)| !value.is_null()).collect()
}

pub fn read_usage(counts: Node<'_>) -> Option<Usage> {
    let [input, read, written, output, reasoning] = [
        ["input_tokens", "inputTokens"],
        ["cached_input_tokens", "cachedInputTokens"],
        ["cache_write_input_tokens", "cacheWriteInputTokens"],
        ["output_tokens", "outputTokens"],
        ["reasoning_output_tokens", "reasoningOutputTokens"],
    ]
    .map(|spellings| either(counts, spellings).count());
    let mut usage = Usage::default();
    let fresh = input.saturating_sub(read).saturating_sub(written);
    usage.add_input(fresh, read, written);
    usage.add_output(output, reasoning);
    counts.raw().starts_with('{').then_some(usage)
}

fn either<'a>(object: Node<'a>, spellings: [&str; 2]) -> Node<'a> {
    let [snake, camel] = object.pick(spellings);
    if snake.is_null() { camel } else { snake }
}
