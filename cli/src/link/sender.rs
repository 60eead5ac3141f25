//! Keeps a connection open, and acts on the coordinator's replies.

use std::{convert::Infallible, sync::Arc, time::Duration};

use runwarden::protocol::{Ack, Limit};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, sleep_until},
};

use super::{
    Journal, Pace, Standing,
    channel::{Channel, Endpoint, Incoming},
    flight::{Flight, Sent, Stored},
};
use crate::{
    client::{ApiError, Backoff},
    output,
    sync::until,
};

/// The pauses between attempts at a WebSocket while HTTP stands in: the first, and the longest.
const SOCKET_RETRY: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(60)];
/// After this many sockets in a row have opened and then answered nothing, HTTP stands in.
const BROKEN_SOCKETS: u32 = 3;
/// How long the connection that is open at the end may be silent. The wait for the exit's delivery
/// is too short for the usual limit. Later connections have that one, since they may just be slow.
const SILENCE_AT_END: Duration = Duration::from_secs(3);

pub struct Sender {
    journal: Arc<Journal>,
    pace: Pace,
    news: watch::Sender<Standing>,
    backoff: Backoff,
    broken_sockets: u32,
    stored: Stored,
}

/// Why a connection is given up.
enum Break {
    Delivered,
    Retry(Option<String>),
    Fatal(String),
}

impl From<anyhow::Error> for Break {
    fn from(error: anyhow::Error) -> Self {
        Self::Fatal(format!("{error:#}"))
    }
}

impl Sender {
    pub(super) fn new(journal: Arc<Journal>, pace: Pace, news: watch::Sender<Standing>) -> Self {
        Self {
            journal,
            pace,
            news,
            backoff: Backoff::default(),
            broken_sockets: 0,
            stored: Stored::default(),
        }
    }

    pub async fn run(mut self, endpoint: Endpoint) {
        let end = loop {
            let Err(cause) = self.connect(&endpoint).await;
            match cause {
                Break::Delivered => break Ok(()),
                Break::Fatal(why) => break Err(why),
                Break::Retry(None) => {}
                Break::Retry(trouble) => {
                    self.news.send_modify(|news| news.trouble = trouble);
                    sleep(self.backoff.pause()).await;
                }
            }
        };
        self.news.send_modify(|news| news.end = Some(end));
    }

    /// Uses a socket if one opens soon, and until then HTTP.
    async fn connect(&mut self, endpoint: &Endpoint) -> Result<Infallible, Break> {
        let [mut pause, longest] = SOCKET_RETRY;
        let is_broken = self.broken_sockets >= BROKEN_SOCKETS;
        let failed = Notify::new();
        let socket = async {
            if is_broken {
                failed.notify_one();
                sleep(longest).await;
            }
            loop {
                if let Some(opened) = Channel::socket(endpoint).await {
                    return opened;
                }
                failed.notify_one();
                sleep(pause).await;
                pause = (pause * 2).min(longest);
            }
        };
        let http = async {
            let _ = tokio::time::timeout(SOCKET_RETRY[0], failed.notified()).await;
            self.converse(Channel::http(endpoint), endpoint).await
        };
        let (channel, state) = tokio::select! {
            opened = socket => opened,
            end = http => return end,
        };
        self.broken_sockets += 1;
        self.heard(state)?;
        self.converse(channel, endpoint).await
    }

