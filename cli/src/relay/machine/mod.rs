//! The relay's logic, without sockets or a clock: the life of each message that the agent sends.
//!
//! The loop in `relay/task.rs` passes each event to its `handle_` method, then calls
//! [`Machine::handle_tick`], carries out each [`Output`] of [`Machine::poll_output`] in order, and
//! waits for the next event or for [`Machine::poll_timeout`].

mod exchange;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, VecDeque},
    time::{Duration, Instant},
};

use bytes::Bytes;
pub use exchange::Attempt;
use exchange::Exchange;
use reqwest::{
    StatusCode,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use runwarden::protocol::limits::UNANSWERED_CALLS;
use runwarden::protocol::scan::Node;
use tracing::debug;

use super::rpc::{self, CANCEL_METHOD, CANCELLED, INTERNAL_ERROR, INVALID_REQUEST, Reply};

pub const KEY_HEADER: HeaderName = HeaderName::from_static("idempotency-key");
/// How long a message is still sent after the agent has hung up. A call that the agent made just
/// before it exited then still arrives.
const PARTING: Duration = Duration::from_secs(2);
/// How many tool calls can be found for cancelling, including those whose caller has hung up.
const MOST_CANCELLABLE: usize = 4 * UNANSWERED_CALLS;

/// Names one message, from its arrival until its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

/// Who sent a message, and how.
#[derive(Clone, Default)]
pub struct Caller {
    /// Request ids are unique only within a session.
    pub session: Option<HeaderValue>,
    /// The headers that the bridge should see.
    pub headers: HeaderMap,
}

#[derive(Debug)]
pub enum Output {
    /// Post this to the bridge, and report the outcome to [`Machine::handle_attempt`].
    Post {
        ticket: Ticket,
        headers: HeaderMap,
        message: Bytes,
    },
    /// Abandon this ticket's attempt, if one is under way.
    Abort(Ticket),
    /// Give this reply to the agent, if it is still there.
    Answer(Ticket, Reply),
}

/// How busy the relay is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Load {
    /// How many messages, cancellations included, await the bridge's answer.
    pub open: usize,
    /// When that last changed.
    pub since: Instant,
}

/// A message that awaits the bridge's answer.
struct Open {
    exchange: Exchange,
    is_tool_call: bool,
    /// From MCP revision 2026-07-28 on, a client cancels a request by hanging up.
    hanging_up_cancels: bool,
    /// When to give up, once the agent has hung up.
    abandon_at: Option<Instant>,
}

impl Open {
    /// The link's count of wake-ups, if this message may wait on the link. The coordinator counts
    /// a parked call as connected, so one whose caller has hung up must not stay parked.
    fn wakeups(&self, count: Option<u32>) -> Option<u32> {
        count.filter(|_| self.is_tool_call && self.abandon_at.is_none())
    }
}

/// What it takes to cancel a tool call.
struct Call {
    ticket: Ticket,
    session: Option<HeaderValue>,
    request_id: String,
    key: HeaderValue,
}

pub struct Machine {
    /// Makes this relay's idempotency keys differ from any other's.
    key_prefix: String,
    tickets_issued: u64,
    open: BTreeMap<Ticket, Open>,
    open_changed_at: Instant,
    /// The tool calls that have no answer yet, newest first.
    calls: VecDeque<Call>,
    /// See [`Self::handle_wakeups`].
    wakeups: Option<u32>,
    outputs: VecDeque<Output>,
}

impl Machine {
    pub fn new(key_prefix: String, now: Instant) -> Self {
        Self {
            key_prefix,
            tickets_issued: 0,
            open: BTreeMap::new(),
            open_changed_at: now,
            calls: VecDeque::new(),
            wakeups: None,
            outputs: VecDeque::new(),
        }
    }

