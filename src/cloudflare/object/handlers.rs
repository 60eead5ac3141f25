//! Admits requests, and answers those that need no waiting.

use std::rc::Rc;

use worker::Response;

use super::Object;
use crate::{
    cloudflare::{
        http::{Request, no_content, reply, reply_json},
        query::{LARGEST, Query},
        random,
        route::{Route, RunRoute},
    },
    engine::{
        access::admit,
        fault::{Fault, Result},
        json,
        log::parse_batch,
        run::{CallNumber, Decision, Run, Step},
        thread::{Filter, NewRun, Origin},
    },
    protocol::{Ack, Answer, Cancel, ErrorCode, Exit, PatchRun, RunId, ViewerToken},
};

pub const IDEMPOTENCY_KEY: &str = "Idempotency-Key";
pub const INSTANCE: &str = "Runwarden-Instance";
/// From the router: the thread of a new run whose request names none.
pub const THREAD_HEADER: &str = "runwarden-new-thread";

pub fn new_run(request: &Request, body: &[u8]) -> Result<NewRun> {
    match request.route()? {
        Route::AgUi => NewRun::from_ag_ui(body),
        _ => NewRun::from_runs(body, request.name_header(IDEMPOTENCY_KEY)?.as_deref()),
    }
}

impl Object {
    pub(super) async fn handle(self: &Rc<Self>, request: &Request) -> Result<Response> {
        match request.route()? {
            // The router has admitted these three.
            Route::Create | Route::AgUi => self.create(request).await,
            Route::List => {
                let filter = request.query().filter()?;
                self.read(|thread, _| Ok(reply(200, &thread.list(&filter)?)))
            }
            Route::Run(id, route) => {
                let id = RunId::parse(id).ok_or_else(Fault::no_run)?;
                self.read(|thread, _| {
                    let run = thread.find(&id)?;
                    let tokens = run.as_ref().map(|run| &run.spec.tokens);
                    admit(
                        route.audience(),
                        &request.credentials(),
                        &self.app.config.auth,
                        tokens,
                    )?;
                    tokens.map(drop).ok_or_else(Fault::no_run)
                })?;
                let query = request.query();
                query.allow(route.query_keys())?;
                self.handle_run(request, &query, &id, route).await
            }
            Route::Home | Route::Health | Route::OpenApi | Route::Config => Err(Fault::no_run()),
        }
    }

    async fn create(self: &Rc<Self>, request: &Request) -> Result<Response> {
        let mut new = new_run(request, &request.body().await?)?;
        new.request.thread_id = new
            .request
            .thread_id
            .or_else(|| request.header(THREAD_HEADER));
        let (route, entropy) = (
            new.origin.clone(),
            [random()?, random()?, random()?, random()?],
        );
        // A lost agent that is pinging again holds its thread.
        self.hear_links()?;
        let id =
            self.update(|thread, now| thread.handle_create(new, request.origin(), &entropy, now))?;
        match route {
            Origin::Runs => {
                self.read(|thread, _| Ok(reply(202, &thread.run(&id)?.created(&self.app.config))))
            }
            Origin::AgUi { run_id } => self.ag_ui_tail(&id, run_id),
        }
    }

