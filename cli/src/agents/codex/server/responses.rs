//! What follows from Codex's response to each of the driver's requests.

use runwarden::protocol::scan::Node;
use serde_json::json;

use super::{Purpose, Server, Turn, handshake::Step};
use crate::{
    agents::{
        codex::notices,
        driver::{Outputs, PROTOCOL},
        rpc::{self, Failure},
    },
    events::{Conclusion, Events},
};

impl Server {
    pub(super) fn handle_response(
        &mut self,
        purpose: Purpose,
        result: Result<Node<'_>, Failure<'_>>,
        events: &mut Events,
        outputs: &mut Outputs,
    ) {
        match (purpose, result) {
            (Purpose::Handshake(step), Ok(result)) => self.advance(step, result, events, outputs),
            (Purpose::Handshake(step), Err(Failure { message, .. })) => {
                if notices::is_lost_conversation(&message) {
                    outputs.conversation.note_lost();
                }
                let message = format!("codex refused {}: {message}", step.method());
                outputs.give_up(Conclusion::failure("agent_error", &message));
            }
            (Purpose::StartTurn, Err(Failure { message, .. })) => {
                let message = format!("codex refused to start a turn: {message}");
                let conclusion = Conclusion::failure("agent_error", &message);
                self.end_turn(conclusion, events, outputs);
            }
            // An input that is refused is sent again, as the next turn.
            (Purpose::Steer, result) => {
                if let Turn::Open { can_steer } = &mut self.turn {
                    *can_steer = result.is_ok();
                }
            }
            (Purpose::GiveReason(response), _) => outputs.write_stdin(response),
            (Purpose::Kill(conclusion), result) => {
                if let Err(Failure { message, .. }) = result {
                    let message = format!("codex did not stop its commands: {message}");
                    events.warn(PROTOCOL, &message);
                }
                if let Some(conclusion) = conclusion {
                    self.end_turn(conclusion, events, outputs);
                }
            }
            // Notifications say what came of these. An interrupt is refused if the turn is over.
            (Purpose::StartTurn, Ok(_)) | (Purpose::Interrupt, _) => {}
        }
    }

    fn advance(
        &mut self,
        done: Step,
        result: Node<'_>,
        events: &mut Events,
        outputs: &mut Outputs,
    ) {
        if done == Step::Initialize {
            outputs.write_stdin(rpc::notification("initialized", json!({})));
        }
        if let Some(next) = self.handshake.advance(done, result) {
            return self.begin(next, outputs);
        }
        let id = result.get("thread").get("id");
        self.thread = id.string().map(Into::into);
        if self.thread.is_some() {
            outputs.conversation.note(id, events);
            self.tokens.set_model(result.get("model"));
            outputs.ready();
        } else {
            let message = format!("codex answered {} without a thread's id", done.method());
            outputs.give_up(Conclusion::failure("agent_error", &message));
        }
    }
}
