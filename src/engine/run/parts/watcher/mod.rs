//! Keeps the warnings that follow from the watchdog's verdicts: one for the judge, and one for each
//! named rule.

mod warning;

use std::time::Duration;

use warning::Lapse;

use crate::{
    engine::{
        alarm::earliest,
        config::Limits,
        message::MessageNumber,
        run::step::{Change, Step},
        store::format::{Listening, StandingWarning, StoredState, StoredWatch},
        watchdog::{LOOP, Verdict, is_silence},
    },
    protocol::{Clock, OnStall, RunError, Timestamp, Warning},
};

/// Bounds the run's row, for an app that gives each failure a new code.
const MOST_RULE_EXTENSIONS: usize = 32;

#[derive(Clone, Default)]
pub(crate) struct Watcher {
    stored: StoredWatch,
    /// When the last verdicts asked to be looked at again. It is not stored.
    next_look: Option<Timestamp>,
    /// The agent seems to be leaving its loop, so that warning does not run out. It is not stored.
    is_loop_in_doubt: bool,
}

/// A clock or a rule that has run out.
pub(crate) struct Failure {
    pub clock: Clock,
    pub error: RunError,
}

/// Which of the standing warnings: the judge's, or a rule's by its position.
#[derive(Clone, Copy)]
pub(crate) enum Track {
    Judge,
    Rule(usize),
}

impl Watcher {
    pub fn restore(state: &StoredState) -> Self {
        Self {
            stored: state.watch.clone(),
            ..Self::default()
        }
    }

    pub fn save(&self, state: &mut StoredState) {
        state.watch = self.stored.clone();
    }

    /// The run is ending, so only what its record shows is kept.
    pub fn stand_down(&mut self) {
        let nudges_used = self.stored.nudges_used;
        *self = Self::default();
        self.stored.nudges_used = nudges_used;
    }

    /// The clock of the judge's warning, if that will end in a failure.
    pub fn warned(&self) -> Option<Clock> {
        self.stored.warning.as_ref().map(|warning| warning.clock)
    }

    /// The clock of a warning that will not, under `onStall: "warn"`.
    pub fn noted(&self) -> Option<Clock> {
        self.stored.noted
    }

    /// Whether the judge's warning has had its nudge, so that only delivery can still save the run.
    pub fn awaits_nudge(&self) -> bool {
        (self.stored.warning.as_ref()).is_some_and(|warning| warning.nudge.is_some())
    }

    /// Whether any warning stands that will end in a failure.
    pub fn is_counting_down(&self) -> bool {
        self.standing().next().is_some()
    }

    /// The judge's warning, and otherwise the oldest of the rules', with when it runs out.
    pub fn first_warning(&self, limits: Limits<'_>) -> Option<(Clock, Timestamp)> {
        let (_, warning) = self.standing().next()?;
        Some((warning.clock, warning.fails_at(limits)))
    }

    pub fn rule_warnings(&self, limits: Limits<'_>) -> Vec<Warning> {
        let rules = self.stored.rules.iter();
        rules.map(|warning| warning.describe(limits)).collect()
    }

    pub fn extensions(&self) -> &[(Clock, Timestamp)] {
        &self.stored.extensions
    }

    pub fn rule_extensions(&self) -> &[(String, Timestamp)] {
        &self.stored.rule_extensions
    }

    pub fn nudges_used(&self) -> u32 {
        self.stored.nudges_used
    }

    pub fn deadline(&self, limits: Limits<'_>) -> Option<Timestamp> {
        let warnings = self
            .running_out()
            .map(|(_, warning)| Some(warning.deadline(limits)));
        earliest(warnings.chain([self.next_look]))
    }

    /// Any contact withdraws a `heartbeat` warning. A ping may become known so late that the clock
    /// has run out again, and that new silence needs a warning of its own.
    pub fn note_contact(&mut self) {
        (self.stored.warning).take_if(|warning| warning.clock == Clock::Heartbeat);
    }

