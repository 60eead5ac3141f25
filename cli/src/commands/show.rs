//! `runwarden show`.

use runwarden::protocol::{Agent, Call, Json, Message, Timeout};

use crate::{
    client::Client,
    people::{
        Messages, Target,
        explain::{Moment, now},
        output::{json_line, print, shorten, table, word},
        waiting,
    },
    terminal::{content_text, one_line},
};

const VALUE_CHARS: usize = 400;
/// How many of the newest messages are listed.
const MOST_MESSAGES: usize = 20;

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
        let mut rows = facts(&moment);
        rows.extend(message_rows(&Messages::all(&self.target, client).await?));
        rows.extend(
            moment
                .unanswered
                .iter()
                .flat_map(|call| call_rows(&moment, call)),
        );
        let sentence = one_line(&moment.sentence());
        Ok(format!("{sentence}\n\n{}", table(&rows)))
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
    if let Some(can) = record.agent.can.as_ref().filter(|can| !can.is_empty()) {
        add("can", can.join(", "));
    }
    add("bridge", word(&record.bridge.state));
    for work in &record.watchdog.open {
        add(&word(&work.kind), moment.open(work));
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

fn message_rows(messages: &Messages) -> Vec<[String; 2]> {
    let text = |message: &Message| shorten(&content_text(message.content.as_str()), VALUE_CHARS);
    let mut rows = Vec::new();
    if let Some(prompt) = &messages.prompt {
        rows.push(["prompt".into(), text(prompt)]);
    }
    let left_out = messages.later.len().saturating_sub(MOST_MESSAGES);
    if left_out > 0 {
        rows.push([
            "message".into(),
            format!("… {left_out} more, which `tail` shows"),
        ]);
    }
    for message in &messages.later[left_out..] {
        let about = format!("{}, from the {}", word(&message.state), word(&message.from));
        rows.push(["message".into(), format!("{about}: {}", text(message))]);
    }
    rows
}

fn call_rows(moment: &Moment, call: &Call) -> Vec<[String; 2]> {
    let mut details = waiting::questions(call);
    let mut summary = format!("{}: {}", call.call_id, moment.call(call));
    if details.is_empty() {
        summary += &format!(
            ", with {}",
            shorten(call.args.as_str(), waiting::ARGS_CHARS)
        );
    }
    details.extend(waiting::commands(&moment.record.run_id, call));
    let mut rows = vec![["call".into(), summary]];
    for (label, text) in details {
        rows.push([format!("  {label}"), shorten(&text, waiting::ARGS_CHARS)]);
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
