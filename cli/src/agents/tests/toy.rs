//! A two-way driver whose protocol is just what drivers report and are told.

use runwarden::protocol::{Json, scan::Node};
use serde_json::json;

use super::stand_in::StandIn;
use crate::{
    agents::{
        Answer, Opening, Permissions, Prompt, PromptId, Session,
        driver::{Driver, Outputs},
        two_way::{Part, TwoWay, UserInput},
    },
    events::{Conclusion, Events},
};

#[derive(Clone, Copy, Default)]
pub struct Toy {
    pub steers: bool,
    /// Whether unread input outlasts a turn.
    pub holds: bool,
}

impl Toy {
    pub fn started(self, permissions: Permissions, messages: &str) -> StandIn {
        StandIn::of(Session::two_way(Box::new(self), permissions, None)).started(messages)
    }
}

impl Driver for Toy {
    fn handle_start(&mut self, _: &Opening<'_>, _: &mut Events, _: &mut Outputs) {}

    fn handle_line(
        &mut self,
        line: &str,
        events: &mut Events,
        outputs: &mut Outputs,
    ) -> Option<()> {
        let [report, id] = Node::pick_from(line, ["report", "id"])?.map(Node::text);
        let args = Json::of(&json!({"command": "rm"}));
        match &*report {
            "ready" => outputs.ready(),
            "chatter" => {}
            "consumed" => outputs.consumed(&id),
            "success" => outputs.end_turn(Conclusion::success(Some("Done."))),
            "failure" => outputs.end_turn(Conclusion::failure("agent_error", "Failed.")),
            "refused" => outputs.end_turn_on_refusal(),
            "busy" => events.start_step("task"),
            "free" => events.end_step("task"),
            "permission" => {
                let name = "shell".to_owned();
                outputs.ask(Prompt::Permission { name, args }, events);
            }
            "question" => drop(outputs.ask(Prompt::Question { args }, events)),
            _ => return None,
        }
        Some(())
    }
}

impl TwoWay for Toy {
    fn start_turn(&mut self, input: &UserInput, _: &mut Events, outputs: &mut Outputs) {
        write("turn", input, outputs);
    }

    fn can_steer(&self) -> bool {
        self.steers
    }

    fn steer(&mut self, input: &UserInput, _: &mut Events, outputs: &mut Outputs) {
        write("steer", input, outputs);
    }

    fn interrupt(&mut self, _: &mut Events, outputs: &mut Outputs) {
        outputs.write_line(&json!({"do": "interrupt"}));
    }

    fn stop_background(&mut self, _: &mut Events, outputs: &mut Outputs) {
        outputs.write_line(&json!({"do": "stop"}));
    }

    fn answer(&mut self, _: &PromptId, answer: Answer, _: &mut Events, outputs: &mut Outputs) {
        outputs.write_line(&json!({"do": "answer", "text": format!("{answer:?}")}));
    }

    fn holds(&self, _: &str) -> bool {
        self.holds
    }
}

fn write(verb: &str, input: &UserInput, outputs: &mut Outputs) {
    let text = input.parts.iter().map(|part| match part {
        Part::Text(text) => text.clone(),
        Part::Image { media_type, base64 } => format!("<{media_type} {base64}>"),
        Part::ImageUrl(url) => format!("<{url}>"),
    });
    outputs.write_line(&json!({"do": verb, "id": input.id, "text": String::from_iter(text)}));
}
