//! Decides what an error in reply to a request means for the link.

use std::time::Instant;

use reqwest::StatusCode;
use runwarden::protocol::ErrorCode;

use super::{batches::Batch, connection::Sent};
use crate::client::{ApiError, Doubt};

pub enum Refusal {
    /// Nothing is known to be wrong with the request. It is repeated on a new connection.
    Outage,
    /// The log takes no more events.
    LogClosed,
    /// The coordinator expects the event with this offset next.
    Gap(u64),
    /// The batch holds an event that will never be accepted.
    BadEvent(Batch),
    /// The coordinator will never take anything from this supervisor.
    Final,
}

/// Remembers how long refusals have lasted.
///
/// A connection over HTTP starts with a heartbeat, and sends a batch or the exit only once that is
/// answered. So a refusal of those alternates with answered heartbeats, and is timed apart.
#[derive(Default)]
pub struct Refusals {
    heartbeats: Doubt,
    others: Doubt,
}

impl Refusals {
    pub fn handle_accepted(&mut self, sent: Sent) {
        self.heartbeats.reset();
        if !matches!(sent, Sent::Heartbeat) {
            self.others.reset();
        }
    }

    /// The connection ended without a reply, which breaks any series of refusals.
    pub fn handle_no_reply(&mut self) {
        *self = Self::default();
    }

    /// A frame on the WebSocket is the coordinator's for certain. An HTTP reply may be a gateway's.
    pub fn classify(
        &mut self,
        error: &ApiError,
        sent: Sent,
        is_frame: bool,
        now: Instant,
    ) -> Refusal {
        use ErrorCode::*;

        let batch = match sent {
            Sent::Batch(batch) => Some(batch),
            _ => None,
        };
        // A gateway's own limit on bodies stops an event as surely as the coordinator's does.
        let too_large = batch.filter(|_| error.status() == Some(StatusCode::PAYLOAD_TOO_LARGE));
        let is_denied = matches!(error.kind(), Some(Unauthorized | NotFound | InvalidRequest));
        let doubt = if matches!(sent, Sent::Heartbeat) {
            self.others.reset();
            &mut self.heartbeats
        } else {
            &mut self.others
        };
        let has_lasted = doubt.believes(is_denied || too_large.is_some(), now);

        match (error, error.kind(), batch) {
            (_, Some(Closed | LogLimit), _) => Refusal::LogClosed,
            (ApiError::Refused { reply, .. }, Some(OffsetGap), _) => {
                reply.offset.map_or(Refusal::Outage, Refusal::Gap)
            }
            (_, Some(InvalidEvent), Some(batch)) => Refusal::BadEvent(batch),
            (_, Some(Claimed), _) => Refusal::Final,
            (_, Some(Queued), _) => Refusal::Outage,
            // Until an event is refused alone, shrinking the batches may be enough.
            (_, _, Some(batch))
                if too_large.is_some()
                    && (is_frame || (has_lasted && batch.is_one_large_event())) =>
            {
                Refusal::BadEvent(batch)
            }
            _ if (is_frame && !error.is_outage()) || (is_denied && has_lasted) => Refusal::Final,
            _ => Refusal::Outage,
        }
    }
}
