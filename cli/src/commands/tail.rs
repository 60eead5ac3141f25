//! `runwarden tail`.

use std::{
    pin::pin,
    time::{Duration, Instant},
};

use futures_util::StreamExt;
use reqwest::Method;
use runwarden::protocol::{BridgeState, Json, Record, Seq, Status};
use serde::Deserialize;
use tokio::time::{sleep, timeout};

use crate::{
    client::{
        self, ApiError, Backoff, Client, Doubt,
        sse::{self, Broken},
    },
    people::{
        Target,
        output::{json_line, print},
    },
    terminal::{Renderer, say},
    variables::INACTIVITY_TIMEOUT,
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
        let (silence, warning) = INACTIVITY_TIMEOUT.read();
        warning.into_iter().for_each(say);
        let mut follower = Follower {
            client,
            last: Seq(self.after),
            options: self,
            silence,
            end: None,
            marked_late: false,
            explained_wait: false,
            renderer: Renderer::default(),
            backoff: Backoff::default(),
            doubt: Doubt::default(),
            cut_off: false,
        };
        // A wrong URL, key or id is an error now. Later trouble is an outage, to be waited out.
        follower.find_the_end().await?;
        Ok(match follower.follow().await? {
            Status::Completed => 0,
            Status::Aborted => 3,
            Status::Failed | Status::Running => 1,
        })
    }
}

/// An event or the status frame. A later coordinator may send other frames, which are skipped.
#[derive(Deserialize)]
struct Frame {
    seq: Option<Seq>,
    chunk: Option<Json>,
    record: Option<Record>,
}

struct Follower<'a> {
    client: &'a Client,
    options: &'a Args,
    silence: Duration,
    /// The last event that was printed.
    last: Seq,
    /// The record's `lastSeq`, once the run is known to have ended.
    end: Option<Seq>,
    marked_late: bool,
    explained_wait: bool,
    renderer: Renderer,
    backoff: Backoff,
    doubt: Doubt,
    /// Whether the person has been told of an outage that is still going on.
    cut_off: bool,
}

/// How one stream ended.
enum Close {
    Outcome(Status),
    /// The coordinator closes every stream after a while, so this needs no warning.
    Clean,
    Silent,
}

impl Follower<'_> {
    async fn follow(&mut self) -> anyhow::Result<Status> {
        loop {
            match self.connect().await {
                Ok(Close::Outcome(status)) => return Ok(status),
                Ok(Close::Clean) => {}
                Ok(Close::Silent) => say(format_args!(
                    "warning bridge.sse_inactivity_timeout: the coordinator sent nothing for {}s \
                     ({}); resuming",
                    self.silence.as_secs(),
                    INACTIVITY_TIMEOUT.name,
                )),
                Err(error) => {
                    let error = error.downcast::<ApiError>()?;
                    if self.doubt.believes(!error.is_outage(), Instant::now()) {
                        return Err(error.into());
                    }
                    if !std::mem::replace(&mut self.cut_off, true) {
                        say(format_args!("{error}; retrying"));
                    }
                }
            }
            sleep(self.backoff.pause()).await;
        }
    }

    async fn connect(&mut self) -> anyhow::Result<Close> {
        let Args {
            target, no_late, ..
        } = self.options;
        let request = target
            .request(self.client, Method::GET, &["stream"])
            .header("accept", "text/event-stream")
            .query(&[("lastSeq", self.last)])
            .query(&[("late", !no_late)]);
        let Ok(response) = timeout(self.silence, client::send(request)).await else {
            return Ok(Close::Silent);
        };
        let response = response?;
        if !sse::is_stream(&response) {
            return Err(ApiError::from_reply(response.url(), response.status(), &[]).into());
        }
        self.backoff.reset();
        self.doubt.reset();
        if std::mem::take(&mut self.cut_off) {
            say("connected again");
        }
        let mut messages = pin!(sse::messages(response, self.silence));
        loop {
            let message = tokio::select! {
                biased;
                message = messages.next() => message,
                () = sleep(PATIENCE_AFTER_THE_END), if self.owes_an_explanation() => {
                    self.explain_the_wait().await;
                    continue;
                }
            };
            let message = match message {
                Some(Ok(message)) => message,
                Some(Err(Broken::Silent)) => return Ok(Close::Silent),
                Some(Err(Broken::Cut(error))) => return Err(error.into()),
                None => return Ok(Close::Clean),
            };
            if let Some(status) = self.show(&message).await? {
                return Ok(Close::Outcome(status));
            }
        }
    }

    async fn show(&mut self, message: &str) -> anyhow::Result<Option<Status>> {
        let frame: Frame = serde_json::from_str(message)?;
        let mut out = String::new();
        if self.options.target.json {
            out = json_line(message);
        } else if let Some(event) = &frame.chunk {
            if self.end.is_none() && is_terminal(event) {
                // A runner's stream may go on after a `RUN_FINISHED`, so ask whether the run has ended.
                self.find_the_end().await?;
            }
            if self.end.is_some() && frame.seq > self.end && !self.marked_late {
                self.marked_late = true;
                self.renderer.finish(&mut out);
                out.push_str("── late: after the run ended ──\n");
            }
            self.renderer.render(event.as_str(), &mut out);
        } else {
            self.renderer.finish(&mut out);
        }
        print(&out)?;
        self.last = frame.seq.unwrap_or(self.last);
        Ok(frame.record.map(|record| record.status))
    }

    async fn find_the_end(&mut self) -> Result<Record, ApiError> {
        let record = self.options.target.record(self.client).await?.value;
        self.end = record.finished_at.map(|_| record.last_seq);
        Ok(record)
    }

    fn owes_an_explanation(&self) -> bool {
        let Args {
            target, no_late, ..
        } = self.options;
        self.end.is_some() && !(self.explained_wait || target.json || *no_late)
    }

    async fn explain_the_wait(&mut self) {
        self.explained_wait = true;
        let record = self.find_the_end().await;
        if record.is_ok_and(|record| record.bridge.state == BridgeState::Lingering) {
            say("the run has ended, but its agent may send more; waiting (--no-late would not)");
        }
    }
}

fn is_terminal(event: &Json) -> bool {
    #[derive(Deserialize)]
    struct Event {
        r#type: String,
    }
    let event = event.parse::<Event>();
    event.is_ok_and(|event| matches!(event.r#type.as_str(), "RUN_FINISHED" | "RUN_ERROR"))
}
