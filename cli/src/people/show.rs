//! `runwarden show`.

use runwarden::protocol::{Agent, Json, Timeout};

use super::{
    Target,
    explain::Moment,
    now,
    output::{json_line, print, shorten, table, word},
};
use crate::{client::Client, terminal::one_line};

const VALUE_CHARS: usize = 400;

pub async fn execute(target: &Target, client: &Client) -> anyhow::Result<()> {
    let record = target.record(client).await?;
    if target.json {
        return print(&json_line(record.json.as_str()));
    }
    let moment = Moment {
        record: &record.value,
        unanswered: &target.unanswered_calls(client).await?,
        now: now(),
    };
    let (sentence, facts) = (one_line(&moment.sentence()), table(&facts(&moment)));
    print(&format!("{sentence}\n\n{facts}"))
}

fn facts(moment: &Moment) -> Vec<[String; 2]> {
    let record = moment.record;
    let mut rows = Vec::new();
    let mut add =
        |name: &str, value: String| rows.push([name.into(), shorten(&value, VALUE_CHARS)]);
    let ago = |time| format!("{} ago", moment.age(time));

    add("run", record.run_id.to_string());
    add("thread", record.thread_id.clone());
    add("status", word(&record.status));
    add("phase", word(&record.phase));
    if let Some(error) = &record.error {
        add("error", format!("{}: {}", error.code, error.message));
    }
    add("created", ago(record.started_at));
    match record.finished_at {
        Some(time) => add("ended", ago(time)),
        None => add("activity", ago(record.updated_at)),
    }
    let events = record.last_seq.plus(1);
    match record.late_events {
        0 => add("events", events.to_string()),
        late => add("events", format!("{events}, and {late} late")),
    }
    add("agent", agent(&record.agent));
    add("bridge", word(&record.bridge.state));
    for work in &record.watchdog.open {
        add(&word(&work.kind), moment.open(work));
    }
    for call in moment.unanswered {
        let (id, args) = (&call.call_id, call.args.as_str());
        add("call", format!("{id}: {}, with {args}", moment.call(call)));
    }
    let limits = [
        Timeout::Stall,
        Timeout::Tool,
        Timeout::Heartbeat,
        Timeout::Run,
        Timeout::Warning,
    ];
    let limits = limits.map(|timeout| format!("{} {}", timeout.name(), moment.limit(timeout)));
    add("limits", limits.join(", "));
    add("on stall", word(&record.on_stall));
    for (name, value) in [
        ("metadata", Some(&record.metadata)),
        ("result", record.result.as_ref()),
        ("usage", record.usage.as_ref()),
    ] {
        if let Some(value) = value.filter(|value| value.as_str() != "{}") {
            add(name, text(value));
        }
    }
    rows
}

fn agent(agent: &Agent) -> String {
    let state = word(&agent.state);
    let exit = agent.exit.as_ref();
    match exit.map(|exit| (&exit.signal, exit.code)) {
        Some((Some(signal), _)) => format!("{state} on signal {signal}"),
        Some((_, Some(code))) => format!("{state} with code {code}"),
        _ => state,
    }
}

fn text(value: &Json) -> String {
    value.parse().unwrap_or_else(|_| value.as_str().to_owned())
}