    async fn handle_run(
        self: &Rc<Self>,
        request: &Request,
        query: &Query,
        id: &RunId,
        route: RunRoute<'_>,
    ) -> Result<Response> {
        let instance = || request.name_header(INSTANCE);
        let record = |status| {
            self.hear_links()?;
            self.read(|thread, now| Ok(reply(status, &thread.record(id, now)?)))
        };
        match route {
            RunRoute::Record => record(200),
            RunRoute::ViewerToken => self.read(|thread, _| {
                Ok(reply(
                    200,
                    &ViewerToken {
                        viewer_token: thread.run(id)?.spec.tokens.viewer.clone(),
                    },
                ))
            }),
            RunRoute::Patch => {
                let patch: PatchRun = json::request(&request.body().await?)?;
                self.hear_links()?;
                self.apply(id, |run, step| run.handle_patch(&patch, step))?;
                record(200)
            }
            RunRoute::Cancel => {
                let cancel: Cancel = json::request(&request.body().await?)?;
                self.apply(id, |run, step| {
                    run.handle_cancel(&cancel, step);
                    Ok(())
                })?;
                record(202)
            }
            RunRoute::Delete => self
                .update(|thread, now| thread.handle_delete(id, now))
                .map(|()| no_content(204)),
            RunRoute::Events => {
                let (after, late) = (query.last_seq()?, query.flag("late")?.unwrap_or(false));
                let limit = query.number("limit", 1..=10_000)?.unwrap_or(1000) as usize;
                self.read(|thread, _| {
                    Ok(reply_json(200, thread.event_page(id, after, late, limit)?))
                })
            }
            RunRoute::Stream => self.tail(request, query, id),
            RunRoute::Calls => {
                let after = query
                    .text("cursor")
                    .map_or(Ok(0), str::parse)
                    .map_err(|_| Filter::bad_cursor())?;
                query.refuse_empty(&["state"])?;
                let state = query.choice("state")?;
                self.read(|thread, _| Ok(reply(200, &thread.calls(id, state, CallNumber(after))?)))
            }
            RunRoute::Answer(call_id) => {
                let decision =
                    Decision::try_from(json::request::<Answer>(&request.body().await?)?)?;
                self.update(|thread, now| thread.handle_decision(id, call_id, decision, now))
                    .map(|call| reply(200, &call))
            }
            RunRoute::Assignment => {
                self.hear_links()?;
                self.read(|thread, now| Ok(reply(200, &thread.assignment(id, now)?)))
            }
            RunRoute::Append => {
                let offset = query.number("offset", 0..=LARGEST)?.map(i64::unsigned_abs);
                let instance = instance()?;
                let body = request.body().await.inspect_err(|fault| {
                    if fault.code != ErrorCode::TooLarge {
                        self.notify(id, |run, _| {
                            run.handle_append_missed(instance.as_deref(), offset)
                        });
                    }
                })?;
                self.append(id, instance.as_deref(), offset, &body)
                    .map(|ack| reply(200, &ack))
            }
            RunRoute::Heartbeat => self
                .heartbeat(id, instance()?.as_deref(), request.written()?)
                .map(|ack| reply(200, &ack)),
            RunRoute::Exit => {
                let exit: Exit = json::request(&request.body().await?)?;
                self.exit(id, instance()?.as_deref(), &exit)
                    .map(|ack| reply(200, &ack))
            }
            RunRoute::Link => self.open_link(request, id, instance()?),
            RunRoute::Mcp => self.mcp(request, id).await,
            RunRoute::ToolExec => self.tool_exec(request, id).await,
        }
    }

    pub(super) fn append(
        self: &Rc<Self>,
        id: &RunId,
        instance: Option<&str>,
        offset: Option<u64>,
        body: &[u8],
    ) -> Result<Ack> {
        let batch = parse_batch(body)?;
        self.acknowledge(id, &|run, step| {
            run.handle_append(instance, offset, &batch, step)
        })
    }

    pub(super) fn heartbeat(
        self: &Rc<Self>,
        id: &RunId,
        instance: Option<&str>,
        written: u64,
    ) -> Result<Ack> {
        self.acknowledge(id, &|run, step| {
            run.handle_written(instance, written);
            run.handle_heartbeat(instance, step)
        })
    }

    pub(super) fn exit(
        self: &Rc<Self>,
        id: &RunId,
        instance: Option<&str>,
        exit: &Exit,
    ) -> Result<Ack> {
        self.acknowledge(id, &|run, step| run.handle_exit(instance, exit, step))
    }

    pub(super) fn acknowledge(
        self: &Rc<Self>,
        id: &RunId,
        input: &dyn Fn(&mut Run, &mut Step<'_>) -> Result<()>,
    ) -> Result<Ack> {
        self.apply(id, |run, step| {
            input(run, step).map(|()| run.ack(step.config))
        })
    }
}
