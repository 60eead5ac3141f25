//! One message on its way to the bridge, through as many attempts as it takes.

use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::{
    StatusCode,
    header::{HeaderMap, HeaderValue},
};
use runwarden::protocol::{ErrorCode, WAIT_HEADER, WAIT_ON_LINK, limits::EVENT_BYTES, scan::Node};
use tracing::debug;

use crate::{
    client::{ApiError, Backoff, Doubt},
    relay::rpc::{INTERNAL_ERROR, Reply},
};

/// No bridge stays open for longer than this after its run.
const LONGEST_OUTAGE: Duration = Duration::from_secs(24 * 3600);

/// How one attempt to post a message ended.
#[derive(Debug)]
pub enum Attempt {
    /// The bridge gave a JSON-RPC response.
    Answered(Reply),
    /// The reply was an empty 202, which is what the bridge gives to a notification.
    Accepted,
    /// The call waits for a person. It is worth repeating once the link's count exceeds this.
    Parked {
        wakeups: u32,
    },
    /// The bridge began a stream, which ended before the answer.
    StreamCut,
    Failed(ApiError),
}

enum State {
    /// The message is to be posted at this time.
    Due(Instant),
    /// An attempt is under way.
    Posted,
    /// No request is open, until the link's count of wake-ups exceeds this.
    Parked { wakeups: u32 },
}

pub struct Exchange {
    /// For a tool call these include the key that makes a repeat join the same call.
    headers: HeaderMap,
    message: Bytes,
    /// The request's id, as JSON. It is `None` if the message needs no answer.
    request_id: Option<String>,
    state: State,
    was_parked: bool,
    backoff: Backoff,
    doubt: Doubt,
    last_reached: Instant,
}

impl Exchange {
    pub fn new(
        headers: HeaderMap,
        message: String,
        request_id: Option<String>,
        now: Instant,
    ) -> Self {
        Self {
            headers,
            message: message.into(),
            request_id,
            state: State::Due(now),
            was_parked: false,
            backoff: Backoff::default(),
            doubt: Doubt::default(),
            last_reached: now,
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self.state {
            State::Due(due) => Some(due),
            State::Posted | State::Parked { .. } => None,
        }
    }

    pub fn was_parked(&self) -> bool {
        self.was_parked
    }

    /// The request to post, if an attempt is due.
    pub fn poll_post(&mut self, can_park: bool, now: Instant) -> Option<(HeaderMap, Bytes)> {
        self.deadline().filter(|due| *due <= now)?;
        self.state = State::Posted;
        let mut headers = self.headers.clone();
        if can_park {
            headers.insert(WAIT_HEADER, HeaderValue::from_static(WAIT_ON_LINK));
        }
        Some((headers, self.message.clone()))
    }

    /// Repeats a parked call if `count` says that it may have an answer, or if there is no count
    /// to wait for.
    pub fn handle_wakeups(&mut self, count: Option<u32>, now: Instant) {
        if matches!(self.state, State::Parked { wakeups } if !must_wait(wakeups, count)) {
            self.state = State::Due(now);
            self.backoff.reset();
            // A person may take days, and that time is no outage.
            self.last_reached = now;
        }
    }

    /// Gives the reply for the agent, or else plans another attempt. `count` is as for
    /// [`Self::handle_wakeups`].
    pub fn handle_attempt(
        &mut self,
        attempt: Attempt,
        count: Option<u32>,
        now: Instant,
    ) -> Option<Reply> {
        match attempt {
            Attempt::Answered(reply) => return Some(reply),
            Attempt::Accepted if self.request_id.is_none() => return Some(Reply::accepted()),
            // The bridge never leaves a request without an answer, so this came from a gateway.
            Attempt::Accepted => self.doubt.reset(),
            Attempt::Parked { wakeups } => {
                self.was_parked = true;
                self.doubt.reset();
                self.last_reached = now;
                // Otherwise the link's news has overtaken this reply, or will never come.
                if must_wait(wakeups, count) {
                    debug!("the call is parked");
                    self.state = State::Parked { wakeups };
                    return None;
                }
            }
            Attempt::StreamCut => {
                self.doubt.reset();
                self.backoff.reset();
                self.last_reached = now;
            }
            Attempt::Failed(error) if self.is_final(&error, now) => {
                return Some(self.failure(&format!("the bridge refused the request: {error}")));
            }
            Attempt::Failed(error) => debug!("{error}; retrying"),
        }
        if now - self.last_reached >= LONGEST_OUTAGE {
            return Some(self.failure("the coordinator has been out of reach for 24 hours"));
        }
        self.state = State::Due(now + self.backoff.pause());
        None
    }

    /// The tool may already be running, so failing its call on a gateway's word would lose a result.
    fn is_final(&mut self, error: &ApiError, now: Instant) -> bool {
        let is_plainly_too_large =
            error.kind() == Some(ErrorCode::TooLarge) && self.message.len() > EVENT_BYTES;
        // A gateway's own limit on bodies stops a message as surely as the coordinator's does.
        let is_refusal =
            !error.is_outage() || error.status() == Some(StatusCode::PAYLOAD_TOO_LARGE);
        is_plainly_too_large || self.doubt.believes(is_refusal, now)
    }

    fn failure(&self, message: &str) -> Reply {
        let id = self.request_id.as_deref().and_then(Node::parse);
        Reply::error(
            StatusCode::BAD_GATEWAY,
            id.unwrap_or_default(),
            INTERNAL_ERROR,
            message,
        )
    }
}

fn must_wait(parked_at: u32, count: Option<u32>) -> bool {
    count.is_some_and(|count| count <= parked_at)
}
