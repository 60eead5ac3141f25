//! The verdict that the dashboard and the command line show.

use serde_json::{Value, json};

use crate::{
    RunView, Verdict, Watchdog,
    engine::{message::Abilities, run::RunInput},
    protocol::{
        AgentState, Clock, CountdownKind, RunId, Seq, Timestamp,
        explain::{Evidence, USUAL_BEAT},
    },
    tests::world::*,
};

fn said(world: &World, id: &RunId) -> String {
    let verdict = world.verdict(id);
    format!("{}: {}", verdict.label, verdict.text)
}

fn in_bash(body: Value) -> (World, RunId) {
    let mut world = World::new(&[]);
    world.abilities = Abilities::read("message, interrupt");
    let id = world.active(body);
    world.send(&id, tool_start("a", "Bash"));
    (world, id)
}

#[test]
fn a_run_goes_from_starting_to_working_to_quiet_to_hung_to_failed() {
    let mut world = World::new(&[]);
    let id = world.create(json!({}));
    let queued = world.create(json!({}));
    assert_eq!(
        said(&world, &queued),
        "Queued: Queued behind another run; no clock runs"
    );
    assert_eq!(
        said(&world, &id),
        "Starting: No contact from the agent yet; warning in 5m"
    );
    world.send(&id, text("hello"));
    for (time, expected) in [
        (
            "3s",
            "Working: Last activity 3s ago; last contact 3s ago; warning in 4m 57s",
        ),
        (
            "57s",
            "Quiet: Quiet for 1m with nothing open; last heartbeat 7s ago; warning in 4m",
        ),
        (
            "270s",
            "Looks hung: Quiet for 5m with nothing open; last heartbeat 10s ago; warned (stall), fails in 1m 30s",
        ),
        (
            "150s",
            "Failed: Failed 1m ago (stalled); the agent may still be there, so its tools work for 59m more",
        ),
    ] {
        world.pass_beating(&id, time);
        assert_eq!(said(&world, &id), expected);
    }
}

#[test]
fn a_missed_heartbeat_shows_long_before_its_warning() {
    let (mut world, id) = in_bash(json!({}));
    world.pass_beating(&id, "12m");
    for (time, expected) in [
        (
            "4s",
            "Quiet: Bash open for 12m; last heartbeat 14s ago; warning in 47m",
        ),
        (
            "1s",
            "No heartbeat: Bash open for 12m; heartbeat missed, last heard 15s ago; warning in 1m 15s",
        ),
        (
            "85s",
            "Looks dead: Bash open for 13m; agent lost, last heard 1m 40s ago; warned (heartbeat), fails in 1m 50s",
        ),
    ] {
        world.pass(time);
        assert_eq!(said(&world, &id), expected);
    }
    world.heartbeat(&id);
    assert_eq!(world.verdict(&id).state, "quiet");
}

#[test]
fn a_link_that_closes_and_stays_closed_shows_at_once() {
    let (mut world, id) = in_bash(json!({}));
    world.open_link(&id).unwrap();
    let pinged_at = None;
    world.notify(
        &id,
        RunInput::LinkClosed {
            pinged_at,
            is_last: true,
        },
    );
    world.pass("1s");
    assert_eq!(world.verdict(&id).state, "working");
    world.pass("1s");
    let verdict = world.verdict(&id);
    assert_eq!(verdict.state, "unheard");
    assert_eq!(verdict.next.unwrap().at, world.now + duration("88s"));
    world.heartbeat(&id);
    assert_eq!(world.verdict(&id).state, "working");
}

#[test]
fn a_run_that_hangs_and_then_dies_is_dead_and_its_agent_lost() {
    let (mut world, id) = in_bash(json!({"timeouts": {"warning": "10m"}}));
    world.pass_beating(&id, "61m");
    assert_eq!(world.verdict(&id).state, "hung");
    world.pass("20s");
    assert_eq!(world.verdict(&id).state, "unheard");
    world.pass("1m");
    assert_eq!(
        said(&world, &id),
        "Looks dead: Bash open for 1h 2m; agent lost, last heard 1m 30s ago; warned (tool), fails in 7m"
    );
    for time in ["8m", "2h"] {
        world.pass(time);
        let record = world.record(&id);
        assert_eq!(world.code(&id).unwrap(), "tool_timeout");
        assert_eq!(
            (record.agent.state, record.nudges_used),
            (AgentState::Lost, 0)
        );
    }
}

#[test]
fn an_agent_that_dies_after_its_run_has_failed_is_lost_in_the_end() {
    let mut world = World::new(&[]);
    let id = world.active(json!({"onStall": "detach"}));
    world.pass_beating(&id, "8m");
    for (time, state) in [("3m", AgentState::Alive), ("20s", AgentState::Lost)] {
        world.pass(time);
        assert_eq!(world.record(&id).agent.state, state);
    }
    assert!(
        world
            .verdict(&id)
            .text
            .contains("the agent is lost but may come back")
    );
}

#[test]
fn a_warning_says_whether_it_ends_in_a_nudge_or_a_failure() {
    let (mut world, id) = in_bash(json!({}));
    let idle = json!({"busy": false});
    world.send(&id, custom("supervisor.processes", idle));
    world.pass_beating(&id, "61m");
    assert_eq!(
        world.verdict(&id).text,
        "Bash open for 1h 1m; commands idle for 1h 1m; last heartbeat 10s ago; warned (tool), is interrupted in 1m"
    );
    // One nudge is left, but this warning has had its own.
    world.pass_beating(&id, "90s");
    assert_eq!(
        world.verdict(&id).next.unwrap().kind,
        CountdownKind::Failure
    );
}