    pub fn load(&self) -> Load {
        Load {
            open: self.open.len(),
            since: self.open_changed_at,
        }
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    /// When [`Self::handle_tick`] must be called, if nothing else happens before.
    pub fn poll_timeout(&self) -> Option<Instant> {
        let deadlines = |open: &Open| [open.exchange.deadline(), open.abandon_at];
        self.open.values().flat_map(deadlines).flatten().min()
    }

    /// The agent has sent one JSON-RPC message. Its reply is an [`Output::Answer`] for this ticket.
    pub fn handle_message(&mut self, caller: Caller, message: String, now: Instant) -> Ticket {
        let ticket = self.issue_ticket();
        let [id, method, params] =
            Node::pick_from(&message, ["id", "method", "params"]).unwrap_or_default();
        // Only revision 2026-07-28 and later send this header.
        let is_stateless = caller.headers.contains_key("mcp-method");
        let name = method.text();
        debug!(ticket = ticket.0, "the agent sent {name:.60}");
        let reply = match &*name {
            CANCEL_METHOD => {
                let request_id = params.get("requestId").raw();
                let is_meant =
                    |call: &Call| call.session == caller.session && call.request_id == request_id;
                self.cancel(is_meant, now);
                Reply::accepted()
            }
            // The bridge keeps no session, so no other notification means anything to it.
            name if name.starts_with("notifications/") => Reply::accepted(),
            // The bridge would count a ping as activity, and a client sends them on a timer.
            "ping" if !is_stateless => Reply::empty_result(id),
            _ if message.trim_start().starts_with('[') && Node::parse(&message).is_some() => {
                let why = "a batch must hold one or more messages, and nothing else";
                Reply::error(StatusCode::BAD_REQUEST, id, INVALID_REQUEST, why)
            }
            _ if self.open.len() >= UNANSWERED_CALLS => {
                let why = format!("the relay holds {UNANSWERED_CALLS} calls, which is its limit");
                Reply::error(StatusCode::SERVICE_UNAVAILABLE, id, INTERNAL_ERROR, &why)
            }
            name => {
                let mut caller = caller;
                let is_tool_call = name == "tools/call";
                if is_tool_call {
                    self.register_call(ticket, &mut caller, id);
                }
                let request_id = (!id.is_null() && !method.is_null()).then(|| id.raw().to_owned());
                let open = Open {
                    exchange: Exchange::new(caller.headers, message, request_id, now),
                    is_tool_call,
                    hanging_up_cancels: is_stateless,
                    abandon_at: None,
                };
                self.begin(ticket, open, now);
                return ticket;
            }
        };
        self.outputs.push_back(Output::Answer(ticket, reply));
        ticket
    }

    /// The agent has closed the connection on which it awaited this ticket's reply.
    pub fn handle_hang_up(&mut self, ticket: Ticket, now: Instant) {
        let Some(open) = self.open.get_mut(&ticket) else {
            return;
        };
        if open.hanging_up_cancels {
            self.abandon(ticket, now);
            self.cancel(|call| call.ticket == ticket, now);
        } else {
            open.abandon_at = Some(now + PARTING);
            open.exchange.handle_wakeups(None, now);
        }
    }

    /// The link has reported how many times a parked call has stopped waiting. With `None` it will
    /// not report that, so every call holds a request open instead.
    pub fn handle_wakeups(&mut self, count: Option<u32>, now: Instant) {
        self.wakeups = count;
        for open in self.open.values_mut() {
            open.exchange.handle_wakeups(count, now);
        }
    }

    /// The agent's turn has been interrupted, so its open tool calls are cancelled.
    pub fn handle_interrupt(&mut self, now: Instant) {
        let tickets: Vec<_> = self.open.keys().copied().collect();
        for ticket in tickets {
            self.cancel(|call| call.ticket == ticket, now);
        }
    }

    /// The attempt of an [`Output::Post`] has ended.
    pub fn handle_attempt(&mut self, ticket: Ticket, attempt: Attempt, now: Instant) {
        let Some(open) = self.open.get_mut(&ticket) else {
            return;
        };
        let count = open.wakeups(self.wakeups);
        if let Some(reply) = open.exchange.handle_attempt(attempt, count, now) {
            debug!(ticket = ticket.0, "answered with {}", reply.status);
            self.open.remove(&ticket);
            self.open_changed_at = now;
            self.calls.retain(|call| call.ticket != ticket);
            self.outputs.push_back(Output::Answer(ticket, reply));
        } else if open.abandon_at.is_some() && open.exchange.was_parked() {
            // Only an attempt that gets through unparks the call, so the next one has its full time.
            open.abandon_at = open.exchange.deadline().map(|due| due + PARTING);
        }
    }

    /// Time has passed, or another input has been handled.
    pub fn handle_tick(&mut self, now: Instant) {
        let mut abandoned = Vec::new();
        for (&ticket, open) in &mut self.open {
            let can_park = open.wakeups(self.wakeups).is_some();
            if open.abandon_at.is_some_and(|at| at <= now) {
                abandoned.push(ticket);
            } else if let Some((headers, message)) = open.exchange.poll_post(can_park, now) {
                self.outputs.push_back(Output::Post {
                    ticket,
                    headers,
                    message,
                });
            }
        }
        // Such a call is not cancelled from here. The coordinator does that to a waiting call once
        // nobody has been connected to it for a while.
        for ticket in abandoned {
            self.abandon(ticket, now);
        }
    }

    fn issue_ticket(&mut self) -> Ticket {
        self.tickets_issued += 1;
        Ticket(self.tickets_issued)
    }

    /// Gives a tool call an idempotency key, unless the agent did, and remembers it for cancelling.
    fn register_call(&mut self, ticket: Ticket, caller: &mut Caller, id: Node<'_>) {
        let key = caller.headers.entry(KEY_HEADER).or_insert_with(|| {
            let key = format!("{}-{}", self.key_prefix, ticket.0);
            HeaderValue::try_from(key).expect("letters and digits fit in a header")
        });
        self.calls.push_front(Call {
            ticket,
            session: caller.session.clone(),
            request_id: id.raw().to_owned(),
            key: key.clone(),
        });
        self.calls.truncate(MOST_CANCELLABLE);
    }

    fn begin(&mut self, ticket: Ticket, open: Open, now: Instant) {
        self.open.insert(ticket, open);
        self.open_changed_at = now;
    }

    /// Stops sending a message, and says whether it was still being sent.
    fn abandon(&mut self, ticket: Ticket, now: Instant) -> bool {
        let was_open = self.open.remove(&ticket).is_some();
        if was_open {
            self.open_changed_at = now;
            self.outputs.push_back(Output::Abort(ticket));
        }
        was_open
    }

    /// Cancels the newest call that `is_meant`. One that has been answered is not found.
    fn cancel(&mut self, is_meant: impl Fn(&Call) -> bool, now: Instant) {
        let index = self.calls.iter().position(is_meant);
        let Some(call) = index.and_then(|index| self.calls.remove(index)) else {
            return;
        };
        let id = Node::parse(&call.request_id).unwrap_or_default();
        if self.abandon(call.ticket, now) {
            let reply = Reply::error(StatusCode::OK, id, CANCELLED, "the call was cancelled");
            self.outputs.push_back(Output::Answer(call.ticket, reply));
        }
        // The bridge finds the call by its key, since request ids mean nothing without a session.
        let headers = HeaderMap::from_iter([(KEY_HEADER, call.key)]);
        let open = Open {
            exchange: Exchange::new(headers, rpc::cancellation(id), None, now),
            is_tool_call: false,
            hanging_up_cancels: false,
            abandon_at: None,
        };
        let ticket = self.issue_ticket();
        self.begin(ticket, open, now);
    }
}
