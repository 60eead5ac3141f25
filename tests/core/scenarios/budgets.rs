//! Usage, cost and budgets, and the settings that go with them.

use serde_json::{Value, json};

use crate::{
    engine::config::Config,
    protocol::{Allowance, ErrorCode, Status},
    tests::world::*,
};

const PRICES: (&str, &str) = (
    "PRICES",
    r#"{"big": {"input": 3, "output": 15, "cachedInput": 0.3}}"#,
);

fn report(value: Value) -> Value {
    custom("supervisor.usage", value)
}

#[test]
fn a_budget_warns_once_at_four_fifths_and_fails_without_a_wait_or_an_override() {
    let mut world = World::new(&[]);
    world.hooks_return = false;
    let id = world.active(json!({"budget": {"tokens": "1k"}}));
    world.send(&id, usage(799));
    assert!(world.warnings(&id).is_empty());
    world.send(&id, usage(800));
    world.reload();
    world.send(&id, usage(999));
    assert_eq!(world.warnings(&id), ["budget"]);
    assert!(!world.record(&id).watchdog.warned);
    let ack = world.send(&id, usage(1000));
    assert_eq!(ack.stop.unwrap().reason, "over_budget");
    world.send(&id, usage(1200));
    assert_eq!(world.wire(&id)["usage"], json!([{"totalTokens": 1200}]));
}

#[test]
fn a_spent_budget_has_had_its_one_warning_however_the_reports_were_batched() {
    for batches in [
        vec![vec![usage(900)], vec![usage(1300)]],
        vec![vec![usage(900), usage(1300)]],
        vec![vec![usage(1300)]],
    ] {
        let mut world = World::new(&[]);
        let id = world.active(json!({"budget": {"tokens": 1000}}));
        for batch in &batches {
            world.append(&id, None, batch).unwrap();
        }
        assert_eq!(world.warnings(&id), ["budget"], "{batches:?}");
        assert_eq!(world.code(&id).unwrap(), "over_budget");
    }
}

#[test]
fn an_agent_that_has_given_its_answer_completes_over_its_budget_unless_it_goes_on() {
    let done = || report(json!({"usage": [{"totalTokens": 5000}], "done": true}));
    for (batches, status) in [
        (vec![vec![usage(5000), finished()]], Status::Completed),
        (vec![vec![done()], vec![finished()]], Status::Completed),
        (vec![vec![done()], vec![usage(5000)]], Status::Failed),
        (
            vec![vec![done()], vec![tool_start("a", "Bash")]],
            Status::Failed,
        ),
    ] {
        let mut world = World::new(&[("BUDGET_TOKENS", "1,000")]);
        let id = world.active(json!({}));
        batches
            .iter()
            .for_each(|batch| drop(world.append(&id, None, batch)));
        assert_eq!(world.record(&id).status, status);
    }
}

#[test]
fn the_apps_prices_count_only_where_they_cover_every_model() {
    let big = json!({"model": "big", "inputTokens": 1_000_000, "cachedInputTokens": 500_000,
        "cacheWriteInputTokens": 100_000, "outputTokens": 10_000});
    let small = json!({"model": "small", "inputTokens": 1});
    let mut world = World::new(&[PRICES]);
    let id = world.active(json!({}));
    world.send(&id, report(json!({"usage": [big], "costUsd": 9})));
    assert_eq!(world.record(&id).cost_usd, Some(1.8));
    world.send(&id, report(json!({"usage": [big, small], "costUsd": 9})));
    assert_eq!(world.record(&id).cost_usd, Some(9.0));
    world.send(&id, json!({"type": "RUN_FINISHED", "usage": [big, big]}));
    assert_eq!(world.record(&id).cost_usd, Some(3.6));
}

#[test]
fn a_budget_that_cannot_be_checked_is_a_warning() {
    let mut world = World::new(&[]);
    let id = world.active(json!({"budget": {"usd": 0.1}}));
    world.append(&id, None, &[usage(10)]).unwrap();
    world.append(&id, None, &[usage(20)]).unwrap();
    world.send(&id, report(json!({"costUsd": 0.08})));
    assert_eq!(world.warnings(&id), ["budget_unchecked", "budget"]);

    let id = world.active(json!({"budget": {"tokens": 100}, "ifBusy": "parallel"}));
    for n in 0..9 {
        world
            .append(&id, None, &tool_call("c", "Bash", &n.to_string(), "", 1))
            .unwrap();
    }
    assert_eq!(world.warnings(&id), ["budget_unchecked"]);
}

#[test]
fn a_patch_merges_lifts_and_lowers_a_budget() {
    let mut world = World::new(&[("BUDGET_USD", "$5")]);
    let id = world.active(json!({"budget": {"tokens": 100}, "nudges": 1, "retries": 3}));
    assert_eq!(
        world.wire(&id)["budget"],
        json!({"tokens": 100, "usd": 5.0})
    );
    world
        .patch(&id, json!({"budget": {"usd": "none"}, "nudges": null}))
        .unwrap();
    world.reload();
    let record = world.wire(&id);
    assert_eq!(
        [&record["budget"], &record["nudges"], &record["retries"]],
        [&json!({"tokens": 100}), &json!(2), &json!(3)]
    );
    world.patch(&id, json!({"budget": null})).unwrap();
    assert_eq!(world.wire(&id)["budget"], json!({"usd": 5.0}));
    world.send(&id, usage(50));
    world.patch(&id, json!({"budget": {"tokens": 50}})).unwrap();
    assert_eq!(world.code(&id).unwrap(), "over_budget");
}

