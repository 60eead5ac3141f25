//! Follows a run's log through any outage, and gives each event once.

use std::time::Duration;

use futures_util::{StreamExt, stream::BoxStream};
use reqwest::Method;
use runwarden::protocol::{Json, Record, Seq};
use serde::Deserialize;
use tokio::time::timeout;

use super::{outages::Outages, output::Reply, target::Target};
use crate::{
    client::{
        self, ApiError, Client,
        sse::{self, Broken},
    },
    terminal::say,
    variables::INACTIVITY_TIMEOUT,
};

/// An event, or the status frame that ends the log. A later coordinator may send other frames,
/// which have none of these fields.
#[derive(Deserialize)]
pub struct Frame {
    pub seq: Option<Seq>,
    pub chunk: Option<Json>,
    pub record: Option<Record>,
}

type Stream = BoxStream<'static, Result<String, Broken>>;

pub struct Log<'a> {
    target: &'a Target,
    client: &'a Client,
    /// The last event that was given out.
    last: Seq,
    /// Whether to go on with what the agent sends after the run has ended.
    includes_late: bool,
    silence: Duration,
    stream: Option<Stream>,
    outages: Outages,
}

impl<'a> Log<'a> {
    pub fn new(target: &'a Target, client: &'a Client, after: Seq, includes_late: bool) -> Self {
        let (silence, warning) = INACTIVITY_TIMEOUT.read();
        warning.into_iter().for_each(say);
        Self {
            target,
            client,
            last: after,
            includes_late,
            silence,
            stream: None,
            outages: Outages::default(),
        }
    }

    /// Waits for the next frame. Safe to cancel.
    pub async fn next(&mut self) -> anyhow::Result<Reply<Frame>> {
        loop {
            let broken = match self.read().await {
                Ok(Some(text)) => {
                    let frame: Reply<Frame> = serde_json::from_str(&text)?;
                    self.last = frame.value.seq.unwrap_or(self.last);
                    return Ok(frame);
                }
                other => other.err(),
            };
            self.stream = None;
            match broken {
                Some(Broken::Cut(error)) => self.outages.wait_out(error).await?,
                Some(Broken::Silent) => {
                    self.warn_of_silence();
                    self.outages.pause().await;
                }
                // The coordinator closes every stream after a while, so this needs no warning.
                None => self.outages.pause().await,
            }
        }
    }

    async fn read(&mut self) -> Result<Option<String>, Broken> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => {
                let stream = self.connect().await?;
                self.outages.handle_reached();
                self.stream.insert(stream)
            }
        };
        stream.next().await.transpose()
    }

    async fn connect(&self) -> Result<Stream, Broken> {
        let request = self
            .target
            .request(self.client, Method::GET, &["stream"])
            .header("accept", "text/event-stream")
            .query(&[("lastSeq", self.last)])
            .query(&[("late", self.includes_late)]);
        let response = timeout(self.silence, client::send(request)).await;
        let response = response.map_err(|_| Broken::Silent)?.map_err(Broken::Cut)?;
        if !sse::is_stream(&response) {
            let error = ApiError::from_reply(response.url(), response.status(), &[]);
            return Err(Broken::Cut(error));
        }
        Ok(sse::messages(response, self.silence).boxed())
    }

    fn warn_of_silence(&self) {
        say(format_args!(
            "warning bridge.sse_inactivity_timeout: the coordinator sent nothing for {}s ({}); \
             resuming",
            self.silence.as_secs(),
            INACTIVITY_TIMEOUT.name,
        ));
    }
}
