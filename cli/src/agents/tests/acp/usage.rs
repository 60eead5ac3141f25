//! When an agent's tokens and cost are reported.

use serde_json::{Value, json};

use super::{Peer, any_agent, introduction, report, text, update};
use crate::agents::{
    Permissions, Wiring,
    tests::stand_in::{StandIn, reports},
};

fn cost(amount: f64, currency: &str) -> Value {
    let cost = json!({"amount": amount, "currency": currency});
    update("usage_update", json!({"used": 999, "cost": cost}))
}

#[test]
fn opencode_reports_each_request_of_each_model() {
    let step = |model: &str, reason: Option<&str>| {
        report(
            "step",
            json!({"tokens": {"input": 10}, "cost": 0.5, "model": model, "reason": reason}),
        )
    };
    let mut agent = Peer::prompted("opencode", Permissions::Deny);
    agent.prints([
        step("small", None),
        step("large", Some("stop")),
        report("read", json!({"id": "m"})),
        step("large", Some("stop")),
        cost(7.0, "USD"),
    ]);
    agent.stops("end_turn");
    let log = agent.exits();
    assert_eq!(
        reports(&log),
        json!([
            [10, 0.5, false],
            [20, 1.0, true],
            [20, 1.0, false],
            [30, 1.5, true]
        ])
    );
    let usage = log.last().unwrap()["usage"].as_array().unwrap().iter();
    let models = usage.map(|usage| json!([usage["model"], usage["totalTokens"]]));
    assert_eq!(
        Value::from_iter(models),
        json!([["large", 20], ["small", 10]])
    );
}

#[test]
fn a_turn_is_not_done_if_a_message_waits_for_the_next() {
    let quota = json!({"model_usage": [{"model": "m"}]});
    let end =
        json!({"stopReason": "end_turn", "usage": {"inputTokens": 10}, "_meta": {"quota": quota}});
    let mut agent = Peer::prompted("gemini-cli", Permissions::Deny);
    agent.sends("more", "More.", false);
    for _ in 0..2 {
        agent.prints([text("Done.")]);
        agent.returns(end.clone());
    }
    assert_eq!(agent.session.delivered(), ["more"]);
    let log = agent.exits();
    assert_eq!(reports(&log), json!([[10, null, false], [20, null, true]]));
    assert_eq!(log.last().unwrap()["usage"][0]["model"], "m");
}

#[test]
fn a_sessions_cost_counts_from_where_this_run_began() {
    for (stored, replayed, totals, share) in [
        (json!(2.0), None, [2.5, 3.0], 1.0),
        (json!(null), Some(2.0), [2.5, 3.0], 1.0),
        (json!(2.0), None, [0.5, 3.0], 3.0),
    ] {
        let conversation = serde_json::from_value(json!({"id": "s", "costUsd": stored})).unwrap();
        let (_, session) = any_agent()
            .prepare(&Wiring::example(), Some(conversation))
            .unwrap();
        let mut agent = Peer {
            agent: StandIn::of(session).started(r#"[{"content":"Go"}]"#),
            unanswered: Vec::new(),
        };
        agent.returns(introduction("other"));
        agent.prints(replayed.map(|total| cost(total, "USD")));
        agent.returns(json!({}));
        assert!(!agent.session.has_answered());
        agent.prints([
            text("Hm."),
            cost(totals[0], "USD"),
            cost(90.0, "JPY"),
            cost(totals[1], "usd"),
        ]);
        assert!(agent.session.has_answered());
        assert_eq!(json!(agent.session.conversation())["costUsd"], 3.0);
        assert_eq!(
            reports(&agent.exits()),
            json!([[0, 0.5, false], [0, share, false]])
        );
    }
}
