//! What Codex asks of its client, and the form in which it wants each answer.

use std::collections::BTreeMap;

use runwarden::protocol::{Json, scan::Node};
use serde_json::{Map, Value, json};

use crate::agents::{
    Answer, Prompt,
    codex::items::{COMMAND, FILE_CHANGE, mcp_name, present},
    wiring::SERVER,
};

/// What has to be remembered of a request in order to answer it.
pub enum Request {
    /// To run a command or to change files.
    Decision,
    /// To widen the sandbox by these permissions.
    Grant(Json),
    /// To call a tool of this MCP server.
    McpCall {
        server: String,
    },
    /// An MCP server's form, with the schemas of its fields.
    Form(Map<String, Value>),
    Questions(Vec<Question>),
}

pub struct Question {
    id: String,
    text: String,
}

impl Request {
    /// `changes` are those of the item that the request is about, since the request lacks them.
    pub fn read(method: &str, params: Node<'_>, changes: Option<&Json>) -> Option<(Self, Prompt)> {
        let member = |key| (key, params.get(key));
        let permission = |name: &str, args: BTreeMap<&str, Node<'_>>| Prompt::Permission {
            name: name.to_owned(),
            args: Json::of(&args),
        };
        Some(match method {
            "item/commandExecution/requestApproval" => {
                let keys = [
                    "command",
                    "cwd",
                    "reason",
                    "networkApprovalContext",
                    "additionalPermissions",
                ];
                let args = present(keys.map(member));
                (Self::Decision, permission(COMMAND, args))
            }
            "item/fileChange/requestApproval" => {
                let changes = changes.and_then(|changes| Node::parse(changes.as_str()));
                let changes = ("changes", changes.unwrap_or_default());
                let args = present([changes, member("reason"), member("grantRoot")]);
                (Self::Decision, permission(FILE_CHANGE, args))
            }
            "item/permissions/requestApproval" => {
                let request = Self::Grant(Json::of(&params.get("permissions")));
                let args = present(["permissions", "cwd", "reason"].map(member));
                (request, permission("request_permissions", args))
            }
            "item/tool/requestUserInput" => {
                let questions = params.get("questions").items();
                let request = Self::Questions(questions.into_iter().map(Question::read).collect());
                let args = Json::of(&present([member("questions")]));
                (request, Prompt::Question { args })
            }
            "mcpServer/elicitation/request" => Self::read_elicitation(params),
            _ => return None,
        })
    }

    /// Codex sends its own approvals of MCP calls by the same route as the servers' forms.
    fn read_elicitation(params: Node<'_>) -> (Self, Prompt) {
        let [server, meta, schema] = params.pick(["serverName", "_meta", "requestedSchema"]);
        let [kind, tool, args] = meta.pick(["codex_approval_kind", "tool_name", "tool_params"]);
        if kind.text() == "mcp_tool_call" {
            let name = mcp_name(server, tool);
            let server = server.text().into_owned();
            let args = if args.is_null() {
                Json::of(&Map::new())
            } else {
                Json::of(&args)
            };
            return (Self::McpCall { server }, Prompt::Permission { name, args });
        }
        let fields = schema.get("properties").raw().parse().unwrap_or_default();
        let keys = ["serverName", "message", "requestedSchema", "url"];
        let args = Json::of(&present(keys.map(|key| (key, params.get(key)))));
        (Self::Form(fields), Prompt::Question { args })
    }

    pub fn is_for_bridge(&self) -> bool {
        matches!(self, Self::McpCall { server } if server == SERVER)
    }

    /// The result to send. `None` if the answer is a reply that does not fit the form.
    pub fn result(&self, answer: &Answer) -> Option<Value> {
        let verdict = match answer {
            Answer::Allow => "accept",
            Answer::Cancel => "cancel",
            Answer::Deny(_) | Answer::Reply(_) => "decline",
        };
        Some(match (self, answer) {
            (Self::Decision, _) => json!({"decision": verdict}),
            (Self::Grant(permissions), Answer::Allow) => {
                json!({"permissions": value_of(permissions), "scope": "turn"})
            }
            (Self::Grant(_), _) => json!({"permissions": {}, "scope": "turn"}),
            (Self::Form(fields), Answer::Reply(reply)) => {
                json!({"action": "accept", "content": fill_in(fields, value_of(reply))?})
            }
            (Self::McpCall { .. } | Self::Form(_), Answer::Allow) => {
                json!({"action": verdict, "content": {}})
            }
            (Self::McpCall { .. } | Self::Form(_), _) => json!({"action": verdict}),
            (Self::Questions(questions), Answer::Reply(reply)) => {
                json!({"answers": answers(questions, &value_of(reply))})
            }
            (Self::Questions(_), _) => json!({"answers": {}}),
        })
    }
}

impl Question {
    fn read(question: Node<'_>) -> Self {
        let [id, text] = question.pick(["id", "question"]).map(Node::text);
        Self {
            id: id.into_owned(),
            text: text.into_owned(),
        }
    }

    fn is_named(&self, key: &str) -> bool {
        key == self.id || key == self.text
    }
}

fn value_of(json: &Json) -> Value {
    json.parse().unwrap_or_else(|_| json.as_str().into())
}

/// An object whose keys are all ids or texts of questions answers each by itself. Any other reply
/// goes whole to every question, so that the model sees all of it.
fn answers(questions: &[Question], reply: &Value) -> Map<String, Value> {
    let is_known = |key: &String| questions.iter().any(|question| question.is_named(key));
    let by_name = reply.as_object().filter(|map| map.keys().all(is_known));
    let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    let answer = |question: &Question| {
        let own = match by_name {
            Some(map) => map.iter().find(|(key, _)| question.is_named(key))?.1,
            None => reply,
        };
        let choices: Vec<_> = match own {
            Value::Array(choices) => choices.iter().map(text).collect(),
            one => vec![text(one)],
        };
        Some((question.id.clone(), json!({"answers": choices})))
    };
    questions.iter().filter_map(answer).collect()
}

/// A form takes an object. A person types text, which may be that object's JSON, or the value of
/// the form's only field.
fn fill_in(fields: &Map<String, Value>, reply: Value) -> Option<Value> {
    let parsed = reply.as_str().and_then(|text| text.parse().ok());
    let parsed: Value = parsed.unwrap_or_else(|| reply.clone());
    match Vec::from_iter(fields)[..] {
        _ if parsed.is_object() => Some(parsed),
        [(name, schema)] if schema["type"] == "string" => Some(json!({name: reply})),
        [(name, _)] => Some(json!({name: parsed})),
        _ => None,
    }
}