    /// The present silence is over, or its limit was raised, so the next one gets a warning again.
    pub fn forget_silence(&mut self) {
        self.stored.noted = None;
    }

    /// Notes whether the agent is in a loop that it should be told of. True if that is news.
    pub fn note_loop(&mut self, is_looping: bool) -> bool {
        !std::mem::replace(&mut self.stored.loop_noted, is_looping) && is_looping
    }

    /// Holds the loop's warning, or lets it go on. One that would have run out meanwhile does so now,
    /// which is not to be taken for a late alarm.
    pub fn doubt_loop(&mut self, is_in_doubt: bool, limits: Limits<'_>, now: Timestamp) {
        if !std::mem::replace(&mut self.is_loop_in_doubt, is_in_doubt) || is_in_doubt {
            return;
        }
        let mut rules = self.stored.rules.iter_mut();
        if let Some(warning) = rules.find(|warning| warning.error.code == LOOP) {
            warning.listening.since = warning.listening.since + now.since(warning.fails_at(limits));
        }
    }

    /// Brings the warnings in line with `onStall`, and starts them afresh if the agent may not have
    /// been audible during them. Call it before asking for a verdict.
    pub fn prepare(&mut self, on_stall: OnStall, audible_from: Timestamp) {
        let stored = &mut self.stored;
        if on_stall != OnStall::Warn {
            stored.noted = None;
        } else if let Some(warning) = stored.warning.take_if(|warning| is_silence(warning.clock)) {
            stored.noted = Some(warning.clock);
        }
        for warning in stored.warning.iter_mut().chain(&mut stored.rules) {
            if warning.listening.since < audible_from {
                warning.listen_again(Listening {
                    since: audible_from,
                    ..warning.listening
                });
            }
        }
    }

    /// Withdraws the warnings whose causes have gone. `rules` are the named rules' verdicts.
    pub fn follow(&mut self, verdict: &Verdict, rules: &[Verdict], now: Timestamp) {
        let stored = &mut self.stored;
        stored
            .warning
            .take_if(|warning| !is_about(warning, verdict));
        (stored.rules).retain(|warning| rules.iter().any(|rule| is_about(warning, rule)));
        let look = |verdict: &Verdict, warnings: &[StandingWarning]| match verdict {
            Verdict::Overdue(..) => {
                (!warnings.iter().any(|warning| is_about(warning, verdict))).then_some(now)
            }
            _ => verdict.next_look(now),
        };
        let looks = rules.iter().map(|rule| look(rule, &stored.rules));
        self.next_look = earliest(looks.chain([look(verdict, stored.warning.as_slice())]));
    }

    /// Starts the judge's warning, unless one stands. It returns what to tell people.
    pub fn warn(
        &mut self,
        Failure { clock, error }: Failure,
        since: Timestamp,
        limits: Limits<'_>,
    ) -> Option<Warning> {
        if self.stored.warning.is_some() {
            return None;
        }
        let standing = self
            .stored
            .warning
            .insert(StandingWarning::new(clock, error, since));
        let mut warning = standing.describe(limits);
        warning
            .deadline
            .take_if(|_| is_silence(clock) && limits.on_stall() == OnStall::Warn);
        Some(warning)
    }

    /// The same for the named rule whose code `error` has.
    pub fn warn_of_rule(
        &mut self,
        error: RunError,
        since: Timestamp,
        limits: Limits<'_>,
    ) -> Option<Warning> {
        let rules = &mut self.stored.rules;
        if rules.iter().any(|warning| warning.error.code == error.code) {
            return None;
        }
        rules.push(StandingWarning::new(Clock::Custom, error, since));
        rules.last().map(|warning| warning.describe(limits))
    }

