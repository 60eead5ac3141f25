//! The driver for the format `lines`: any text, with no meaning to the supervisor.

use super::{
    driver::{Driver, Outputs},
    opening::Opening,
};
use crate::events::Events;

pub struct Plain;

impl Driver for Plain {
    fn is_structured(&self) -> bool {
        false
    }

    fn handle_start(&mut self, opening: &Opening<'_>, events: &mut Events, outputs: &mut Outputs) {
        outputs.write_prompt(opening, events);
        outputs.close_stdin();
        // Plain text cannot say when work is open, so the whole command counts as one step.
        events.start_step(opening.agent);
    }

    fn handle_line(&mut self, _: &str, _: &mut Events, _: &mut Outputs) -> Option<()> {
        None
    }
}
