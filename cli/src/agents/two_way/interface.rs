//! What a driver must do so that its agent can be talked to.

use std::ffi::OsString;

use super::content::Part;
use crate::{
    agents::{
        driver::{Driver, Outputs},
        permissions::{Answer, PromptId},
        wiring::Wiring,
    },
    events::Events,
};

/// What a two-way driver and its command line are made from.
pub struct Start<'a> {
    pub wiring: &'a Wiring,
    /// The user's extra arguments.
    pub args: &'a [OsString],
    /// The id of the conversation to continue.
    pub resume: Option<&'a str>,
}

/// One or more messages, which the agent takes as one.
#[derive(Clone, Debug, PartialEq)]
pub struct UserInput {
    /// A UUID. Messages that are written again get a new one.
    pub id: String,
    pub parts: Vec<Part>,
}

/// A driver whose agent listens while it works.
///
/// Its `handle_start` only begins the handshake, and it never closes stdin before the stop. It tells
/// [`Outputs`] when the agent is ready, has consumed an input, asks something or ends a turn. Each
/// turn ends exactly once, and steered input that is unread by then is written again.
pub trait TwoWay: Driver {
    /// Comes only once the agent is ready, and while no turn is open.
    fn start_turn(&mut self, input: &UserInput, events: &mut Events, outputs: &mut Outputs);

    /// Whether the open turn can take more input now.
    fn can_steer(&self) -> bool {
        false
    }

    /// Adds input to the open turn.
    fn steer(&mut self, _input: &UserInput, _events: &mut Events, _outputs: &mut Outputs) {}

    /// Stops the open turn and its command. That turn may end in any failure, since another follows.
    fn interrupt(&mut self, events: &mut Events, outputs: &mut Outputs);

    /// An interrupt has come between turns.
    fn stop_background(&mut self, _events: &mut Events, _outputs: &mut Outputs) {}

    /// Comes once for each prompt that the driver has not withdrawn.
    fn answer(&mut self, id: &PromptId, answer: Answer, events: &mut Events, outputs: &mut Outputs);

    /// The characters that make the agent take a text for a command, if it starts with one.
    fn command_marks(&self) -> &'static [char] {
        &['/']
    }

    /// Whether the opening prompt may be such a command, as `/review` is. No later message may.
    fn may_open_with_command(&self) -> bool {
        true
    }

    fn takes_images(&self) -> bool {
        true
    }

    fn takes_image_urls(&self) -> bool {
        false
    }

    /// Whether the agent keeps this unread input past the end of a turn, and starts another for it.
    fn holds(&self, _input_id: &str) -> bool {
        false
    }

    /// Whether the agent may be about to start a turn by itself, for which it needs its stdin.
    fn may_go_on(&self) -> bool {
        false
    }
}
