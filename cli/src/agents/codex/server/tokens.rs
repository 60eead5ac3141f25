//! Counts the tokens of Codex's thread and of its subagents' threads. After each request to the
//! model, Codex reports that thread's total, and not which model it used. It reports no cost.

use std::collections::BTreeMap;

use runwarden::protocol::scan::Node;

use crate::{
    agents::{
        codex::items::read_usage,
        driver::Outputs,
        meter::{Meter, Progress},
    },
    events::{Tally, Usage, clip},
};

/// Past this many, a subagent is forgotten, so that memory stays bounded.
const MOST_SUBAGENTS: usize = 1024;

#[derive(Default)]
pub struct Tokens {
    model: Option<String>,
    /// The thread's tokens before this run, which Codex reports when it resumes the thread.
    earlier: Option<Usage>,
    own: Usage,
    delegated: Tally,
    /// By thread.
    subagents: BTreeMap<String, Subagent>,
    /// Whether the latest item of the present request is text that could be the final answer.
    ends_with_answer: bool,
}

#[derive(Default)]
struct Subagent {
    model: Option<String>,
    total: Option<Usage>,
}

impl Tokens {
    pub fn set_model(&mut self, model: Node<'_>) {
        self.model = model_name(model);
    }

    /// Takes any other notification about the main thread's open turn. Codex reports a request's
    /// tokens before it says that the turn is over, so its items must show whether it was the last.
    pub fn follow(&mut self, method: &str, item: Node<'_>, meter: &mut Meter) {
        let [kind, phase] = item.pick(["type", "phase"]);
        match (method, &*kind.text()) {
            ("item/completed", "agentMessage") => {
                self.ends_with_answer = phase.is_null() || phase.text() == "final_answer";
            }
            (
                "item/started" | "item/commandExecution/terminalInteraction" | "turn/plan/updated",
                _,
            ) => {
                self.ends_with_answer = false;
                meter.mark(Progress::Working);
            }
            _ => {}
        }
    }

    /// Takes a completed item of any thread. One that has started a subagent names its model.
    pub fn note_item(&mut self, item: Node<'_>) {
        let [model, threads] = item.pick(["model", "receiverThreadIds"]);
        if let Some(model) = model_name(model) {
            for thread in threads.items() {
                self.subagent(thread).model = Some(model.clone());
            }
        }
    }

    /// Takes the main thread's `tokenUsage`.
    pub fn count(&mut self, counts: Node<'_>, has_worked: bool, outputs: &mut Outputs) {
        let Some(total) = read_usage(counts.get("total")) else {
            return;
        };
        let share = outputs.conversation.share_of(total.clone());
        if !has_worked {
            self.earlier = Some(total);
            return;
        }
        let own = self
            .earlier
            .as_ref()
            .map_or(share, |earlier| total.since(earlier));
        let own = own.with_model(self.model.as_deref());
        // Codex repeats its report when only its rate limits have changed.
        if own == self.own {
            return;
        }
        self.own = own;
        self.update(&mut outputs.meter);
        let is_answer = std::mem::take(&mut self.ends_with_answer);
        if outputs.turn_end().is_none() {
            outputs.meter.mark(Progress::of(is_answer));
        }
    }

    /// Takes a subagent's `tokenUsage`. Its total may start with tokens that are not this run's, if
    /// the subagent was resumed or was given a copy of a conversation.
    pub fn count_subagent(
        &mut self,
        thread: Node<'_>,
        counts: Node<'_>,
        is_in_turn: bool,
        meter: &mut Meter,
    ) {
        let [total, last] = counts.pick(["total", "last"]).map(read_usage);
        let Some(total) = total else {
            return;
        };
        let main_model = self.model.clone();
        let subagent = self.subagent(thread);
        let added = match subagent.total.replace(total.clone()) {
            Some(earlier) => total.since(&earlier),
            None => last.filter(|_| is_in_turn).unwrap_or_default(),
        };
        let model = subagent.model.clone().or(main_model);
        self.delegated.add(&added.with_model(model.as_deref()));
        self.update(meter);
    }

    fn subagent(&mut self, thread: Node<'_>) -> &mut Subagent {
        if self.subagents.len() > MOST_SUBAGENTS {
            // These ids rise with time.
            self.subagents.pop_first();
        }
        let thread = clip(&thread.text(), 100).into_owned();
        self.subagents.entry(thread).or_default()
    }

    fn update(&self, meter: &mut Meter) {
        let mut all = self.delegated.clone();
        all.add(&self.own);
        meter.set_usage(all.to_json());
        meter.mark_due();
    }
}

fn model_name(model: Node<'_>) -> Option<String> {
    let name = model.string().filter(|name| !name.is_empty())?;
    Some(clip(&name, 100).into_owned())
}
