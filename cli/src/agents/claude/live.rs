//! The two-way driver for Claude Code, whose stdin takes `stream-json` too.

use runwarden::protocol::scan::Node;
use serde_json::{Value, json};

use super::{command, inputs::Inputs, name, requests::Requests, stream::Claude};
use crate::{
    agents::{
        driver::{Driver, Outputs, PROTOCOL},
        opening::Opening,
        two_way::{Answer, Part, PromptId, Start, TwoWay, UserInput},
    },
    events::{Conclusion, Events},
    process::CommandLine,
};

/// The subtypes of our requests. A request's id is its subtype and a number.
const INITIALIZE: &str = "initialize";
const INTERRUPT: &str = "interrupt";
const STOP_TASK: &str = "stop_task";

pub fn two_way(start: &Start<'_>) -> (CommandLine, Box<dyn TwoWay>) {
    (command::two_way_line(start), Box::<Live>::default())
}

#[derive(Default)]
struct Live {
    stream: Claude,
    requests: Requests,
    requests_sent: u64,
    inputs: Inputs,
    /// Whether Claude is in a turn, as far as its output has been read.
    is_running: bool,
    /// Whether Claude has more to do after its turn, such as reading the result of a task.
    has_more: bool,
    stopping: Option<Stopping>,
}

/// An interrupt. The turn may end by itself first, and the interrupt would then hit the next one, so
/// the end of the turn is reported only once the interrupt has been answered.
#[derive(Default)]
struct Stopping {
    is_answered: bool,
    result: Option<Conclusion>,
}

impl Driver for Live {
    fn handle_start(&mut self, _: &Opening<'_>, _: &mut Events, outputs: &mut Outputs) {
        self.request(INITIALIZE, json!({}), outputs);
    }

    fn handle_line(
        &mut self,
        text: &str,
        events: &mut Events,
        outputs: &mut Outputs,
    ) -> Option<()> {
        let line = Node::parse(text)?;
        let [kind, subtype, is_replay] = line.pick(["type", "subtype", "isReplay"]);
        match (&*kind.text(), &*subtype.text()) {
            ("control_request", _) => {
                self.stream.note_prompted(line.get("request"));
                self.requests.open(line, events, outputs);
            }
            ("control_cancel_request", _) => self.requests.cancel(line, outputs),
            ("control_response", _) => self.response(line.get("response"), events, outputs),
            ("command_lifecycle", _) => self.lifecycle(line, outputs),
            ("user", _) if is_replay.raw() == "true" => {
                self.inputs.replay(&name(line.get("uuid")), outputs);
            }
            ("result", _) => self.result(line, events, outputs),
            ("system", "session_state_changed") => {
                self.has_more = line.get("state").text() != "idle";
                self.is_running &= self.has_more;
            }
            (kind, subtype) => {
                if kind == "system" {
                    self.system(subtype, line, outputs);
                }
                let tasks = self.stream.side_work().task_count();
                let understood = self.stream.translate(line, events, outputs);
                // Claude starts a turn to read a task's result, a moment after the task has ended.
                self.has_more |= self.stream.side_work().task_count() < tasks;
                // After an interrupt it writes a note to itself in the user's name.
                understood.or((kind == "user" && self.stopping.is_some()).then_some(()))?;
            }
        }
        self.end_stopped_turn(outputs);
        Some(())
    }

    fn handle_stderr(&mut self, line: &str, events: &mut Events, outputs: &mut Outputs) {
        self.stream.handle_stderr(line, events, outputs);
    }
}

impl TwoWay for Live {
    fn start_turn(&mut self, input: &UserInput, events: &mut Events, outputs: &mut Outputs) {
        self.steer(input, events, outputs);
    }

    fn can_steer(&self) -> bool {
        true
    }

    fn steer(&mut self, input: &UserInput, _: &mut Events, outputs: &mut Outputs) {
        self.inputs.write(&input.id);
        let content = Value::from_iter(input.parts.iter().map(block));
        let message = json!({"role": "user", "content": content});
        outputs.write_line(&json!({"type": "user", "uuid": input.id, "message": message}));
    }

    fn interrupt(&mut self, _: &mut Events, outputs: &mut Outputs) {
        self.stopping = Some(Stopping::default());
        // A queued message would start a turn of its own, ahead of the one that interrupts.
        self.request(INTERRUPT, json!({"cancel_queued": true}), outputs);
        self.stop_tasks(self.stream.side_work().overdue_commands(), outputs);
    }

    fn stop_background(&mut self, _: &mut Events, outputs: &mut Outputs) {
        self.stop_tasks(self.stream.side_work().task_ids(), outputs);
    }

