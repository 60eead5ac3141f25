//! Messages to the agent, and the agent's own prompts to a person.

use super::{Introduction, NewCall, Run, Step};
use crate::{
    engine::{
        bridge::CallNumber,
        fault::{Fault, Result},
        message::{Abilities, MessageNumber, NewMessage},
    },
    protocol::{ErrorCode, Phase, RunError},
};

impl Run {
    /// Queues a message. That is not activity, since the agent has done nothing.
    pub fn handle_message(
        &mut self,
        new: NewMessage,
        step: &mut Step<'_>,
    ) -> Result<MessageNumber> {
        match self.phase() {
            Phase::Stopping => return Err(ErrorCode::Ended.because("the run is being cancelled")),
            Phase::Ended => {
                let message = match &self.retried_as {
                    Some(next) => format!("the run has ended, and was retried as {next}"),
                    None => "the run has ended".to_owned(),
                };
                return Err(Fault {
                    retried_as: self.retried_as.clone(),
                    ..ErrorCode::Ended.because(message)
                });
            }
            _ => {}
        }
        // Until an agent has claimed the run, nobody knows whether it can be interrupted.
        let interrupts = new.interrupt && self.inbox.can().is_some();
        let number = self.inbox.queue(new, &mut self.log, step)?;
        if interrupts {
            self.with_calls(step, |calls, log, step| {
                calls.fail_waiting(
                    "the call was cancelled: the agent was interrupted",
                    log,
                    step,
                )
            });
        }
        Ok(number)
    }

    /// The agent asks a person something, or asks again for the answer to the call `earlier`.
    pub fn handle_prompt(
        &mut self,
        agent: Introduction<'_>,
        new: NewCall<'_>,
        earlier: Option<CallNumber>,
        step: &mut Step<'_>,
    ) -> Result<CallNumber> {
        self.presence.check_claim(agent.instance)?;
        self.claim(agent, step);
        let number = match earlier {
            Some(number) => {
                self.handle_rejoin(number, step);
                number
            }
            None => self.handle_call(Ok(new), step)?,
        };
        self.calls.park(number, step.now);
        Ok(number)
    }

    /// Whether a caller of the bridge could wait for this call on the link.
    pub fn can_park(&self, number: CallNumber) -> bool {
        self.presence.is_linked() && self.calls.is_waiting(number)
    }

    /// Parks a call whose caller has offered to wait on the link. False if it must stay connected.
    pub fn handle_offer_to_park(&mut self, number: CallNumber, step: &Step<'_>) -> bool {
        self.can_park(number) && self.calls.park(number, step.now)
    }

    pub(super) fn declare(&mut self, can: Abilities, step: &mut Step<'_>) {
        let has_ended = self.ending().is_some();
        self.inbox.declare(can, has_ended, &mut self.log, step);
        let reads_secrets = self.inbox.can().is_some_and(|can| can.secrets);
        if !self.spec.secrets.is_empty() && !reads_secrets {
            let message = "the run has secrets, and its agent has not declared that it can take them; \
                           upgrade its supervisor";
            self.fail_and_stop(RunError::new("secrets_unsupported", message), step);
        }
    }
}
