//! `runwarden show`.

use runwarden::protocol::{Agent, Json, Timeout};

use crate::{
    client::Client,
    people::{
        Target,
        explain::{Moment, now},
        output::{json_line, print, shorten, table, word},
    },
    terminal::one_line,
};

const VALUE_CHARS: usize = 400;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
}

impl Args {
    pub async fn execute(self) -> anyhow::Result<u8> {
        let show = async |client: &Client| print(&self.describe(client).await?).map(|()| 0);
        self.target.with_client(show).await
    }

    async fn describe(&self, client: &Client) -> anyhow::Result<String> {
        let record = self.target.record(client).await?;
        if self.target.json {
            return Ok(json_line(record.json.as_str()));
        }
        let moment = Moment {
            record: &record.value,
            unanswered: &self.target.unanswered_calls(client).await?,
            now: now(),
        };
        let sentence = one_line(&moment.sentence());
        Ok(format!("{sentence}\n\n{}", table(&facts(&moment))))
    }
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
        let args = call.args.as_str();
        add(
            "call",
            format!("{}: {}, with {args}", call.call_id, moment.call(call)),
        );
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