    fn answer(&mut self, id: &PromptId, answer: Answer, _: &mut Events, outputs: &mut Outputs) {
        self.requests.answer(id, answer, outputs);
    }

    fn takes_image_urls(&self) -> bool {
        true
    }

    fn holds(&self, input_id: &str) -> bool {
        self.inputs.is_queued(input_id)
    }

    fn may_go_on(&self) -> bool {
        self.has_more
    }
}

impl Live {
    fn request(&mut self, subtype: &str, mut request: Value, outputs: &mut Outputs) {
        self.requests_sent += 1;
        request["subtype"] = subtype.into();
        let id = format!("{subtype}-{}", self.requests_sent);
        outputs
            .write_line(&json!({"type": "control_request", "request_id": id, "request": request}));
    }

    fn stop_tasks(&mut self, tasks: Vec<String>, outputs: &mut Outputs) {
        for task in tasks {
            self.request(STOP_TASK, json!({"task_id": task}), outputs);
        }
    }

    /// Claude also echoes our own responses, which have none of our ids.
    fn response(&mut self, response: Node<'_>, events: &mut Events, outputs: &mut Outputs) {
        let [id, outcome, error] = response.pick(["request_id", "subtype", "error"]);
        let id = id.text();
        let (request, _) = id.split_once('-').unwrap_or_default();
        let refusal = (outcome.text() == "error")
            .then(|| format!("claude refused the request `{request}`: {}", error.text()));
        match (request, refusal) {
            (INITIALIZE, None) => outputs.ready(),
            (INITIALIZE, Some(why)) => outputs.give_up(Conclusion::failure("agent_error", &why)),
            (INTERRUPT | STOP_TASK, Some(why)) => events.warn(PROTOCOL, &why),
            _ => {}
        }
        if let (INTERRUPT, Some(stopping)) = (request, &mut self.stopping) {
            stopping.is_answered = true;
        }
    }

    fn lifecycle(&mut self, line: Node<'_>, outputs: &mut Outputs) {
        let [id, state] = line.pick(["command_uuid", "state"]);
        match &*state.text() {
            "queued" => {}
            "started" => self.is_running |= self.inputs.start(&name(id)),
            "completed" => {
                self.inputs.start(&name(id));
                self.inputs.complete(&name(id), outputs);
            }
            state => {
                let was_queued = self.inputs.cancel(&name(id));
                if was_queued && !self.is_running && self.stopping.is_none() {
                    let why = format!("claude ended a message as `{state}` without reading it");
                    outputs.give_up(Conclusion::failure("agent_error", &why));
                }
            }
        }
    }

    fn system(&mut self, subtype: &str, line: Node<'_>, outputs: &mut Outputs) {
        match subtype {
            "init" => {
                self.is_running = true;
                self.inputs.begin_turn();
            }
            "informational" => {
                let [kind, is_kept] = line
                    .get("prompt_submit_outcome")
                    .pick(["kind", "prompt_kept"]);
                if kind.text() == "blocked_by_hook" && is_kept.raw() != "true" {
                    self.inputs.block(outputs);
                }
            }
            _ => {}
        }
    }

    fn result(&mut self, line: Node<'_>, events: &mut Events, outputs: &mut Outputs) {
        let conclusion = self.stream.end_turn(line, events, outputs);
        self.inputs.end_turn(conclusion.is_success(), outputs);
        // A result outside a turn is a failure to start, after which nothing is read.
        let was_running = std::mem::take(&mut self.is_running);
        if !was_running && self.stopping.is_none() && !conclusion.is_success() {
            return outputs.give_up(conclusion);
        }
        match &mut self.stopping {
            Some(stopping) => stopping.result = Some(conclusion),
            None => outputs.end_turn(conclusion),
        }
    }

    fn end_stopped_turn(&mut self, outputs: &mut Outputs) {
        let is_over = |stopping: &mut Stopping| stopping.is_answered && !self.is_running;
        if let Some(stopping) = self.stopping.take_if(is_over) {
            self.inputs.end_turn(false, outputs);
            // A turn that had not begun has no result.
            let unbegun = || Conclusion::failure("agent_error", "the turn was interrupted");
            outputs.end_turn(stopping.result.unwrap_or_else(unbegun));
        }
    }
}

fn block(part: &Part) -> Value {
    let source = match part {
        Part::Text(text) => return json!({"type": "text", "text": text}),
        Part::Image { media_type, base64 } => {
            json!({"type": "base64", "media_type": media_type, "data": base64})
        }
        Part::ImageUrl(url) => json!({"type": "url", "url": url}),
    };
    json!({"type": "image", "source": source})
}
