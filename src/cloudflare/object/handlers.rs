//! Turns each request into an input or a read, and the result into a reply.

use std::rc::Rc;

use worker::Response;

use super::Object;
use crate::{
    cloudflare::{
        forwarding::{THREAD_HEADER, new_run},
        http::{Request, no_content, reply, reply_json, reply_list},
        query::{LARGEST, LAST_EVENT_ID, Query},
        random,
        route::{Route, RunRoute},
    },
    engine::{
        bridge::{CallNumber, Decision},
        fault::{Fault, Result},
        index::Filter,
        json,
        run::{AgentRequest, Introduction, RunInput},
        tail::{EventId, History},
        thread::Input,
    },
    protocol::{Ack, Answer, Call, RunId, ViewerToken},
};

impl Object {
    pub(super) async fn serve(self: &Rc<Self>, request: &Request) -> Result<Response> {
        match request.route()? {
            // The router has admitted these four.
            Route::Create | Route::AgUi => self.create(request).await,
            Route::List => {
                let filter = request.query().filter()?;
                self.read(|thread, now| Ok(reply_list(&thread.list(&filter)?, now)))
            }
            Route::ThreadMessages(_) => self.history(&request.query()).await,
            Route::Run(id, route) => {
                let id = RunId::parse(id).ok_or_else(Fault::no_run)?;
                self.read(|thread, _| thread.admit(&id, route.audience(), &request.credentials()))?;
                let query = request.query();
                query.allow(route.query_keys())?;
                self.serve_run(request, &query, &id, route).await
            }
            Route::Home | Route::Health | Route::OpenApi | Route::Config => Err(Fault::no_run()),
        }
    }

    async fn create(self: &Rc<Self>, request: &Request) -> Result<Response> {
        let mut new = Box::new(new_run(request, &request.body().await?)?);
        new.thread_id = new.thread_id.or_else(|| request.header(THREAD_HEADER));
        let ag_ui_run_id = new.ag_ui_run_id().map(str::to_owned);
        let seen = request
            .header(LAST_EVENT_ID)
            .filter(|_| ag_ui_run_id.is_some());
        let seen = seen.as_deref().map(EventId::read).transpose()?;
        if seen.is_some() {
            new.refuse_unless_repeated();
        }
        let entropy = [random()?, random()?, random()?, random()?];
        let id: RunId = self.ask(Input::Create {
            new,
            origin: request.origin(),
            entropy,
        })?;
        match ag_ui_run_id {
            Some(client_run_id) => self.ag_ui_tail(&id, client_run_id, seen),
            None => {
                self.read(|thread, _| Ok(reply(202, &thread.run(&id)?.created(&self.app.config))))
            }
        }
    }

    async fn history(&self, query: &Query) -> Result<Response> {
        let mut history = History::new(query.text("cursor"))?;
        loop {
            if let Some(page) = self.read(|thread, _| history.advance(thread))? {
                return Ok(reply(200, &page));
            }
            self.next_turn.wait().await;
        }
    }

    async fn serve_run(
        self: &Rc<Self>,
        request: &Request,
        query: &Query,
        id: &RunId,
        route: RunRoute<'_>,
    ) -> Result<Response> {
        let record_after = |input, status| {
            let with_verdict = query.flag("verdict")? == Some(true);
            let is_viewer = request.credentials().is_viewer();
            self.handle(input)?;
            self.read(|thread, now| {
                Ok(reply(
                    status,
                    &thread.show(id, is_viewer, with_verdict, now)?,
                ))
            })
        };
        match route {
            RunRoute::Record => record_after(Input::Look, 200),
            RunRoute::ViewerToken => self.read(|thread, _| {
                let viewer_token = thread.run(id)?.spec().tokens.viewer.clone();
                Ok(reply(200, &ViewerToken { viewer_token }))
            }),
            RunRoute::Patch => {
                let patch = json::request(&request.body().await?)?;
                record_after(Input::Run(id, RunInput::Patch(patch)), 200)
            }
            RunRoute::Cancel => {
                let cancel = json::request(&request.body().await?)?;
                record_after(Input::Run(id, RunInput::Cancel(cancel)), 202)
            }
            RunRoute::Delete => self.handle(Input::Delete(id)).map(|_| no_content(204)),
            RunRoute::Events => {
                let after = query.last_seq()?;
                let late = query.flag("late")?.unwrap_or(false);
                let limit = query.number("limit", 1..=10_000)?.unwrap_or(1000) as usize;
                self.read(|thread, _| {
                    Ok(reply_json(200, thread.event_page(id, after, late, limit)?))
                })
            }
            RunRoute::Stream => self.tail(request, query, id),
            RunRoute::AgUiStream => {
                // An `EventSource` keeps its URL when it reconnects, so the header is the newer.
                let header = request.header(LAST_EVENT_ID);
                let seen = header.as_deref().or(query.text("lastEventId"));
                self.ag_ui_tail(id, id.to_string(), seen.map(EventId::read).transpose()?)
            }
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
                let call: Call = self.ask(Input::Decide {
                    run: id,
                    call_id,
                    decision,
                })?;
                Ok(reply(200, &call))
            }
            RunRoute::Messages => self.list_messages(request, query, id),
            RunRoute::SendMessage => self.send_message(request, id).await,
            RunRoute::Inbox => self.inbox(request, query, id),
            RunRoute::Secrets => {
                let instance = request.instance()?;
                self.read(|thread, _| Ok(reply(200, &thread.secrets(id, instance.as_deref())?)))
            }
            RunRoute::Prompt => self.prompt(request, id).await,
            RunRoute::Withdraw(call_id) => self.withdraw(request, id, call_id),
            RunRoute::Assignment => {
                self.handle(Input::Look)?;
                self.read(|thread, now| Ok(reply(200, &thread.assignment(id, now)?)))
            }
            RunRoute::Append => {
                let offset = query.number("offset", 0..=LARGEST)?.map(i64::unsigned_abs);
                let body = request.body().await.inspect_err(|fault| {
                    let cause = fault.code;
                    let _ =
                        self.serve_agent(request, id, AgentRequest::AppendMissed { offset, cause });
                })?;
                self.serve_agent(
                    request,
                    id,
                    AgentRequest::Append {
                        offset,
                        body: &body,
                    },
                )
            }
            RunRoute::Heartbeat => self.serve_agent(
                request,
                id,
                AgentRequest::Heartbeat {
                    written: request.written()?,
                },
            ),
            RunRoute::Exit => {
                let exit = json::request(&request.body().await?)?;
                self.serve_agent(request, id, AgentRequest::Exit(exit))
            }
            RunRoute::Files(route) => self.serve_files(request, id, route).await,
            RunRoute::Link => self.open_link(request, id),
            RunRoute::Mcp => self.mcp(request, id).await,
            RunRoute::ToolExec => self.tool_exec(request, id).await,
        }
    }

    fn serve_agent(
        self: &Rc<Self>,
        http: &Request,
        id: &RunId,
        request: AgentRequest<'_>,
    ) -> Result<Response> {
        let instance = http.instance()?;
        let agent = Introduction {
            instance: instance.as_deref(),
            can: http.abilities(),
        };
        let ack = self.hear_agent(id, agent, request)?;
        Ok(reply(200, &ack))
    }

    pub(super) fn hear_agent(
        self: &Rc<Self>,
        id: &RunId,
        agent: Introduction<'_>,
        request: AgentRequest<'_>,
    ) -> Result<Ack> {
        self.ask(Input::Run(id, RunInput::Agent(agent, request)))
    }
}
