//! `/_bridge` and `/tool-exec`: makes calls, and holds the request until they are answered.

use std::{future::poll_fn, pin::pin, rc::Rc, task::Poll, time::Duration};

use futures::FutureExt;
use worker::Response;

use super::{Object, listeners::Listener};
use crate::{
    cloudflare::{
        forwarding::IDEMPOTENCY_KEY,
        http::{Request, no_content, reply, reply_json, with_headers},
        sse::{self, Broken, COMMENT, EventStream},
        time::{sleep, unless, within, yield_now},
    },
    engine::{
        bridge::{
            Outcome, check_args,
            mcp::{self, Action, Caller},
        },
        fault::{Fault, Result},
        json,
        run::RunInput,
        tail::sse_messages,
        thread::{Input, Joined},
    },
    protocol::{ErrorCode, Json, Parked, RunId, ToolExec, ToolResult, limits},
};

/// A call that takes longer is answered as a stream, so that the client sees signs of life.
const QUICK: Duration = Duration::from_secs(1);

/// The replies to one POST: those that are ready, and the calls that are not.
#[derive(Default)]
struct Replies {
    ready: Vec<String>,
    waiting: Vec<(Caller, Listener)>,
    has_key: bool,
    /// Whether the request is for one call, whose caller has offered to wait on the link.
    can_park: bool,
    parked: Option<Parked>,
}

impl Object {
    pub(super) async fn mcp(self: &Rc<Self>, request: &Request, id: &RunId) -> Result<Response> {
        self.check_origin(request, id)?;
        let key = request.name_header(IDEMPOTENCY_KEY)?;
        let body = request.body().await?;
        let catalog = self.read(|thread, _| thread.catalog(id))?;
        let mcp::Exchange { actions, is_batch } =
            mcp::read(&body, &|name| request.header(name), &catalog);
        drop(body);
        // The request counts as activity. A call notes that itself, in the transaction that stores it.
        if !actions
            .iter()
            .any(|action| matches!(action, Action::Call { .. }))
        {
            self.note_request(id)?;
        }
        let mut status = 200;
        let mut replies = Replies {
            has_key: key.is_some(),
            can_park: request.can_park() && key.is_some() && !is_batch,
            ..Replies::default()
        };
        for (index, action) in actions.into_iter().enumerate() {
            let key = key.as_ref().map(|key| {
                if is_batch {
                    mcp::key_in_batch(key, index)
                } else {
                    key.clone()
                }
            });
            match self.act(id, action, key.as_deref(), &mut replies) {
                Ok(own) if !is_batch => status = own,
                Ok(_) => {}
                Err((_, fault)) if !is_batch && matches!(fault.status(), 413 | 503) => {
                    return Err(fault);
                }
                Err((caller, fault)) => replies.ready.push(caller.fault(&fault)),
            }
        }
        if let Some(parked) = replies.parked {
            return Ok(reply(202, &parked));
        }
        // A Rust tool that does no I/O finishes here, which saves setting a timer for it.
        yield_now().await;
        let accepts_stream = request
            .header("accept")
            .is_none_or(|accept| accept.contains("event-stream") || accept.contains("/*"));
        if accepts_stream && within(QUICK, replies.all()).await.is_none() {
            let abandoned = request.abandoned();
            return Ok(sse::reply(async move |stream: &EventStream| {
                let sent = unless(abandoned, replies.stream(stream))
                    .await
                    .unwrap_or(Err(Broken));
                sent.inspect_err(|_| replies.abandon())
            }));
        }
        if unless(request.abandoned(), replies.all()).await.is_none() {
            replies.abandon();
        }
        Ok(match replies.ready.pop() {
            // MCP wants no body here. A parked call's 202 has one, and OpenAPI can tell two replies
            // of one status apart only by their media types.
            None => with_headers(no_content(202), [("content-type", "text/plain")]),
            Some(last) if is_batch => {
                reply_json(200, json::array(replies.ready.into_iter().chain([last])))
            }
            Some(only) => reply_json(status, only),
        })
    }

    pub(super) async fn tool_exec(
        self: &Rc<Self>,
        request: &Request,
        id: &RunId,
    ) -> Result<Response> {
        self.check_origin(request, id)?;
        let key = request.name_header(IDEMPOTENCY_KEY)?;
        let read = |body: &[u8]| {
            let ToolExec { name, args } = json::request(body)?;
            Ok((name, check_args(args.as_ref().map(Json::as_str))?))
        };
        let (name, args) = read(&request.body().await?)
            .or_else(|fault: Fault| self.note_request(id).and(Err(fault)))?;
        let outcome = match self.ask(Input::Call {
            run: id,
            name: &name,
            args,
            key: key.as_deref(),
            can_park: request.can_park(),
        })? {
            Joined::Parked(parked) => return Ok(reply(202, &parked)),
            Joined::Answered(outcome) => outcome,
            Joined::Waiting(call) => {
                let answer = unless(request.abandoned(), Listener::new(self, id, call, None)).await;
                answer.ok_or_else(|| ErrorCode::Unavailable.because("the caller has gone"))?
            }
        };
        let (result, structured_content) = outcome
            .into_result()
            .map_err(|error| ErrorCode::ToolFailed.because(error))?;
        Ok(reply(
            200,
            &ToolResult {
                result,
                structured_content,
            },
        ))
    }

