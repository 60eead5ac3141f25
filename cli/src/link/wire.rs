//! What travels on a connection, whether that is a WebSocket or a series of HTTP requests.

use runwarden::protocol::{Ack, Exit};

use crate::client::ApiError;

/// Every request but `Ping` gets one [`Incoming::Reply`], in order.
#[derive(Debug, PartialEq)]
pub enum Request {
    Append {
        offset: u64,
        events: Vec<u8>,
    },
    /// The heartbeat over HTTP. `written` is how many events the supervisor has produced in all.
    Heartbeat {
        written: u64,
    },
    /// The heartbeat over a WebSocket. It is answered without waking the coordinator's object.
    Ping,
    Exit(Exit),
}

#[derive(Debug)]
pub enum Incoming {
    /// The answer to the oldest unanswered request.
    Reply(Result<Ack, ApiError>),
    /// The run's state, which the coordinator sends whenever it changes.
    State(Ack),
    /// A frame that only shows that the connection works.
    Pong,
}
