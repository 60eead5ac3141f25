//! `runwarden tail`.

use std::time::Duration;

use runwarden::protocol::{
    BridgeState, CallOrigin, CallState, Json, Record, Seq, Status, scan::Node,
};
use tokio::time::sleep;

use crate::{
    client::{ApiError, Client},
    people::{
        Frame, Log, Messages, Outages, Target,
        output::{json_line, print, shorten},
        waiting,
    },
    terminal::{CALL_EVENT, Renderer, one_line, say},
};

/// The tail normally ends just after the terminal event, when the supervisor reports the exit. A
/// longer wait than this is explained.
const PATIENCE_AFTER_THE_END: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Start after this event
    #[arg(long, value_name = "SEQ", default_value_t = -1, allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i64).range(-1..))]
    after: i64,
    /// Exit when the run ends, without waiting for what its agent sends later
    #[arg(long)]
    no_late: bool,
    /// Accepted out of habit: `tail` always follows the log
    #[arg(long = "follow", short = 'f')]
    _follow: bool,
}

impl Args {
    pub async fn execute(self) -> anyhow::Result<u8> {
        self.target
            .with_client(async |client| self.tail(client).await)
            .await
    }

    async fn tail(&self, client: &Client) -> anyhow::Result<u8> {
        let mut log = Log::new(&self.target, client, Seq(self.after), !self.no_late);
        let mut transcript = Transcript {
            client,
            target: &self.target,
            // A wrong URL, key or id is an error now. Later trouble is an outage, to be waited out.
            record: self.target.record(client).await?.value,
            marked_late: false,
            renderer: Renderer::default(),
        };
        if self.after < 0 && !self.target.json {
            transcript.show_prompt().await?;
        }
        let mut may_explain = !(self.target.json || self.no_late);
        loop {
            let frame = tokio::select! {
                biased;
                frame = log.next() => frame?,
                () = sleep(PATIENCE_AFTER_THE_END), if may_explain && transcript.has_ended() => {
                    may_explain = false;
                    self.explain_the_wait(client).await;
                    continue;
                }
            };
            if self.target.json {
                print(&json_line(frame.json.as_str()))?;
            } else {
                transcript.show(&frame.value).await?;
            }
            let ended = frame.value.record.as_ref();
            if let Some(successor) = ended.and_then(|record| record.retried_as.as_ref()) {
                say(format_args!(
                    "the run was retried; to follow that: runwarden tail {successor}"
                ));
            }
            match ended.map(|record| record.status) {
                Some(Status::Completed) => return Ok(0),
                Some(Status::Aborted) => return Ok(3),
                Some(Status::Failed | Status::Running) => return Ok(1),
                None => {}
            }
        }
    }

    async fn explain_the_wait(&self, client: &Client) {
        let Ok(record) = self.target.record(client).await else {
            return;
        };
        if record.value.collecting {
            say(
                "the run has ended, and its agent is handing in its files; waiting (--no-late would not)",
            );
        } else if record.value.bridge.state == BridgeState::Lingering {
            say("the run has ended, but its agent may send more; waiting (--no-late would not)");
        }
    }
}

/// The log as text for a person.
struct Transcript<'a> {
    client: &'a Client,
    target: &'a Target,
    /// As it was at the start, or at the last terminal event.
    record: Record,
    marked_late: bool,
    renderer: Renderer,
}

impl Transcript<'_> {
    fn has_ended(&self) -> bool {
        self.record.finished_at.is_some()
    }

    async fn show_prompt(&mut self) -> anyhow::Result<()> {
        let prompt = Outages::persist(async || Messages::prompt(self.target, self.client).await);
        let mut out = String::new();
        if let Some(prompt) = prompt.await? {
            self.renderer.prompt(&prompt.content, &mut out);
        }
        print(&out)
    }

    async fn show(&mut self, frame: &Frame) -> anyhow::Result<()> {
        let mut out = String::new();
        let Some(event) = &frame.chunk else {
            self.renderer.finish(&mut out);
            return print(&out);
        };
        if !self.has_ended() && is_terminal(event) {
            // A runner's stream may go on after a `RUN_FINISHED`, so ask whether the run has ended.
            let record = Outages::persist(async || self.target.record(self.client).await);
            self.record = record.await?.value;
        }
        if self.has_ended() && frame.seq > Some(self.record.last_seq) && !self.marked_late {
            self.marked_late = true;
            self.renderer.finish(&mut out);
            out.push_str("── late: after the run ended ──\n");
        }
        self.renderer.render(event.as_str(), &mut out);
        print(&out)?;
        match call_for_a_person(event) {
            Some((id, state)) => print(&self.how_to_answer(&id, state).await?),
            None => Ok(()),
        }
    }

    /// What a call asks, which its event leaves out. It is empty if the call no longer waits.
    async fn how_to_answer(&self, id: &str, state: CallState) -> Result<String, ApiError> {
        let calls = Outages::persist(async || self.target.calls(self.client, state).await).await?;
        let Some(call) = calls.iter().find(|call| call.call_id == id) else {
            return Ok(String::new());
        };
        // An app may well have a tool of its own that is named `question`.
        if state == CallState::Pending && call.origin != Some(CallOrigin::Agent) {
            return Ok(String::new());
        }
        let mut lines = waiting::questions(call);
        if lines.is_empty() {
            lines.push(("with", call.args.as_str().to_owned()));
        }
        lines.extend(waiting::commands(&self.record.run_id, call));
        let line = |(label, text): &(&str, String)| {
            format!(
                "  {label}: {}\n",
                one_line(&shorten(text, waiting::ARGS_CHARS))
            )
        };
        Ok(lines.iter().map(line).collect())
    }
}

/// The call that this event sets waiting for an approval, or for the answer to a question.
fn call_for_a_person(event: &Json) -> Option<(String, CallState)> {
    let [name, value] = Node::pick_from(event.as_str(), ["name", "value"])?;
    if name.text() != CALL_EVENT {
        return None;
    }
    let [id, tool, state] = value.pick(["callId", "name", "state"]).map(Node::text);
    match (&*state, &*tool) {
        ("approval", _) => Some((id.into_owned(), CallState::Approval)),
        ("pending", "question") => Some((id.into_owned(), CallState::Pending)),
        _ => None,
    }
}

fn is_terminal(event: &Json) -> bool {
    let [kind] = Node::pick_from(event.as_str(), ["type"]).unwrap_or_default();
    matches!(&*kind.text(), "RUN_FINISHED" | "RUN_ERROR")
}