    /// Carries out one message, and gives the status that it would have alone.
    fn act(
        self: &Rc<Self>,
        id: &RunId,
        action: Action,
        key: Option<&str>,
        replies: &mut Replies,
    ) -> Result<u16, (Caller, Fault)> {
        match action {
            Action::Ignore => {}
            Action::Refuse(caller, fault) => return Err((caller, fault)),
            Action::Reply(status, reply) => {
                replies.ready.push(reply);
                return Ok(status);
            }
            // A notification has no reply in which to report trouble.
            Action::Cancel(request_id) => match key {
                Some(key) => drop(self.handle(Input::CancelCall { run: id, key })),
                None => {
                    if let Some(call) =
                        request_id.and_then(|request_id| self.listeners.call_of(id, &request_id))
                    {
                        self.notify(id, RunInput::CallCancelled(call));
                    }
                }
            },
            Action::Call { caller, name, args } => {
                match self.ask(Input::Call {
                    run: id,
                    name: &name,
                    args,
                    key,
                    can_park: replies.can_park,
                }) {
                    Err(fault) => return Err((caller, fault)),
                    Ok(Joined::Answered(outcome)) => answer(&mut replies.ready, &caller, &outcome),
                    Ok(Joined::Parked(parked)) => replies.parked = Some(parked),
                    Ok(Joined::Waiting(call)) => {
                        let listener =
                            Listener::new(self, id, call, key.is_none().then(|| caller.id.clone()));
                        replies.waiting.push((caller, listener));
                    }
                }
            }
        }
        Ok(200)
    }

    fn note_request(self: &Rc<Self>, id: &RunId) -> Result<()> {
        self.handle(Input::Run(id, RunInput::BridgeRequest))
            .map(drop)
    }

    fn check_origin(&self, request: &Request, id: &RunId) -> Result<()> {
        match request.header("origin") {
            Some(origin) => self.read(|thread, _| thread.admit_origin(id, &origin)),
            None => Ok(()),
        }
    }
}

impl Replies {
    /// Waits for one more call's answer.
    async fn next(&mut self) {
        poll_fn(|context| {
            let before = self.waiting.len();
            self.waiting.retain_mut(|(caller, listener)| {
                let Poll::Ready(outcome) = listener.poll_unpin(context) else {
                    return true;
                };
                answer(&mut self.ready, caller, &outcome);
                false
            });
            if self.waiting.len() < before {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }

    async fn all(&mut self) {
        while !self.waiting.is_empty() {
            self.next().await;
        }
    }

    async fn stream(&mut self, stream: &EventStream) -> Result<(), Broken> {
        let message = |json: String| format!("event: message\n{}", sse_messages(&json));
        for count in 1.. {
            // The call has come to wait for a person. Its caller repeats the request, and is parked.
            if self.can_park && self.waiting.iter().any(|(_, listener)| listener.can_park()) {
                break;
            }
            let progress = self
                .waiting
                .iter()
                .filter_map(|(caller, _)| caller.progress(count))
                .map(message);
            stream
                .send(
                    progress
                        .reduce(|all, one| all + &one)
                        .unwrap_or_else(|| COMMENT.to_owned()),
                )
                .await?;
            let mut interval = pin!(sleep(mcp::progress_interval(count)));
            loop {
                for reply in std::mem::take(&mut self.ready) {
                    stream.send(message(reply)).await?;
                }
                if self.waiting.is_empty() {
                    return Ok(());
                }
                if unless(&mut interval, self.next()).await.is_none() {
                    break;
                }
            }
        }
        Ok(())
    }

    /// The client has gone.
    fn abandon(&mut self) {
        for (caller, listener) in self.waiting.drain(..) {
            if caller.cancels_by_leaving(self.has_key) {
                listener.cancel();
            }
        }
    }
}

fn answer(ready: &mut Vec<String>, caller: &Caller, outcome: &Outcome) {
    let is_full = ready.iter().map(String::len).sum::<usize>() >= limits::BODY_BYTES;
    ready.push(if is_full {
        caller.fault(&mcp::batch_too_large())
    } else {
        caller.answer(outcome)
    });
}
