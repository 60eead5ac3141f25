//! Decides what to send and when, and reconnects.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use runwarden::protocol::{Ack, Limit, Phase};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use super::{
    Journal, Pace, Standing,
    channel::{Channel, Endpoint, Incoming, Request},
};
use crate::{
    client::{ApiError, Backoff},
    output,
    spool::Position,
    sync::until,
};

const BATCH_BYTES: u64 = 512 * 1024;
/// No batch is sent while this many bytes await their reply.
const WINDOW_BYTES: u64 = 4 * BATCH_BYTES;
const LONGEST_HEARTBEAT: Duration = Duration::from_secs(10);
/// Over HTTP, a heartbeat's reply is the only news that the queue has moved.
const QUEUE_POLL: Duration = Duration::from_secs(1);
/// The pauses between attempts at a WebSocket while HTTP stands in: the first, and the longest.
const SOCKET_RETRY: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(60)];
/// After this many sockets in a row have opened and then answered nothing, HTTP stands in.
const BROKEN_SOCKETS: u32 = 3;

pub struct Sender {
    journal: Arc<Journal>,
    pace: Pace,
    news: watch::Sender<Standing>,
    backoff: Backoff,
    broken_sockets: u32,
    /// The end of the last batch that was acknowledged.
    acknowledged: Position,
    /// Events before this offset go one at a time, to find the one that spoiled a batch.
    suspect_until: u64,
    /// An event that was refused, and the warning that takes its place.
    substitute: Option<(u64, Vec<u8>)>,
}

/// What one connection has sent.
struct Flight {
    next: Position,
    /// The requests that await a reply, oldest first.
    unanswered: VecDeque<Sent>,
    last_batch: Option<Instant>,
    last_beat: Option<Instant>,
    exit_sent: bool,
}

