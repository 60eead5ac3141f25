//! Says in one sentence what a run is doing, and what its watchdog is waiting for.

use super::{
    Evidence, Forecast, call_phrase, open_phrase, processes_phrase, repetition_phrase, shorten,
    span, words::NAME_CHARS,
};
use crate::protocol::{
    AgentState, BridgeState, Clock, Countdown, CountdownKind, Phase, Record, Status, Timeout,
    Timestamp, WorkKind,
};

const ERROR_CHARS: usize = 200;

/// A sentence whose clauses are joined by semicolons.
#[derive(Default)]
struct Sentence(String);

impl Sentence {
    fn add(&mut self, pieces: &[&str]) {
        if !self.0.is_empty() {
            self.0.push_str("; ");
        }
        self.0.extend(pieces.iter().copied());
    }
}

impl Evidence<'_> {
    pub(super) fn sentence(&self) -> String {
        let mut sentence = Sentence::default();
        match self.record.phase {
            Phase::Queued => sentence.add(&["Queued behind another run; no clock runs"]),
            Phase::Starting => {
                self.launch(&mut sentence);
                self.outlook(&mut sentence);
            }
            Phase::Stopping => {
                sentence.add(&["Cancelled, and waiting for the agent to stop"]);
                self.unanswered_call(&mut sentence);
                self.contact(&mut sentence);
            }
            Phase::Ended => {
                self.outcome(&mut sentence);
                self.unanswered_call(&mut sentence);
                self.lingering(&mut sentence);
            }
            _ => {
                self.work(&mut sentence);
                self.contact(&mut sentence);
                self.outlook(&mut sentence);
            }
        }
        sentence.0
    }

    fn launch(&self, sentence: &mut Sentence) {
        let Some(launch) = &self.record.launch else {
            return sentence.add(&["No contact from the agent yet"]);
        };
        sentence.add(&[
            "The runner has not taken the run after ",
            &launch.attempts.to_string(),
            if launch.attempts == 1 {
                " attempt ("
            } else {
                " attempts ("
            },
            &shorten(&launch.error, ERROR_CHARS),
            ")",
        ]);
    }

    fn unanswered_call(&self, sentence: &mut Sentence) {
        if let Some(call) = self.call {
            sentence.add(&[&call_phrase(call, self.now)]);
        }
    }

    fn work(&self, sentence: &mut Sentence) {
        let record = self.record;
        let open = &record.watchdog.open;
        let tool = open.iter().find(|work| work.kind == WorkKind::Tool);
        let quiet = self.age(record.updated_at);
        match tool.or(open.last()) {
            _ if self.call.is_some() => self.unanswered_call(sentence),
            Some(work) => sentence.add(&[&open_phrase(work, self.now)]),
            None if self.is_working() => sentence.add(&["Last activity ", &quiet, " ago"]),
            None => sentence.add(&["Quiet for ", &quiet, " with nothing open"]),
        }
        // What an agent that is no longer heard last said of its commands may not hold any more.
        if let Some(processes) = (record.agent.processes).filter(|_| !self.has_missed_heartbeat) {
            sentence.add(&["commands ", &processes_phrase(processes, self.now)]);
        }
        if let Some(repetition) = &record.repetition {
            sentence.add(&["looping (", &repetition_phrase(repetition), ")"]);
        }
    }

    fn contact(&self, sentence: &mut Sentence) {
        let Some(last) = self.record.agent.last_seen_at else {
            return;
        };
        let what = match self.record.agent.state {
            AgentState::Lost => "agent lost, last heard ",
            _ if self.has_missed_heartbeat => "heartbeat missed, last heard ",
            _ if last > self.record.updated_at => "last heartbeat ",
            _ => "last contact ",
        };
        sentence.add(&[what, &self.age(last), " ago"]);
    }

    fn outlook(&self, sentence: &mut Sentence) {
        let watch = &self.record.watchdog;
        let next = self.countdown();
        let left = next.map(|next| span(next.at.since(self.now)));
        let left = left.as_deref().unwrap_or_default();
        if let Some(next) = next.filter(|next| next.kind != CountdownKind::Warning) {
            let consequence = match next.kind {
                CountdownKind::Interrupt => "), is interrupted in ",
                _ => "), fails in ",
            };
            return sentence.add(&["warned (", &self.cause(next), consequence, left]);
        }
        let noted = watch.clock.filter(|_| watch.warned);
        if let Some(timeout) = noted.and_then(Clock::timeout) {
            sentence.add(&["warned (", timeout.name(), "), left to run"]);
        }
        match self.forecast {
            Forecast::Warning(..) => sentence.add(&["warning in ", left]),
            Forecast::Unknown => sentence.add(&["the app's own watchdog decides"]),
            Forecast::Never if noted.is_some() => {}
            Forecast::Never if self.call.is_some() => sentence.add(&["the watchdog is paused"]),
            Forecast::Never => sentence.add(&["no limit applies"]),
        }
    }

    /// What a warning is about: its clock, or the code of its named rule.
    fn cause(&self, next: Countdown) -> String {
        let mut rules = self.record.watchdog.rules.iter();
        let rule = rules.find(|rule| rule.deadline == Some(next.at));
        let code = rule.map_or("custom", |rule| &rule.code);
        shorten(
            next.clock
                .timeout()
                .map_or(code, |timeout| Timeout::name(timeout)),
            NAME_CHARS,
        )
    }

    fn outcome(&self, sentence: &mut Sentence) {
        let Record { status, error, .. } = self.record;
        let age = self.age(self.record.finished_at.unwrap_or(self.record.updated_at));
        match (status, error) {
            (Status::Aborted, _) => sentence.add(&["Aborted ", &age, " ago"]),
            (_, Some(error)) => {
                let code = shorten(&error.code, NAME_CHARS);
                sentence.add(&["Failed ", &age, " ago (", &code, ")", meaning(&error.code)]);
            }
            _ => sentence.add(&["Completed ", &age, " ago"]),
        }
        if let Some(retry) = &self.record.retried_as {
            sentence.add(&["retried as ", retry.as_str()]);
        }
    }

    fn lingering(&self, sentence: &mut Sentence) {
        let Record { bridge, agent, .. } = self.record;
        if self.record.collecting && agent.state != AgentState::Lost {
            return sentence.add(&["the agent is handing in its files"]);
        }
        let closes_at = (bridge.closes_at).filter(|_| bridge.state == BridgeState::Lingering);
        if let Some(closes_at) = closes_at {
            let why = match agent.state {
                AgentState::Lost => "the agent is lost but may come back",
                _ => "the agent may still be there",
            };
            let left = span(closes_at.since(self.now));
            sentence.add(&[why, ", so its tools work for ", &left, " more"]);
        }
    }

    fn age(&self, of: Timestamp) -> String {
        span(self.now.since(of))
    }
}

/// What to add to a failure's code, where that alone says too little.
fn meaning(code: &str) -> &'static str {
    match code {
        "loop" => ": the agent kept repeating the same calls",
        "over_budget" => ": it had spent its budget",
        "secrets_unsupported" => ": its agent cannot take secrets, so update the supervisor",
        _ => "",
    }
}
