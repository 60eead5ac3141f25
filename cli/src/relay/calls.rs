//! The life of each message that the agent sends through the relay.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use reqwest::{
    StatusCode,
    header::{HeaderMap, HeaderValue},
};
use runwarden::protocol::limits::UNANSWERED_CALLS;
use tokio::{
    sync::{Notify, oneshot, watch},
    time::{Instant, sleep},
};

use super::upstream::{KEY_HEADER, Reply, Upstream};
use crate::{json::Node, names, sync::lock};

/// How long a call goes on after the agent has hung up, so that one sent in parting still arrives.
const PARTING: Duration = Duration::from_secs(2);
/// How many calls can be found for cancelling, abandoned ones included.
const REMEMBERED: usize = 4 * UNANSWERED_CALLS;
const BUSY: i32 = -32000;
const CANCELLED: i32 = -32800;

#[derive(Clone, Copy)]
pub struct Load {
    /// Calls and cancellations on their way.
    pub open: usize,
    /// When that last changed.
    pub since: Instant,
}

pub struct Calls {
    upstream: Upstream,
    pub load: watch::Sender<Load>,
    unanswered: Mutex<VecDeque<Arc<Call>>>,
}

struct Call {
    session: Option<HeaderValue>,
    id: String,
    key: HeaderValue,
    cancelled: Notify,
}

/// Who sent a message, and how.
#[derive(Clone)]
pub struct Caller {
    /// Request ids are unique only within a session.
    pub session: Option<HeaderValue>,
    /// The headers that the bridge should see.
    pub headers: HeaderMap,
}

/// Counts as load until it is dropped.
struct Slot(Arc<Calls>);

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.count(-1);
    }
}

impl Calls {
    pub fn new(upstream: Upstream) -> Self {
        let (open, since) = (0, Instant::now());
        Self {
            upstream,
            load: watch::Sender::new(Load { open, since }),
            unanswered: Mutex::default(),
        }
    }

    fn count(&self, change: isize) {
        self.load.send_modify(|load| {
            (load.open, load.since) = (load.open.saturating_add_signed(change), Instant::now());
        });
    }

    fn slot(self: &Arc<Self>) -> Slot {
        self.count(1);
        Slot(Arc::clone(self))
    }

    /// Deals with one message. Dropping the receiver means that the agent has hung up.
    pub fn submit(self: &Arc<Self>, caller: &Caller, message: &str) -> oneshot::Receiver<Reply> {
        let (answer, reply) = oneshot::channel();
        let [id, method, params] =
            Node::pick_from(message, ["id", "method", "params"]).unwrap_or_default();
        // From revision 2026-07-28 on, which has this header, hanging up is how a client cancels.
        let is_stateless = caller.headers.contains_key("mcp-method");
        let at_once = match &*method.text() {
            "notifications/cancelled" => {
                self.cancel(caller, params.get("requestId"));
                Reply::accepted()
            }
            // The bridge keeps no session, so no other notification means anything to it.
            name if name.starts_with("notifications/") => Reply::accepted(),
            // A client's timer must not pass for the agent's activity.
            "ping" if !is_stateless => Reply {
                status: StatusCode::OK,
                body: format!(r#"{{"jsonrpc":"2.0","id":{},"result":{{}}}}"#, id.raw()),
            },
            _ if self.load.borrow().open >= UNANSWERED_CALLS => {
                let message =
                    format!("the relay holds {UNANSWERED_CALLS} calls, which is its limit");
                Reply::error(StatusCode::SERVICE_UNAVAILABLE, id, BUSY, &message)
            }
            name => {
                let mut headers = caller.headers.clone();
                let call = (name == "tools/call").then(|| self.register(caller, id, &mut headers));
                let forward = Forward {
                    slot: self.slot(),
                    headers,
                    message: message.to_owned(),
                    id: id.raw().to_owned(),
                    call,
                    is_stateless,
                };
                tokio::spawn(forward.run(answer));
                return reply;
            }
        };
        let _ = answer.send(at_once);
        reply
    }

    fn register(&self, caller: &Caller, id: Node<'_>, headers: &mut HeaderMap) -> Arc<Call> {
        let fresh = || HeaderValue::from_str(&names::id()).expect("hexadecimal fits a header");
        let call = Arc::new(Call {
            session: caller.session.clone(),
            id: id.raw().to_owned(),
            key: headers.entry(KEY_HEADER).or_insert_with(fresh).clone(),
            cancelled: Notify::new(),
        });
        let mut unanswered = lock(&self.unanswered);
        unanswered.truncate(REMEMBERED);
        unanswered.push_front(Arc::clone(&call));
        call
    }

    fn forget(&self, call: &Arc<Call>) {
        lock(&self.unanswered).retain(|other| !Arc::ptr_eq(other, call));
    }

    /// A call that has been answered is not found, so cancelling it does nothing.
    fn cancel(self: &Arc<Self>, caller: &Caller, id: Node<'_>) {
        let is_meant = |call: &&Arc<Call>| call.session == caller.session && call.id == id.raw();
        let found = lock(&self.unanswered).iter().find(is_meant).cloned();
        if let Some(call) = found {
            call.cancelled.notify_one();
            self.cancel_upstream(call);
        }
    }

    fn cancel_upstream(self: &Arc<Self>, call: Arc<Call>) {
        self.forget(&call);
        let slot = self.slot();
        tokio::spawn(async move {
            let id = Node::parse(&call.id).unwrap_or_default();
            slot.0.upstream.cancel(call.key.clone(), id).await;
        });
    }
}

struct Forward {
    slot: Slot,
    headers: HeaderMap,
    message: String,
    id: String,
    call: Option<Arc<Call>>,
    is_stateless: bool,
}

impl Forward {
    async fn run(self, mut answer: oneshot::Sender<Reply>) {
        let (calls, id) = (&self.slot.0, Node::parse(&self.id).unwrap_or_default());
        let cancelled = async {
            match &self.call {
                Some(call) => call.cancelled.notified().await,
                None => std::future::pending().await,
            }
        };
        let hung_up = async {
            answer.closed().await;
            if !self.is_stateless {
                sleep(PARTING).await;
            }
        };
        let reply = tokio::select! {
            reply = calls.upstream.exchange(&self.headers, self.message.into(), id) => Some(reply),
            () = cancelled => Some(Reply::error(StatusCode::OK, id, CANCELLED, "the call was cancelled")),
            () = hung_up => None,
        };
        match (reply, self.call) {
            (Some(reply), call) => {
                call.inspect(|call| calls.forget(call));
                let _ = answer.send(reply);
            }
            (None, Some(call)) if self.is_stateless => calls.cancel_upstream(call),
            // With no one connected to it, the coordinator cancels a waiting call in its own time.
            (None, _) => {}
        }
    }
}