enum Sent {
    Batch { offset: u64, end: Position },
    Heartbeat,
    Exit,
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
    pub fn new(journal: Arc<Journal>, pace: Pace, news: watch::Sender<Standing>) -> Self {
        Self {
            journal,
            pace,
            news,
            backoff: Backoff::default(),
            broken_sockets: 0,
            acknowledged: Position::default(),
            suspect_until: 0,
            substitute: None,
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
    async fn connect(&mut self, endpoint: &Endpoint) -> Result<std::convert::Infallible, Break> {
        let [mut pause, longest] = SOCKET_RETRY;
        let is_broken = self.broken_sockets >= BROKEN_SOCKETS;
        let failed = tokio::sync::Notify::new();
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
            self.converse(Channel::http(endpoint)).await
        };
        let (channel, state) = tokio::select! {
            opened = socket => opened,
            end = http => return end,
        };
        self.broken_sockets += 1;
        self.heard(state)?;
        self.converse(channel).await
    }

    async fn converse(&mut self, mut channel: Channel) -> Result<std::convert::Infallible, Break> {
        let journal = Arc::clone(&self.journal);
        let mut last_heard = Instant::now();
        let mut flight = Flight {
            next: self.acknowledged,
            unanswered: VecDeque::new(),
            last_batch: None,
            // Opening a socket is a heartbeat.
            last_beat: channel.is_socket.then_some(last_heard),
            exit_sent: false,
        };
        loop {
            let beat_due = self.beat(&channel, &mut flight);
            let batch_due = self.send(&channel, &mut flight)?;
            tokio::select! {
                biased;
                incoming = channel.receive() => {
                    last_heard = Instant::now();
                    let incoming = incoming.ok_or(Break::Retry(Some("the link was cut".to_owned())))?;
                    if channel.is_socket {
                        self.broken_sockets = 0;
                    }
                    match incoming {
                        Incoming::Reply(reply) => self.replied(reply, flight.unanswered.pop_front())?,
                        Incoming::State(state) => self.heard(state)?,
                        Incoming::Pong => self.backoff.reset(),
                    }
                }
                () = sleep_until(last_heard + self.pace.inactivity) => {
                    let silence = Limit::After(self.pace.inactivity);
                    let trouble = format!("the coordinator was silent for {silence}");
                    journal.warn("bridge.sse_inactivity_timeout", &format!("{trouble}; reconnecting"));
                    return Err(Break::Retry(Some(trouble)));
                }
                () = sleep_until(beat_due) => {}
                () = until(batch_due) => {}
                () = journal.changed.notified() => {}
            }
        }
    }

    /// Sends a heartbeat if one is due, and says when the next is.
    fn beat(&self, channel: &Channel, flight: &mut Flight) -> Instant {
        let news = self.news.borrow();
        let limit = news.ack.as_ref().and_then(|ack| ack.heartbeat_ms);
        let limit = limit.map_or(Duration::MAX, Duration::from_millis);
        let mut interval = (limit.min(self.pace.inactivity) / 3)
            .clamp(Duration::from_millis(10), LONGEST_HEARTBEAT);
        if !channel.is_socket
            && news
                .ack
                .as_ref()
                .is_some_and(|ack| ack.phase == Phase::Queued)
        {
            interval = interval.min(QUEUE_POLL);
        }
        let now = Instant::now();
        if let Some(due) = flight
            .last_beat
            .map(|last| last + interval)
            .filter(|due| *due > now)
        {
            return due;
        }
        if channel.is_socket {
            channel.send(Request::Ping);
        } else if !flight
            .unanswered
            .iter()
            .any(|sent| matches!(sent, Sent::Heartbeat))
        {
            channel.send(Request::Heartbeat);
            flight.unanswered.push_back(Sent::Heartbeat);
        }
        flight.last_beat = Some(now);
        now + interval
    }

    /// Sends the batches that are due and then the exit, and says when the next batch is due.
    fn send(&self, channel: &Channel, flight: &mut Flight) -> Result<Option<Instant>, Break> {
        let is_closed = self.journal.is_closed();
        if self.news.borrow().ack.is_none() && !is_closed {
            return Ok(None);
        }
        if flight.next.offset < self.acknowledged.offset {
            flight.next = self.acknowledged;
        }
        let spool = self.journal.spool();
        while flight.next.byte < spool.end().byte && !is_closed {
            let (from, now) = (flight.next, Instant::now());
            let is_suspect = from.offset < self.suspect_until;
            let window = if is_suspect { 1 } else { WINDOW_BYTES };
            // Over HTTP, small batches would queue up behind a slow round trip.
            let is_waiting = !channel.is_socket && !flight.unanswered.is_empty();
            if from.byte - self.acknowledged.byte >= window || is_waiting {
                return Ok(None);
            }
            let is_full = spool.end().byte - from.byte >= BATCH_BYTES;
            let due = flight
                .last_batch
                .map_or(now, |last| last + self.pace.flush_interval);
            if due > now && !is_full && !is_suspect && spool.manifest.exit.is_none() {
                return Ok(Some(due));
            }
            let (mut events, end) = spool.read(from, if is_suspect { 1 } else { BATCH_BYTES })?;
            if let Some((_, warning)) = self
                .substitute
                .as_ref()
                .filter(|(at, _)| *at == from.offset)
            {
                events.clone_from(warning);
            }
            channel.send(Request::Append {
                offset: from.offset,
                events,
            });
            flight.unanswered.push_back(Sent::Batch {
                offset: from.offset,
                end,
            });
            (flight.next, flight.last_batch) = (end, Some(now));
        }
        if let Some(mut exit) = spool.manifest.exit.clone().filter(|_| !flight.exit_sent) {
            exit.offset = (!is_closed).then_some(spool.end().offset);
            channel.send(Request::Exit(exit));
            flight.unanswered.push_back(Sent::Exit);
            flight.exit_sent = true;
        }
        Ok(None)
    }

    fn replied(&mut self, reply: Result<Ack, ApiError>, sent: Option<Sent>) -> Result<(), Break> {
        let ack = match reply {
            Ok(ack) => ack,
            Err(error) => return self.refused(&error, sent),
        };
        match sent {
            Some(Sent::Exit) => return Err(Break::Delivered),
            Some(Sent::Batch { end, .. }) if end.offset > self.acknowledged.offset => {
                self.acknowledged = end
            }
            _ => {}
        }
        if !matches!(sent, Some(Sent::Heartbeat)) || self.acknowledged == self.journal.spool().end()
        {
            self.backoff.reset();
        }
        self.heard(ack)
    }

    fn heard(&mut self, ack: Ack) -> Result<(), Break> {
        let mut spool = self.journal.spool();
        if ack.offset > self.acknowledged.offset || self.news.borrow().ack.is_none() {
            self.acknowledged = spool.seek(ack.offset)?;
        }
        spool.release(self.acknowledged.offset);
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
                self.acknowledged = self.journal.spool().seek(reply.offset.unwrap_or(0))?;
                Err(retry)
            }
            ("invalid_event" | "too_large", Some(Sent::Batch { offset, end })) => {
                if self
                    .substitute
                    .as_ref()
                    .is_some_and(|(at, _)| *at == offset)
                {
                    return Err(Break::Fatal(error.to_string()));
                }
                self.suspect_until = self.suspect_until.max(end.offset);
                if end.offset == offset + 1 {
                    let message = format!("the coordinator refused an event: {}", reply.error);
                    self.substitute = Some((offset, output::warning("event.refused", &message)));
                }
                Err(Break::Retry(None))
            }
            (code, _) if code == "queued" || error.is_passing() => Err(retry),
            _ => Err(Break::Fatal(error.to_string())),
        }
    }
}