#[test]
fn reports_are_no_activity_and_odd_ones_lose_nothing() {
    let mut world = World::new(&[PRICES]);
    let id = world.active(json!({"budget": {"tokens": 100}}));
    world.pass("4m");
    world.send(&id, usage(7));
    for odd in [
        json!(null),
        json!("text"),
        json!({"usage": null, "costUsd": -1}),
        json!({"costUsd": "1"}),
    ] {
        world.send(&id, report(odd));
    }
    world.pass("100s");
    assert_eq!(world.warnings(&id), ["stalled"]);
    assert_eq!(world.wire(&id)["usage"], json!([{"totalTokens": 7}]));
    assert_eq!(world.record(&id).cost_usd, None);
}

#[test]
fn amounts_are_read_as_people_write_them() {
    for text in [
        "1100", " 1,100 ", "1_100", "1.1k", "1.1 K", "0.0011M", "1.1e3", "1100.0",
    ] {
        assert_eq!(
            Allowance::parse_tokens(text),
            Ok(Allowance::UpTo(1100.0)),
            "{text}"
        );
    }
    for text in ["0.5", "$0.50", ".5", "$.50"] {
        assert_eq!(
            Allowance::parse_usd(text),
            Ok(Allowance::UpTo(0.5)),
            "{text}"
        );
    }
    assert_eq!(Allowance::parse_usd("None"), Ok(Allowance::Unlimited));
    for text in [
        "",
        "0",
        "-1",
        "1,5",
        "0,500",
        "1.000,500",
        "5 dollars",
        "€5",
        "k",
        "1e999",
        "NaN",
        ",100",
    ] {
        assert!(Allowance::parse_usd(text).is_err(), "{text}");
    }
    for text in ["$5", "1.5", "500.000"] {
        assert!(Allowance::parse_tokens(text).is_err(), "{text}");
    }
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let text: String = (0..rng.usize(..8))
            .map(|_| {
                rng.choice("019,._$kMe-é ".chars().collect::<Vec<_>>())
                    .unwrap()
            })
            .collect();
        if let Ok(Allowance::UpTo(tokens)) = Allowance::parse_tokens(&text) {
            assert!(tokens >= 1.0 && tokens.fract() == 0.0, "{text}");
        }
    }
}

#[test]
fn a_bad_setting_is_refused_with_the_right_spelling_and_a_bad_variable_falls_back() {
    let mut world = World::new(&[]);
    for (body, hint) in [
        (
            json!({"nudges": -1}),
            "nudges: must be a whole number from 0 to 100, such as 2",
        ),
        (json!({"retries": "2"}), "retries: must be a whole number"),
        (json!({"onLoop": "fail"}), "`warn`, `stop`, `ignore`"),
        (json!({"budget": 5}), r#"{"tokens": 500000, "usd": 5}"#),
        (json!({"budget": {"dollars": 5}}), "`tokens` or `usd`"),
        (
            json!({"budget": {"tokens": 0}}),
            "budget.tokens: must be a whole number above 0",
        ),
        (json!({"timeouts": {"collect": "none"}}), "timeouts.collect"),
    ] {
        let fault = world.try_create(body, None).unwrap_err();
        assert_eq!(fault.code, ErrorCode::InvalidRequest);
        assert!(fault.message.contains(hint), "{}", fault.message);
    }
    let bad = [
        ("NUDGES", "two"),
        ("ON_LOOP", "kill"),
        ("BUDGET_TOKENS", "lots"),
        ("BUDGET_USD", "-1"),
        ("PRICES", r#"{"m": {"in": 1}}"#),
        ("RETRIES", "1.5"),
    ];
    let settings = Config::read(&Variables(&bad)).settings();
    assert_eq!(
        (settings.nudges, settings.budget, settings.retries),
        (2, None, 0)
    );
    let named: Vec<_> = settings
        .warnings
        .iter()
        .map(|warning| warning.split(':').next().unwrap())
        .collect();
    assert_eq!(named, bad.map(|(name, _)| name));
}

#[test]
fn a_cost_that_falls_behind_is_a_warning() {
    let mut world = World::new(&[PRICES]);
    let id = world.active(json!({"budget": {"usd": 5}}));
    let [big, small] = ["big", "small"].map(|model| json!({"model": model, "inputTokens": 1000}));
    world.send(&id, report(json!({"usage": [big]})));
    assert!(world.warnings(&id).is_empty());
    world.send(&id, report(json!({"usage": [big, small]})));
    assert_eq!(world.warnings(&id), ["budget_unchecked"]);
}

#[test]
fn the_index_is_told_a_runs_cost_at_its_end_and_not_with_each_report() {
    let mut world = World::new(&[]);
    let id = world.active(json!({}));
    let report = |usd: f64| custom("supervisor.usage", json!({"costUsd": usd}));
    let told = |world: &World| {
        let entries = world
            .delivered
            .iter()
            .map(|mail| mail.body.parse::<serde_json::Value>().unwrap());
        Vec::from_iter(entries.filter_map(|entry| entry["summary"]["costUsd"].as_f64()))
    };
    for event in [report(0.25), report(0.5), finished(), report(0.75)] {
        world.send(&id, event);
        world.pass("10s");
    }
    assert_eq!(told(&world), [0.5, 0.75]);
}
