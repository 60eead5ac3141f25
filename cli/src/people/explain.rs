//! Says in one sentence what a run is doing, and what its watchdog is waiting for.

use std::time::{SystemTime, UNIX_EPOCH};

use runwarden::protocol::{
    AgentState, BridgeState, CAN_INTERRUPT, Call, CallOrigin, CallState, Clock, Limit, OnStall,
    OpenWork, Phase, Record, Status, Timeout, Timestamp, WorkKind,
};

use super::output::{shorten, span, word};
use crate::arguments::api_word;

const NAME_CHARS: usize = 60;
const ERROR_CHARS: usize = 200;

/// A run at one moment.
pub struct Moment<'a> {
    pub record: &'a Record,
    pub unanswered: &'a [Call],
    pub now: Timestamp,
}

impl Moment<'_> {
    /// For example, "Bash open for 12m; last heartbeat 4s ago; warning in 48m".
    pub fn sentence(&self) -> String {
        let parts = match self.record.phase {
            Phase::Queued => vec![Some("Queued behind another run; no clock runs".into())],
            Phase::Starting => vec![Some(self.launch()), self.next_deadline()],
            Phase::Stopping => vec![
                Some("Cancelled, and waiting for the agent to stop".into()),
                self.contact(),
            ],
            Phase::Ended => vec![Some(self.outcome()), self.successor(), self.lingering()],
            _ => vec![
                Some(self.work()),
                self.processes().map(|state| format!("commands {state}")),
                self.repetition().map(|cycle| format!("looping ({cycle})")),
                self.contact(),
                self.next_deadline(),
            ],
        };
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }

    /// The clock that a person should watch, and its deadline.
    ///
    /// The `heartbeat` clock is nearly always due first, but every heartbeat renews it. So while
    /// heartbeats are arriving, this gives the next clock instead.
    pub fn clock(&self) -> Option<(Clock, Option<Timestamp>)> {
        let Record { watchdog, .. } = self.record;
        let first = watchdog.clock?;
        if watchdog.warned || first != Clock::Heartbeat || !self.heartbeats_are_coming() {
            return Some((first, watchdog.deadline));
        }
        let next = watchdog
            .clocks
            .iter()
            .find(|running| running.clock != Clock::Heartbeat)?;
        Some((next.clock, Some(next.deadline)))
    }

    /// The limit as it applies: `tool` is never less than `stall`.
    pub fn limit(&self, timeout: Timeout) -> Limit {
        let limit = |timeout| self.record.timeouts.get(timeout);
        match timeout {
            Timeout::Tool => limit(Timeout::Tool).max(limit(Timeout::Stall)),
            other => limit(other),
        }
    }

    fn heartbeats_are_coming(&self) -> bool {
        let last = self.record.agent.last_seen_at.unwrap_or_default();
        Limit::After(self.now.since(last) * 2) < self.limit(Timeout::Heartbeat)
    }

    fn launch(&self) -> String {
        let Some(launch) = &self.record.launch else {
            return "No contact from the agent yet".into();
        };
        let error = shorten(&launch.error, ERROR_CHARS);
        match launch.attempts {
            1 => format!("The runner has not taken the run after 1 attempt ({error})"),
            count => format!("The runner has not taken the run after {count} attempts ({error})"),
        }
    }

    fn work(&self) -> String {
        if let Some(call) = self.unanswered.first() {
            return self.call(call);
        }
        let quiet = self.age(self.record.updated_at);
        let open = &self.record.watchdog.open;
        let tool = open.iter().find(|work| work.kind == WorkKind::Tool);
        match tool.or(open.last()) {
            Some(work) => self.open(work),
            None => format!("Quiet for {quiet} with nothing open"),
        }
    }

    pub fn call(&self, call: &Call) -> String {
        let doing = match call.state {
            CallState::Approval => "awaiting approval",
            CallState::Pending if call.origin == Some(CallOrigin::Agent) => "awaiting an answer",
            CallState::Pending => "awaiting the app's answer",
            _ => "running",
        };
        format!("{} {doing} for {}", call.name, self.age(call.created_at))
    }

    pub fn open(&self, work: &OpenWork) -> String {
        let name = shorten(&work.name, NAME_CHARS);
        format!("{name} open for {}", self.age(work.since))
    }

    /// For example, "busy for 10m".
    pub fn processes(&self) -> Option<String> {
        let processes = self.record.agent.processes?;
        let state = if processes.busy { "busy" } else { "idle" };
        Some(format!("{state} for {}", self.age(processes.since)))
    }

    /// For example, "Edit, Bash, 12 times".
    pub fn repetition(&self) -> Option<String> {
        let repetition = self.record.repetition.as_ref()?;
        let tools = shorten(&repetition.tools.join(", "), NAME_CHARS);
        Some(format!("{tools}, {} times", repetition.times))
    }

    /// What a warning is about: its clock or, for a named rule, the rule that is due first.
    fn cause(&self, clock: Clock) -> String {
        let rules = self.record.watchdog.rules.iter();
        match rules.min_by_key(|rule| rule.deadline) {
            Some(rule) if clock == Clock::Custom => shorten(&rule.code, NAME_CHARS),
            _ => word(&clock),
        }
    }

    /// What the default watchdog does when a warning runs out.
    fn consequence(&self, clock: Clock) -> &'static str {
        let record = self.record;
        let mut can = record.agent.can.iter().flatten();
        let is_nudged = matches!(clock, Clock::Stall | Clock::Tool)
            && record.on_stall == OnStall::Stop
            && record.nudges_used < record.nudges
            && record.agent.state == AgentState::Alive
            && can.any(|ability| ability == CAN_INTERRUPT);
        if is_nudged { "is interrupted" } else { "fails" }
    }

    fn contact(&self) -> Option<String> {
        let last = self.record.agent.last_seen_at?;
        let what = match self.record.agent.state {
            AgentState::Lost => "agent lost, last heard",
            _ if last > self.record.updated_at => "last heartbeat",
            _ => "last contact",
        };
        Some(format!("{what} {} ago", self.age(last)))
    }

    fn next_deadline(&self) -> Option<String> {
        let left = |deadline: Timestamp| span(deadline.since(self.now));
        Some(match (self.clock(), self.record.watchdog.warned) {
            (Some((clock, Some(deadline))), true) => {
                let consequence = self.consequence(clock);
                format!(
                    "warned ({}), {consequence} in {}",
                    self.cause(clock),
                    left(deadline)
                )
            }
            (Some((clock, None)), true) => format!("warned ({}), left to run", self.cause(clock)),
            (Some((_, Some(deadline))), false) => format!("warning in {}", left(deadline)),
            _ if self.unanswered.is_empty() => "no limit applies".into(),
            _ => "the watchdog is paused".into(),
        })
    }

    fn outcome(&self) -> String {
        let Record { status, error, .. } = self.record;
        let age = self.age(self.record.finished_at.unwrap_or(self.record.updated_at));
        match (status, error) {
            (Status::Aborted, _) => format!("Aborted {age} ago"),
            (_, Some(error)) => {
                let code = shorten(&error.code, NAME_CHARS);
                format!("Failed {age} ago ({code}){}", meaning(&error.code))
            }
            _ => format!("Completed {age} ago"),
        }
    }

    fn successor(&self) -> Option<String> {
        Some(format!("retried as {}", self.record.retried_as.as_ref()?))
    }

    fn lingering(&self) -> Option<String> {
        if self.record.collecting {
            return Some("the agent is handing in its files".into());
        }
        let bridge = &self.record.bridge;
        let closes_at = bridge
            .closes_at
            .filter(|_| bridge.state == BridgeState::Lingering)?;
        let left = span(closes_at.since(self.now));
        Some(format!(
            "the agent may still be there, so its tools work for {left} more"
        ))
    }

    pub fn age(&self, of: Timestamp) -> String {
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

/// The limit behind a clock. A rule of the app's own has none.
pub fn timeout(clock: Clock) -> Option<Timeout> {
    api_word(&word(&clock)).ok()
}

pub fn now() -> Timestamp {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
    Timestamp::default() + since_epoch.unwrap_or_default()
}

#[cfg(test)]
pub mod tests {
    use serde_json::{Value, json};

    use super::*;

    pub const NOW: Timestamp = Timestamp(100_000_000);

    pub fn at(seconds_from_now: i64) -> u64 {
        NOW.0.saturating_add_signed(seconds_from_now * 1000)
    }

    /// An active run with the default limits, and `changes` in place of its keys.
    pub fn record(changes: Value) -> Record {
        let mut record = json!({
            "runId": "r", "threadId": "t", "status": "running", "phase": "active",
            "startedAt": at(-1800), "updatedAt": at(-720), "lastSeq": 3, "metadata": {},
            "timeouts": {}, "onStall": "stop", "lateEvents": 0, "waitingCalls": 0,
            "agent": {"state": "alive", "lastSeenAt": at(-4)}, "bridge": {"state": "open"},
            "watchdog": watch("heartbeat", 86, false),
        });
        for (key, value) in changes.as_object().unwrap() {
            record[key] = value.clone();
        }
        serde_json::from_str(&record.to_string()).unwrap()
    }

    /// With Bash open.
    pub fn watch(clock: &str, deadline: i64, warned: bool) -> Value {
        json!({"clock": clock, "deadline": at(deadline), "warned": warned, "clocks": [
            {"clock": "heartbeat", "since": at(-4), "deadline": at(86)},
            {"clock": "tool", "since": at(-720), "deadline": at(2880)},
        ], "open": [
            {"kind": "step", "id": "turn", "name": "turn", "since": at(-900)},
            {"kind": "tool", "id": "c", "name": "Bash", "since": at(-720)},
        ]})
    }

    /// With these clocks running: each one's name, origin and deadline.
    pub fn running(clocks: &[(&str, i64, i64)]) -> Value {
        let mut watch = watch("heartbeat", 86, false);
        let clock = |&(clock, since, deadline)| json!({"clock": clock, "since": at(since), "deadline": at(deadline)});
        watch["clocks"] = clocks.iter().map(clock).collect();
        json!({"watchdog": watch})
    }

    fn nothing_open(clock: &str, deadline: Option<u64>, warned: bool) -> Value {
        json!({"clock": clock, "deadline": deadline, "warned": warned, "open": [], "clocks": []})
    }

    fn sentence(changes: Value, unanswered: &[Call]) -> String {
        Moment {
            record: &record(changes),
            unanswered,
            now: NOW,
        }
        .sentence()
    }

    #[test]
    fn each_state_has_its_sentence() {
        for (changes, expected) in [
            (
                json!({}),
                "Bash open for 12m; last heartbeat 4s ago; warning in 48m",
            ),
            (
                running(&[
                    ("heartbeat", -4, 86),
                    ("run", -1800, 600),
                    ("tool", -720, 2880),
                ]),
                "Bash open for 12m; last heartbeat 4s ago; warning in 10m",
            ),
            (
                running(&[("heartbeat", -4, 86)]),
                "Bash open for 12m; last heartbeat 4s ago; no limit applies",
            ),
            (
                json!({"agent": {"state": "alive", "lastSeenAt": at(-70)},
                       "watchdog": watch("heartbeat", 20, false)}),
                "Bash open for 12m; last heartbeat 1m ago; warning in 20s",
            ),
            (
                json!({"agent": {"state": "lost", "lastSeenAt": at(-120)},
                       "watchdog": watch("heartbeat", 50, true)}),
                "Bash open for 12m; agent lost, last heard 2m ago; warned (heartbeat), fails in 50s",
            ),
            (
                json!({"watchdog": nothing_open("stall", None, true)}),
                "Quiet for 12m with nothing open; last heartbeat 4s ago; warned (stall), left to run",
            ),
            (
                json!({"phase": "starting", "watchdog": nothing_open("connect", Some(at(240)), false)}),
                "No contact from the agent yet; warning in 4m",
            ),
            (
                json!({"phase": "starting", "launch": {"attempts": 3, "error": "the runner is full"},
                       "watchdog": nothing_open("connect", Some(at(240)), false)}),
                "The runner has not taken the run after 3 attempts (the runner is full); warning in 4m",
            ),
            (
                json!({"phase": "ended", "status": "failed", "finishedAt": at(-60),
                       "error": {"code": "stalled", "message": ""},
                       "bridge": {"state": "lingering", "closesAt": at(3540)}}),
                "Failed 1m ago (stalled); the agent may still be there, so its tools work for 59m more",
            ),
        ] {
            assert_eq!(sentence(changes, &[]), expected);
        }
    }

    #[test]
    fn rescues_and_their_failures_are_explained() {
        let mut looping = nothing_open("custom", Some(at(50)), true);
        looping["rules"] =
            json!([{"clock": "custom", "code": "loop", "message": "", "deadline": at(50)}]);
        let hung = |used: u32| {
            json!({"nudges": 2, "nudgesUsed": used, "watchdog": watch("tool", 50, true), "agent": {
                "state": "alive", "can": ["interrupt"], "processes": {"busy": false, "since": at(-600)},
            }})
        };
        let failed = |code: &str, key: &str, value: Value| {
            json!({"phase": "ended", "status": "failed", "finishedAt": at(-60),
                   "error": {"code": code, "message": ""}, key: value})
        };
        for (changes, expected) in [
            (
                json!({"watchdog": looping, "repetition": {"tools": ["Edit", "Bash"], "times": 12}}),
                "Quiet for 12m with nothing open; looping (Edit, Bash, 12 times); last heartbeat 4s ago; warned (loop), fails in 50s",
            ),
            (
                hung(1),
                "Bash open for 12m; commands idle for 10m; warned (tool), is interrupted in 50s",
            ),
            (
                hung(2),
                "Bash open for 12m; commands idle for 10m; warned (tool), fails in 50s",
            ),
            (
                failed("over_budget", "collecting", json!(true)),
                "Failed 1m ago (over_budget): it had spent its budget; the agent is handing in its files",
            ),
            (
                failed("agent_lost", "retriedAs", json!("next")),
                "Failed 1m ago (agent_lost); retried as next",
            ),
        ] {
            assert_eq!(sentence(changes, &[]), expected);
        }
    }

    #[test]
    fn an_unanswered_call_pauses_the_watchdog() {
        let call = json!({
            "callId": "c", "name": "publish", "args": {}, "state": "approval", "createdAt": at(-180),
        });
        let call = serde_json::from_str(&call.to_string()).unwrap();
        assert_eq!(
            sentence(running(&[("heartbeat", -4, 86)]), &[call]),
            "publish awaiting approval for 3m; last heartbeat 4s ago; the watchdog is paused"
        );
    }
}
