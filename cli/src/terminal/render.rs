//! AG-UI events as readable text.

use std::collections::BTreeMap;

use runwarden::protocol::{Json, PROCESSES_EVENT, RECEIPT_EVENT, USAGE_EVENT, scan::Node};

use super::{
    content::content_text,
    text::{one_line, safe},
};

pub const CALL_EVENT: &str = "runwarden.call";
pub const MESSAGE_EVENT: &str = "runwarden.message";

const BLOCK_LINES: usize = 6;
const LINE_CHARS: usize = 200;
/// How much of a message is quoted when its state changes.
const EXCERPT_CHARS: usize = 60;

/// Turns a run's events, in order, into text that is safe for a terminal.
#[derive(Default)]
pub struct Renderer {
    /// The message or tool call whose line is unfinished.
    open: Option<String>,
    /// How many characters of a tool call's arguments that line shows.
    args_shown: usize,
    /// The start of each message that is not yet delivered, by id. Only its first event has its text.
    excerpts: BTreeMap<String, String>,
}

impl Renderer {
    /// Adds the readable form of one event, given as JSON, to `out`. It may leave a line unfinished.
    pub fn render(&mut self, event: &str, out: &mut String) {
        let keys = [
            "type",
            "messageId",
            "toolCallId",
            "toolCallName",
            "delta",
            "name",
            "value",
        ];
        let Some([kind, message, tool, tool_name, delta, name, value]) =
            Node::pick_from(event, keys)
        else {
            return self.line(&clip(event), out);
        };
        let text = |key| Node::parse(event).unwrap_or_default().get(key).text();
        match &*kind.text() {
            "TEXT_MESSAGE_CONTENT" | "TEXT_MESSAGE_CHUNK" => {
                self.delta(&message.text(), "", &delta.text(), out);
            }
            "REASONING_MESSAGE_CONTENT" | "REASONING_MESSAGE_CHUNK" => {
                self.delta(&message.text(), "(thinking) ", &delta.text(), out);
            }
            "TOOL_CALL_START" | "TOOL_CALL_CHUNK" | "TOOL_CALL_ARGS" => {
                if let Some(name) = tool_name.string() {
                    self.finish(out);
                    out.push_str(&format!("→ {} ", clip(&name)));
                    self.open = Some(tool.text().into_owned());
                    self.args_shown = 0;
                }
                if self.continues(&tool.text()) {
                    self.args(&delta.text(), out);
                }
            }
            "TOOL_CALL_RESULT" => self.block("←", &text("content"), out),
            "TEXT_MESSAGE_END" | "REASONING_MESSAGE_END" | "TOOL_CALL_END" => self.finish(out),
            "STEP_STARTED" => self.line(&format!("▸ {}", clip(&text("stepName"))), out),
            "RUN_FINISHED" => self.line("✓ finished", out),
            "RUN_ERROR" => self.line(&format!("✗ {}: {}", text("code"), text("message")), out),
            "CUSTOM" => self.custom(&name.text(), value, out),
            "RUN_STARTED"
            | "STEP_FINISHED"
            | "TEXT_MESSAGE_START"
            | "REASONING_START"
            | "REASONING_MESSAGE_START"
            | "REASONING_END" => {}
            other => self.line(&format!("· {}", clip(other)), out),
        }
    }

    /// Adds the run's opening message, which is no event.
    pub fn prompt(&mut self, content: &Json, out: &mut String) {
        self.block("» prompt:", &content_text(content.as_str()), out);
    }

    /// Ends an unfinished line.
    pub fn finish(&mut self, out: &mut String) {
        if self.open.take().is_some() {
            out.push('\n');
        }
    }

    fn line(&mut self, line: &str, out: &mut String) {
        self.finish(out);
        out.push_str(&safe(line));
        out.push('\n');
    }

    /// A chunk without an id continues whatever is open.
    fn continues(&self, id: &str) -> bool {
        let open = self.open.as_deref();
        open.is_some_and(|open| id.is_empty() || open == id)
    }

    fn delta(&mut self, id: &str, label: &str, delta: &str, out: &mut String) {
        if delta.is_empty() {
            return;
        }
        if !self.continues(id) {
            self.finish(out);
            out.push_str(label);
        }
        out.push_str(&safe(delta));
        self.open = (!delta.ends_with('\n')).then(|| id.to_owned());
    }

    fn args(&mut self, delta: &str, out: &mut String) {
        let Some(room) = LINE_CHARS.checked_sub(self.args_shown) else {
            return;
        };
        let shown: String = delta.chars().take(room).collect();
        out.push_str(&safe(&shown).replace('\n', " "));
        self.args_shown += delta.chars().take(room + 1).count();
        if self.args_shown > LINE_CHARS {
            out.push('…');
        }
    }

