//! The requests of Codex's that wait for an answer.

use std::collections::{BTreeMap, BTreeSet};

use runwarden::protocol::{Json, scan::Node};

use super::requests::Request;
use crate::{
    agents::{
        Answer, PromptId,
        codex::items::changes,
        driver::{Outputs, PROTOCOL},
        rpc::RequestId,
    },
    events::Events,
};

/// The id of a thread, and that of an item in it. Subagents have threads of their own.
type ItemKey = (String, String);

#[derive(Default)]
pub struct Prompts {
    open: BTreeMap<PromptId, Waiting>,
    /// What each unfinished item of file changes would change.
    changes: BTreeMap<ItemKey, Json>,
    /// The unfinished items that Codex has asked about.
    asked: BTreeSet<ItemKey>,
}

pub struct Waiting {
    id: RequestId,
    request: Request,
    pub thread: String,
}

impl Prompts {
    pub fn handle_request(
        &mut self,
        id: RequestId,
        method: &str,
        params: Node<'_>,
        events: &mut Events,
        outputs: &mut Outputs,
    ) {
        let key = key(params, params.get("itemId"));
        let Some((request, prompt)) = Request::read(method, params, self.changes.get(&key)) else {
            let message = format!("codex sent a request that is not known here: {method}");
            events.warn(PROTOCOL, &message);
            return outputs.write_stdin(id.refuse_unknown());
        };
        let waiting = Waiting {
            id,
            request,
            thread: key.0.clone(),
        };
        if waiting.request.is_for_bridge() {
            return outputs.write_stdin(waiting.response(&Answer::Allow, events));
        }
        self.asked.insert(key);
        self.open.insert(outputs.ask(prompt, events), waiting);
    }

    pub fn handle_item_started(&mut self, params: Node<'_>) {
        let item = params.get("item");
        if item.get("type").text() == "fileChange" {
            let key = key(params, item.get("id"));
            self.changes.insert(key, changes(item));
        }
    }

    /// Returns whether Codex had asked about the item.
    pub fn handle_item_completed(&mut self, params: Node<'_>) -> bool {
        let key = key(params, params.get("item").get("id"));
        self.changes.remove(&key);
        self.asked.remove(&key)
    }

    /// Codex no longer waits for the answer to a request.
    pub fn handle_resolved(&mut self, params: Node<'_>, outputs: &mut Outputs) {
        let id = RequestId::of(params.get("requestId"));
        for (prompt, _) in self.open.extract_if(.., |_, waiting| waiting.id == id) {
            outputs.withdraw(&prompt);
        }
    }

    pub fn take(&mut self, prompt: &PromptId) -> Option<Waiting> {
        self.open.remove(prompt)
    }

    /// The turn is over. The requests are still answered, since a subagent's would wait for ever.
    pub fn withdraw_all(&mut self, events: &mut Events, outputs: &mut Outputs) {
        for (prompt, waiting) in std::mem::take(&mut self.open) {
            outputs.withdraw(&prompt);
            outputs.write_stdin(waiting.response(&Answer::Cancel, events));
        }
    }
}

impl Waiting {
    /// The line that gives Codex this answer.
    pub fn response(&self, answer: &Answer, events: &mut Events) -> String {
        let result = self.request.result(answer).or_else(|| {
            let message = "the answer to an MCP server's form must be a JSON object with the \
                form's fields, so the form was cancelled";
            events.warn("answer.invalid", message);
            self.request.result(&Answer::Cancel)
        });
        self.id.respond(result)
    }
}

fn key(params: Node<'_>, item: Node<'_>) -> ItemKey {
    let thread = params.get("threadId").text();
    (thread.into_owned(), item.text().into_owned())
}