    /// Takes the next step with each warning whose time has come, until one fails the run.
    pub fn expire(&mut self, limits: Limits<'_>, step: &mut Step<'_>) -> Option<Failure> {
        let due = self
            .running_out()
            .filter(|(_, warning)| warning.deadline(limits) <= step.now);
        for track in due.map(|(track, _)| track).collect::<Vec<_>>() {
            // A ruling finds its warning by this time, so no two calls may share it.
            let mut ruling_due = step.hook_deadline();
            while self.awaiting(ruling_due).is_some() {
                ruling_due = ruling_due + Duration::from_millis(1);
            }
            if let Some(lapse) = self.at(track)?.expire(ruling_due, limits, step) {
                if let Lapse::NoRuling(why) = lapse {
                    step.note(Change::Trouble("fail_stalled_run", why));
                }
                return self.take(track);
            }
        }
        None
    }

    /// The warning for which `fail_stalled_run` was called, in the call that was to end by `due`.
    pub fn awaiting(&self, due: Timestamp) -> Option<Track> {
        let mut standing = self.standing();
        standing.find_map(|(track, warning)| (warning.ruling_due == Some(due)).then_some(track))
    }

    /// Ends a warning, and gives what it warned of.
    pub fn take(&mut self, track: Track) -> Option<Failure> {
        let StandingWarning { clock, error, .. } = match track {
            Track::Judge => self.stored.warning.take()?,
            Track::Rule(position) => self.stored.rules.extract_if(position.., |_| true).next()?,
        };
        Some(Failure { clock, error })
    }

    /// Ends a warning, and holds its clock.
    pub fn extend(&mut self, track: Track, until: Timestamp) {
        if let Some(failure) = self.take(track) {
            self.hold(failure, until);
        }
    }

    /// Keeps a clock from running out. Custom rules are held by their code, each by itself.
    pub fn hold(&mut self, Failure { clock, error }: Failure, until: Timestamp) {
        if clock == Clock::Custom {
            let held = &mut self.stored.rule_extensions;
            held.retain(|(code, _)| *code != error.code);
            if held.len() >= MOST_RULE_EXTENSIONS {
                held.remove(0);
            }
            held.push((error.code, until));
        } else {
            self.stored.extensions.retain(|(held, _)| *held != clock);
            self.stored.extensions.push((clock, until));
        }
    }

    /// An interrupt has been sent in place of a failure. It has one more `warning` to arrive.
    pub fn note_nudge(&mut self, track: Track, message: MessageNumber, now: Timestamp) {
        self.stored.nudges_used += 1;
        if let Some(warning) = self.at(track) {
            warning.listen_again(Listening::new(now));
            warning.nudge = Some(message);
        }
    }

    /// Withdraws the warning that this message was the nudge for, and gives what it warned of.
    pub fn note_delivery(&mut self, message: MessageNumber) -> Option<Failure> {
        let (track, _) = self
            .standing()
            .find(|(_, warning)| warning.nudge == Some(message))?;
        self.take(track)
    }

    /// A restart has cut off any call of `fail_stalled_run`, so that is asked again.
    pub fn recover(&mut self) {
        for warning in self.stored.warning.iter_mut().chain(&mut self.stored.rules) {
            if warning.ruling_due.take().is_some() {
                warning.lost_rulings += 1;
            }
        }
    }

    fn standing(&self) -> impl Iterator<Item = (Track, &StandingWarning)> {
        let judge = self
            .stored
            .warning
            .iter()
            .map(|warning| (Track::Judge, warning));
        judge.chain((0..).map(Track::Rule).zip(&self.stored.rules))
    }

    fn running_out(&self) -> impl Iterator<Item = (Track, &StandingWarning)> {
        self.standing().filter(|(track, warning)| {
            !(self.is_loop_in_doubt
                && matches!(track, Track::Rule(_))
                && warning.error.code == LOOP)
        })
    }

    fn at(&mut self, track: Track) -> Option<&mut StandingWarning> {
        match track {
            Track::Judge => self.stored.warning.as_mut(),
            Track::Rule(position) => self.stored.rules.get_mut(position),
        }
    }
}

fn is_about(warning: &StandingWarning, verdict: &Verdict) -> bool {
    matches!(verdict, Verdict::Overdue(clock, error)
        if *clock == warning.clock && error.code == warning.error.code)
}
