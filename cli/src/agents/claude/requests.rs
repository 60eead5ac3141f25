//! What Claude Code asks of the supervisor: permissions, and questions for the user.

use std::collections::BTreeMap;

use runwarden::protocol::{Json, scan::Node};
use serde_json::{Value, json};

use super::name;
use crate::{
    agents::{
        driver::{Outputs, PROTOCOL},
        two_way::{Answer, Prompt, PromptId},
        wiring::SERVER,
    },
    events::Events,
};

const QUESTION_TOOL: &str = "AskUserQuestion";

#[derive(Default)]
pub struct Requests {
    open: BTreeMap<PromptId, Request>,
}

struct Request {
    id: String,
    /// The tool's input, if it is a question. The answer must repeat it.
    question: Option<Json>,
}

impl Requests {
    /// Takes a `control_request`.
    pub fn open(&mut self, line: Node<'_>, events: &mut Events, outputs: &mut Outputs) {
        let [id, request] = line.pick(["request_id", "request"]);
        let [kind, tool, input] = request.pick(["subtype", "tool_name", "input"]);
        let id = name(id);
        if kind.text() != "can_use_tool" {
            let error = format!("Runwarden does not know the request `{}`", name(kind));
            events.warn(PROTOCOL, &error);
            let response = json!({"subtype": "error", "request_id": id, "error": error});
            return outputs.write_line(&json!({"type": "control_response", "response": response}));
        }
        let tool = name(tool);
        if is_bridge_tool(&tool) {
            return respond(&id, allowed(json!({})), outputs);
        }
        let args = Json::of(&input);
        let question = (tool == QUESTION_TOOL).then(|| args.clone());
        let prompt = match question {
            Some(_) => Prompt::Question { args },
            None => Prompt::Permission { name: tool, args },
        };
        self.open
            .insert(outputs.ask(prompt, events), Request { id, question });
    }

    /// Takes a `control_cancel_request`.
    pub fn cancel(&mut self, line: Node<'_>, outputs: &mut Outputs) {
        let id = name(line.get("request_id"));
        for (prompt, _) in self.open.extract_if(.., |_, request| request.id == id) {
            outputs.withdraw(&prompt);
        }
    }

    pub fn answer(&mut self, prompt: &PromptId, answer: Answer, outputs: &mut Outputs) {
        let Some(request) = self.open.remove(prompt) else {
            return;
        };
        let response = match (answer, request.question) {
            (Answer::Reply(reply), Some(question)) => allowed(with_answers(&question, &reply)),
            // An empty input leaves the tool's own as it is. Our copy of a huge one has been cut.
            (Answer::Allow | Answer::Reply(_), _) => allowed(json!({})),
            (Answer::Deny(reason), _) => denied(&reason),
            (Answer::Cancel, _) => denied("The turn was interrupted."),
        };
        respond(&request.id, response, outputs);
    }
}

/// Claude names a tool `mcp__SERVER__TOOL`. A name that could be another server's, such as one called
/// `runwarden__x`, is asked about like any other.
fn is_bridge_tool(name: &str) -> bool {
    let tool = name.strip_prefix(&format!("mcp__{SERVER}__"));
    tool.is_some_and(|tool| !tool.starts_with('_') && !tool.contains("__"))
}

fn allowed(input: Value) -> Value {
    json!({"behavior": "allow", "updatedInput": input})
}

fn denied(reason: &str) -> Value {
    json!({"behavior": "deny", "message": reason})
}

fn respond(id: &str, response: Value, outputs: &mut Outputs) {
    let response = json!({"subtype": "success", "request_id": id, "response": response});
    outputs.write_line(&json!({"type": "control_response", "response": response}));
}

/// Claude asks up to four questions at once, and wants the answers by the questions' text.
fn with_answers(input: &Json, reply: &Json) -> Value {
    let questions = Node::parse(input.as_str()).unwrap_or_default();
    let questions = questions.get("questions").items();
    let reply = Node::parse(reply.as_str()).unwrap_or_default();
    let reply = Some(reply.get("answers"))
        .filter(|answers| !answers.is_null())
        .unwrap_or(reply);
    // A reply that cannot be shared out answers every question, so that none of it is lost.
    let shares = share_out(&questions, reply).unwrap_or_else(|| vec![reply; questions.len()]);
    let answers = questions.iter().zip(shares);
    let answers = answers.filter(|(_, share)| !share.is_null());
    let answers = answers.map(|(question, share)| (question.get("question").text(), words(share)));
    let mut input: serde_json::Map<_, _> = input.parse().unwrap_or_default();
    input.insert("answers".to_owned(), answers.collect());
    input.into()
}

/// Each question's part of an array in their order, or of an object by their text or header.
fn share_out<'a>(questions: &[Node<'_>], reply: Node<'a>) -> Option<Vec<Node<'a>>> {
    if reply.is_array() {
        return Some(reply.items()).filter(|items| items.len() == questions.len());
    }
    let mut shares = vec![Node::default(); questions.len()];
    let mut all_match = true;
    let is_object = Node::scan(reply.raw(), |key, share| {
        let mut labels = questions.iter().map(|one| one.pick(["question", "header"]));
        match labels.position(|labels| labels.iter().any(|label| label.text() == key)) {
            Some(index) => shares[index] = share,
            None => all_match = false,
        }
    });
    (is_object && all_match).then_some(shares)
}

fn words(answer: Node<'_>) -> String {
    if answer.is_array() {
        Vec::from_iter(answer.items().into_iter().map(Node::text)).join(", ")
    } else {
        answer.text().into_owned()
    }
}
