//! Acts on the watchdog's verdicts and rulings, and on a loop or a spent budget.

use super::{
    Change, Run, Step,
    parts::{Failure, Track},
};
use crate::{
    engine::{
        config::Limits,
        message::{MessageNumber, NewMessage},
        watchdog::{LOOP, Ruling, Verdict, loop_advice, loop_error},
    },
    protocol::{Clock, Notice, OnLoop, Phase, RunError, Timestamp, Warning},
};

impl Run {
    /// Asks the watchdog, and withdraws the warnings whose causes have gone. It returns the judge's
    /// verdict, and those of the named rules.
    pub(super) fn judge(&mut self, step: &Step<'_>) -> (Verdict, Vec<Verdict>) {
        let on_stall = self.limits.over(step.config).on_stall();
        self.watcher.prepare(on_stall, self.presence.audible_from());
        let view = self.view(step.config);
        let verdict = view.verdict(step.judge, step.now);
        let rules = view.rule_verdicts(step.judge, step.now);
        self.watcher.follow(&verdict, &rules, step.now);
        (verdict, rules)
    }

    /// Warns of whatever has become overdue, and moves on the warnings that have run out.
    pub(super) fn expire_clocks(&mut self, limits: Limits<'_>, step: &mut Step<'_>) {
        let (verdict, rules) = self.judge(step);
        if let Some(failure) = self.watcher.expire(limits, step) {
            return self.fail_overdue(failure, step);
        }
        let since = step.now.max(self.presence.audible_from());
        if let Verdict::Overdue(clock, error) = verdict
            && let Some(warning) = self.watcher.warn(Failure { clock, error }, since, limits)
        {
            self.announce(warning, step);
            if clock == Clock::Heartbeat {
                self.presence.miss();
            }
        }
        for rule in rules {
            if let Verdict::Overdue(_, error) = rule
                && let Some(warning) = self.watcher.warn_of_rule(error, since, limits)
            {
                self.announce(warning, step);
            }
        }
    }

    /// Takes what `fail_stalled_run` said in the call that was to end by `due`.
    pub(super) fn hear_ruling(
        &mut self,
        due: Timestamp,
        ruling: Result<Ruling, String>,
        step: &mut Step<'_>,
    ) {
        // The cause may have gone while `fail_stalled_run` was executing.
        self.judge(step);
        let Some(track) = self.watcher.awaiting(due) else {
            return;
        };
        let own_error = match ruling {
            Ok(Ruling::Extend(extra)) => return self.watcher.extend(track, step.now + extra),
            Ok(Ruling::Interrupt(text)) if self.nudge(track, &text, step) => return,
            Ok(Ruling::Interrupt(_)) => None,
            Ok(Ruling::Fail(error)) => Some(error.bounded()),
            Err(why) => {
                step.note(Change::Trouble("fail_stalled_run", why));
                None
            }
        };
        if let Some(Failure { clock, error }) = self.watcher.take(track) {
            let error = own_error.unwrap_or(error);
            self.fail_overdue(Failure { clock, error }, step);
        }
    }

    /// The agent has taken a message. If that was a nudge, it gets a fresh start.
    pub(super) fn note_delivery(&mut self, message: MessageNumber) {
        let withdrawn = self.watcher.note_delivery(message);
        if withdrawn.is_some_and(|failure| failure.error.code == LOOP) {
            self.log.forget_repeats();
        }
    }

    /// Tells the agent of a new loop. Under `onLoop: "stop"` the warning is a rule's, with a deadline.
    pub(super) fn review_loop(&mut self, step: &mut Step<'_>) {
        let limits = self.limits.over(step.config);
        let on_loop = limits.on_loop();
        let repeats = self.log.repeats();
        let is_watched = self.phase() == Phase::Active && on_loop != OnLoop::Ignore;
        let repetition = repeats.repetition().filter(|_| is_watched);
        let is_moving_on = repeats.is_moving_on(self.lifecycle.updated_at());
        self.watcher.doubt_loop(is_moving_on, limits, step.now);
        let is_news = self.watcher.note_loop(repetition.is_some());
        let Some(repetition) = repetition.filter(|_| is_news) else {
            return;
        };
        if on_loop == OnLoop::Warn {
            self.announce_without_deadline(loop_error(&repetition), step);
        }
        let advice = loop_advice(&repetition, on_loop == OnLoop::Stop);
        // An agent that cannot take it is not told, and the warning is enough.
        let _ = self.handle_message(NewMessage::from_watchdog(&advice, false), step);
    }

    /// This comes after a whole batch, so that a terminal event in the same batch wins.
    pub(super) fn review_budget(&mut self, step: &mut Step<'_>) {
        let budget = self.limits.over(step.config).budget();
        let Some(budget) = budget.filter(|_| self.phase() == Phase::Active) else {
            return;
        };
        // Warnings come first, because one batch can pass both the warning's mark and the limit.
        while let Some(error) = self
            .meter
            .poll_warning(budget, self.log.repeats().finished_calls())
        {
            self.announce_without_deadline(error, step);
        }
        let has_answered = self.meter.is_done() || self.streamed_finish.is_some();
        if let Some(error) = self.meter.overrun(budget).filter(|_| !has_answered) {
            self.fail_and_stop(error, step);
        }
    }

    /// False if the agent cannot be interrupted, or has had all of its nudges.
    fn nudge(&mut self, track: Track, text: &str, step: &mut Step<'_>) -> bool {
        let is_possible = self.watcher.nudges_used() < self.limits.over(step.config).nudges()
            && self.inbox.can().is_some()
            && !self.presence.is_lost();
        if !is_possible {
            return false;
        }
        // An agent may refuse a message that says nothing.
        let text = if text.trim().is_empty() {
            "You were interrupted by the watchdog."
        } else {
            text
        };
        let message = self.handle_message(NewMessage::from_watchdog(text, true), step);
        message
            .map(|message| self.watcher.note_nudge(track, message, step.now))
            .is_ok()
    }

    fn announce(&mut self, warning: Warning, step: &mut Step<'_>) {
        self.log.write_notice(Notice::Warning(&warning), step);
        step.note(Change::Warned(warning));
    }

    fn announce_without_deadline(
        &mut self,
        RunError { code, message }: RunError,
        step: &mut Step<'_>,
    ) {
        let warning = Warning {
            clock: Clock::Custom,
            code,
            message,
            deadline: None,
        };
        self.announce(warning, step);
    }
}