    async fn converse(
        &mut self,
        channel: Channel,
        endpoint: &Endpoint,
    ) -> Result<Infallible, Break> {
        let journal = Arc::clone(&self.journal);
        let mut flight = Flight::new(channel, self.pace);
        let (was_sealed, mut sealed_at) = (journal.is_sealed(), None);
        loop {
            if !was_sealed && journal.is_sealed() {
                sealed_at.get_or_insert_with(Instant::now);
            }
            let silent_at_end = sealed_at.map(|at| at.max(flight.last_heard) + SILENCE_AT_END);
            let ack = self.news.borrow().ack.clone();
            let beat_due = flight.beat(ack.as_ref(), endpoint);
            // Until the first word, it is not known where the events start.
            let may_send = ack.is_some() || journal.is_closed();
            let batch_due = if may_send {
                flight.send(&journal, &self.stored)?
            } else {
                None
            };
            tokio::select! {
                biased;
                incoming = flight.channel.receive() => {
                    flight.last_heard = Instant::now();
                    let incoming = incoming.ok_or(Break::Retry(Some("the link was cut".to_owned())))?;
                    if flight.channel.is_socket {
                        self.broken_sockets = 0;
                    }
                    match incoming {
                        Incoming::Reply(reply) => self.replied(reply, flight.answered())?,
                        Incoming::State(state) => self.heard(state)?,
                        Incoming::Pong => self.backoff.reset(),
                    }
                }
                () = sleep_until(flight.last_heard + self.pace.inactivity) => {
                    let silence = Limit::After(self.pace.inactivity);
                    let trouble = format!("the coordinator was silent for {silence}");
                    journal.warn("bridge.sse_inactivity_timeout", &format!("{trouble}; reconnecting"));
                    return Err(Break::Retry(Some(trouble)));
                }
                () = until(silent_at_end) => return Err(Break::Retry(None)),
                () = sleep_until(beat_due) => {}
                () = until(batch_due) => {}
                () = journal.changed.notified() => {}
            }
        }
    }

    fn replied(&mut self, reply: Result<Ack, ApiError>, sent: Option<Sent>) -> Result<(), Break> {
        let ack = match reply {
            Ok(ack) => ack,
            Err(error) => return self.refused(&error, sent),
        };
        match sent {
            Some(Sent::Exit) => return Err(Break::Delivered),
            Some(Sent::Batch { end, .. }) if end.offset > self.stored.until.offset => {
                self.stored.until = end
            }
            _ => {}
        }
        if !matches!(sent, Some(Sent::Heartbeat)) || self.stored.until == self.journal.spool().end()
        {
            self.backoff.reset();
        }
        self.heard(ack)
    }

    fn heard(&mut self, ack: Ack) -> Result<(), Break> {
        let mut spool = self.journal.spool();
        if ack.offset > self.stored.until.offset || self.news.borrow().ack.is_none() {
            self.stored.until = spool.seek(ack.offset)?;
        }
        spool.release(self.stored.until.offset);
        self.news
            .send_modify(|news| (news.ack, news.trouble) = (Some(ack), None));
        Ok(())
    }

    fn refused(&mut self, error: &ApiError, sent: Option<Sent>) -> Result<(), Break> {
        let retry = Break::Retry(Some(error.to_string()));
        let ApiError::Refused { reply, .. } = error else {
            return Err(retry);
        };
        match (&*reply.code, sent) {
            ("closed", Some(Sent::Exit)) => Err(Break::Delivered),
            ("closed" | "log_limit", _) => {
                self.journal.close();
                self.news
                    .send_modify(|news| _ = news.closed.get_or_insert_with(|| reply.error.clone()));
                Ok(())
            }
            // This exit was sent behind the batch that closed the log.
            ("offset_gap", _) if self.journal.is_closed() => Err(Break::Retry(None)),
            ("offset_gap", _) => {
                self.stored.until = self.journal.spool().seek(reply.offset.unwrap_or(0))?;
                Err(retry)
            }
            ("invalid_event" | "too_large", Some(Sent::Batch { offset, end })) => {
                if self
                    .stored
                    .substitute
                    .as_ref()
                    .is_some_and(|(at, _)| *at == offset)
                {
                    return Err(Break::Fatal(error.to_string()));
                }
                self.stored.suspect_until = self.stored.suspect_until.max(end.offset);
                if end.offset == offset + 1 {
                    let message = format!("the coordinator refused an event: {}", reply.error);
                    self.stored.substitute =
                        Some((offset, output::warning("event.refused", &message)));
                }
                Err(Break::Retry(None))
            }
            (code, _) if code == "queued" || error.is_passing() => Err(retry),
            _ => Err(Break::Fatal(error.to_string())),
        }
    }
}