#[test]
fn a_run_that_is_left_to_run_counts_down_to_its_next_warning() {
    let (mut world, id) = in_bash(json!({"onStall": "warn", "timeouts": {"run": "2h"}}));
    world.pass_beating(&id, "70m");
    let text = world.verdict(&id).text;
    assert!(
        text.ends_with("; warned (tool), left to run; warning in 50m"),
        "{text}"
    );
}

#[test]
fn a_loop_is_named() {
    let mut world = World::new(&[]);
    let id = world.active(json!({"onLoop": "stop"}));
    for _ in 0..10 {
        let call = tool_call("c", "Edit", "{}", "no", 5);
        world.append(&id, None, &call).unwrap();
    }
    world.pass("30s");
    assert_eq!(
        said(&world, &id),
        "Warned: Quiet for 30s with nothing open; looping (Edit, 10 times); last contact 30s ago; warned (loop), fails in 1m 30s"
    );
}

#[test]
fn a_waiting_call_shows_also_after_the_end_and_has_its_deadline() {
    let mut world = World::new(&[]);
    let id = world.active(json!({"tools": [{"name": "publish", "approval": true}]}));
    world.call(&id, "once");
    world.call(&id, "publish");
    let deadlines = |world: &World| {
        let page = world.thread.calls(&id, None, Default::default()).unwrap();
        Vec::from_iter(
            page.calls
                .iter()
                .map(|call| Some(call.deadline?.since(world.now))),
        )
    };
    world.pass_beating(&id, "3m");
    assert_eq!(
        said(&world, &id),
        "Waiting: publish awaiting approval for 3m; last heartbeat 10s ago; the watchdog is paused"
    );
    assert_eq!(
        deadlines(&world),
        ["7m", "23h 57m"].map(|left| Some(duration(left)))
    );
    world.pass_beating(&id, "8m");
    assert_eq!(deadlines(&world), [None, Some(duration("23h 49m"))]);
    world.send(&id, finished());
    let text = said(&world, &id);
    assert!(
        text.starts_with(
            "Completed, waiting: Completed 0s ago; publish awaiting approval for 11m; "
        ),
        "{text}"
    );
}

#[test]
fn a_launch_and_a_retry_are_explained() {
    let mut world = World::new(&RUNNER);
    let id = world.create(json!({"retries": 1}));
    world.answer_launch(&id, 1, declined(503, "full"));
    let text = world.verdict(&id).text;
    assert!(
        text.starts_with("The runner has not taken the run after 1 attempt (")
            && text.contains("full"),
        "{text}"
    );
    world.heartbeat(&id);
    world.pass("4m");
    let retry = world.record(&id).retried_as.unwrap();
    let text = world.verdict(&id).text;
    assert!(
        text.starts_with(&format!("Failed 30s ago (agent_lost); retried as {retry}")),
        "{text}"
    );
}

#[test]
fn the_countdown_follows_an_apps_own_judge() {
    struct Own(fn(&RunView<'_>, Timestamp) -> Verdict);
    impl Watchdog for Own {
        fn judge(&self, run: &RunView<'_>, now: Timestamp) -> Verdict {
            self.0(run, now)
        }
    }
    let strict = Own(|run, now| match run.updated_at() + duration("1m") {
        due if due <= now && run.last_seq() > Seq::NONE => Verdict::rule("slow", "too slow"),
        due => Verdict::LookAgain(due),
    });
    for (judge, expected) in [
        (strict, "warning in 1m"),
        (Own(|_, _| Verdict::Wait), "no limit applies"),
        (
            Own(|_, now| Verdict::LookAgain(now)),
            "the app's own watchdog decides",
        ),
    ] {
        let mut world = World::with_watchdog(&[], judge);
        let id = world.active(json!({}));
        let text = world.verdict(&id).text;
        assert!(text.ends_with(expected), "{text}");
    }
}

#[test]
fn the_warning_comes_exactly_when_the_countdown_says() {
    for seed in 0..200 {
        let (mut world, id, is_beating) = World::in_any_state(seed);
        let verdict = world.verdict(&id);
        let record = world.record(&id);
        // The command line has only this for a coordinator that gives no verdict.
        assert_eq!(
            Evidence::of(&record, None, USUAL_BEAT, world.now).verdict(),
            verdict,
            "seed {seed}"
        );

        let next = verdict.next.unwrap();
        let progress = |world: &World| (world.warnings(&id).len(), world.code(&id));
        let before = progress(&world);
        world.pass_as_before(&id, is_beating, Timestamp(next.at.0 - 1));
        assert_eq!(progress(&world), before, "seed {seed}");
        world.pass_until(next.at);
        match next.kind {
            CountdownKind::Warning => {
                assert_eq!(
                    world.record(&id).watchdog.clock,
                    Some(next.clock),
                    "seed {seed}"
                );
                assert_eq!(progress(&world).0, before.0 + 1, "seed {seed}");
            }
            _ => assert!(world.code(&id).is_some(), "seed {seed}"),
        }
        assert!(next.clock != Clock::Heartbeat || !is_beating, "seed {seed}");
    }
}