    /// The first lines of a text.
    fn block(&mut self, label: &str, content: &str, out: &mut String) {
        let mut lines = content.lines();
        self.line(
            &format!("{label} {}", clip(lines.next().unwrap_or(""))),
            out,
        );
        for line in lines.by_ref().take(BLOCK_LINES - 1) {
            self.line(&format!("  {}", clip(line)), out);
        }
        match lines.count() {
            0 => {}
            more => self.line(&format!("  … {more} more lines"), out),
        }
    }

    fn custom(&mut self, name: &str, value: Node<'_>, out: &mut String) {
        let text = |key| value.get(key).text();
        let line = match name {
            "agent.output" => text("text").into_owned(),
            "runwarden.warning" | "supervisor.warning" => {
                format!("! {}: {}", text("code"), text("message"))
            }
            // One comes with every model request, and `show` has the totals.
            USAGE_EVENT => return,
            PROCESSES_EVENT => {
                let is_busy = value.get("busy").raw() == "true";
                format!(
                    "· its commands are {}",
                    if is_busy { "busy" } else { "idle" }
                )
            }
            MESSAGE_EVENT => return self.message(value, out),
            // The coordinator's event follows, and says the same with the message's text.
            RECEIPT_EVENT if self.excerpts.contains_key(&*text("messageId")) => return,
            RECEIPT_EVENT => clip(&format!(
                "» the agent took the message {}",
                text("messageId")
            )),
            CALL_EVENT => {
                let [name, id, state, error] = ["name", "callId", "state", "error"].map(text);
                clip(&format!("· call {name} ({id}): {state} {error}"))
            }
            _ => clip(&format!("· {name} {}", value.text())),
        };
        self.line(&line, out);
    }

    fn message(&mut self, value: Node<'_>, out: &mut String) {
        let [id, state, from] = value.pick(["messageId", "state", "from"]).map(Node::text);
        if state == "queued" {
            let text = content_text(value.get("content").raw());
            self.excerpts
                .insert(id.into_owned(), clip_to(&text, EXCERPT_CHARS));
            let is_interrupt = value.get("interrupt").raw() == "true";
            let how = if is_interrupt { ", interrupting" } else { "" };
            return self.block(
                &format!("» queued, from the {}{how}:", clip(&from)),
                &text,
                out,
            );
        }
        let excerpt = self.excerpts.get(&*id).map_or(&*id, String::as_str);
        self.line(&clip(&format!("» {state}: {excerpt}")), out);
        // A late receipt may still follow `undelivered`.
        if state == "delivered" {
            self.excerpts.remove(&*id);
        }
    }
}

fn clip(text: &str) -> String {
    clip_to(text, LINE_CHARS)
}

fn clip_to(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => one_line(&text[..end]) + "…",
        None => one_line(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rescue_reads_in_plain_words_and_usage_does_not_break_a_line() {
        let events = r#"{"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"Hel"}
            {"type":"CUSTOM","name":"supervisor.usage","value":{"usage":[{"totalTokens":9}]}}
            {"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"lo"}
            {"type":"CUSTOM","name":"supervisor.processes","value":{"busy":false}}
            {"type":"CUSTOM","name":"runwarden.warning","value":{"clock":"custom","code":"loop","message":"Bash repeats"}}
            {"type":"CUSTOM","name":"runwarden.message","value":{"messageId":"n","state":"queued","from":"watchdog","interrupt":true,"content":"Bash was stopped"}}"#;
        let mut renderer = Renderer::default();
        let mut out = String::new();
        events.lines().for_each(|e| renderer.render(e, &mut out));
        assert_eq!(
            out,
            "Hello\n· its commands are idle\n! loop: Bash repeats\n\
             » queued, from the watchdog, interrupting: Bash was stopped\n"
        );
    }

    #[test]
    fn a_run_reads_as_a_transcript() {
        let events = r#"{"type":"RUN_STARTED"}
            {"type":"STEP_STARTED","stepName":"setup"}
            {"type":"CUSTOM","name":"agent.output","value":{"text":"\u001b[2Jcloned"}}
            {"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"Hel"}
            {"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"lo"}
            {"type":"TOOL_CALL_START","toolCallId":"c","toolCallName":"Bash"}
            {"type":"TOOL_CALL_ARGS","toolCallId":"c","delta":"{\"command\":\"seq 8\"}"}
            {"type":"TOOL_CALL_RESULT","toolCallId":"c","content":"1\n2\n3\n4\n5\n6\n7\n8"}
            {"type":"RUN_ERROR","code":"stalled","message":"no activity"}"#;
        let mut renderer = Renderer::default();
        let mut out = String::new();
        events.lines().for_each(|e| renderer.render(e, &mut out));
        assert_eq!(
            out,
            "▸ setup\n␛[2Jcloned\nHello\n→ Bash {\"command\":\"seq 8\"}\n\
             ← 1\n  2\n  3\n  4\n  5\n  6\n  … 2 more lines\n✗ stalled: no activity\n"
        );
    }
}
