//! `runwarden show`.

use reqwest::Method;
use runwarden::protocol::{
    Agent, Artifacts, Call, ErrorCode, Json, Message, Phase, Record, RunId, Timeout, Timestamp,
    explain::{call_phrase, open_phrase, processes_phrase, repetition_phrase},
    scan::Node,
};

use crate::{
    client::{self, ApiError, Client},
    people::{
        Explained, Messages, Target,
        output::{json_line, print, shorten, span, table, word},
        spending, waiting,
    },
    terminal::{content_text, one_line},
};

const VALUE_CHARS: usize = 400;
/// How many of the newest messages are listed.
const MOST_MESSAGES: usize = 20;
const MOST_ARTIFACTS: usize = 20;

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
        if self.target.json {
            return Ok(json_line(self.target.record(client).await?.json.as_str()));
        }
        let Explained { record, verdict } = Explained::read(&self.target, client).await?;
        // An older coordinator has no rescue settings, and their defaults here would mislead.
        let [nudges] = Node::pick_from(record.json.as_str(), ["nudges"]).unwrap_or_default();
        let is_recent = !nudges.is_null();
        let mut rows = facts(&record.value, verdict.at, is_recent);
        if is_recent {
            rows.extend(self.artifact_rows(client).await?);
        }
        rows.extend(message_rows(&Messages::all(&self.target, client).await?));
        for call in self.target.unanswered_calls(client).await? {
            rows.extend(call_rows(&record.value.run_id, &call, verdict.at));
        }
        let sentence = one_line(&verdict.text);
        Ok(format!("{sentence}\n\n{}", table(&rows)))
    }

    async fn artifact_rows(&self, client: &Client) -> Result<Vec<[String; 2]>, ApiError> {
        let request = self.target.request(client, Method::GET, &["artifacts"]);
        let Artifacts { artifacts, .. } = match client::fetch(request).await {
            // A deployment without the bucket has no artifacts.
            Err(error)
                if matches!(
                    error.kind(),
                    Some(ErrorCode::NotConfigured | ErrorCode::NotFound)
                ) =>
            {
                return Ok(Vec::new());
            }
            reply => reply?,
        };
        let mut lines = Vec::new();
        for artifact in artifacts.iter().take(MOST_ARTIFACTS) {
            let name = shorten(&artifact.name, VALUE_CHARS);
            lines.push(format!(
                "{name} ({} bytes)",
                spending::grouped(artifact.size)
            ));
        }
        if let more @ 1.. = artifacts.len() - lines.len() {
            lines.push(format!("… {more} more, which `pull` fetches too"));
        }
        Ok(lines
            .into_iter()
            .map(|line| ["artifact".into(), line])
            .collect())
    }
}

fn facts(record: &Record, now: Timestamp, is_recent: bool) -> Vec<[String; 2]> {
    let mut rows = Vec::new();
    let mut add =
        |name: &str, value: String| rows.push([name.into(), shorten(&value, VALUE_CHARS)]);
    let ago = |time| format!("{} ago", span(now.since(time)));

    add("run", record.run_id.to_string());
    add("thread", record.thread_id.clone());
    for (name, text) in [("title", &record.title), ("owner", &record.owner)] {
        if let Some(text) = text {
            add(name, text.clone());
        }
    }
    add("status", word(&record.status));
    add("phase", word(&record.phase));
    if let Some(error) = &record.error {
        add("error", format!("{}: {}", error.code, error.message));
    }
    for (name, run) in [
        ("retry of", &record.retry_of),
        ("retried as", &record.retried_as),
    ] {
        if let Some(run) = run {
            add(name, run.to_string());
        }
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
    if let Some(processes) = record
        .agent
        .processes
        .filter(|_| record.phase != Phase::Ended)
    {
        add("commands", processes_phrase(processes, now));
    }
    add("bridge", word(&record.bridge.state));
    for work in &record.watchdog.open {
        add(&word(&work.kind), open_phrase(work, now));
    }
    if let Some(repetition) = &record.repetition {
        add("loop", repetition_phrase(repetition));
    }
    for rule in &record.watchdog.rules {
        add("warning", format!("{}: {}", rule.code, rule.message));
    }
    let mut limits = vec![
        Timeout::Stall,
        Timeout::Tool,
        Timeout::Heartbeat,
        Timeout::Run,
        Timeout::Warning,
    ];
    limits.extend(is_recent.then_some(Timeout::Collect));
    let limit =
        |timeout: Timeout| format!("{} {}", timeout.name(), record.timeouts.in_effect(timeout));
    add(
        "limits",
        limits.into_iter().map(limit).collect::<Vec<_>>().join(", "),
    );
    add("on stall", word(&record.on_stall));
    if is_recent {
        add("on loop", word(&record.on_loop));
        add(
            "nudges",
            format!("{} of {} used", record.nudges_used, record.nudges),
        );
        add("retries", record.retries.to_string());
    }
    if let Some(tokens) = spending::tokens(record) {
        add("usage", tokens);
    }
    for model in spending::by_model(record) {
        add("  model", model);
    }
    if let Some(cost) = spending::cost(record) {
        add("cost", cost);
    }
    // An agent of one's own may report its usage in a shape of its own.
    let other_usage = record.usage.as_ref();
    let other_usage = other_usage.filter(|usage| !usage.as_str().starts_with('['));
    for (name, value) in [
        ("metadata", Some(&record.metadata)),
        ("result", record.result.as_ref()),
        ("usage", other_usage),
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

fn call_rows(run: &RunId, call: &Call, now: Timestamp) -> Vec<[String; 2]> {
    let mut details = waiting::questions(call);
    let mut summary = format!("{}: {}", call.call_id, call_phrase(call.into(), now));
    if details.is_empty() {
        summary += &format!(
            ", with {}",
            shorten(call.args.as_str(), waiting::ARGS_CHARS)
        );
    }
    let left = call.deadline.map(|deadline| span(deadline.since(now)));
    details.extend(left.map(|left| ("fails in", left)));
    details.extend(waiting::commands(run, call));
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
