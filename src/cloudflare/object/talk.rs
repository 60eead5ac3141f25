//! The routes for messages to the agent, and for the agent's own prompts.

use std::rc::Rc;

use worker::Response;

use super::Object;
use crate::{
    cloudflare::{
        forwarding::IDEMPOTENCY_KEY,
        http::{Request, reply},
        query::Query,
    },
    engine::{
        fault::Result,
        json,
        message::{MessageNumber, NewMessage},
        run::Introduction,
        thread::Input,
    },
    protocol::{AgentCallReply, Call, MessageSent, RunId},
};

impl Object {
    pub(super) async fn send_message(
        self: &Rc<Self>,
        request: &Request,
        id: &RunId,
    ) -> Result<Response> {
        let key = request.name_header(IDEMPOTENCY_KEY)?;
        let new = NewMessage::read(&request.body().await?, key)?;
        let sent: MessageSent = self.ask(Input::Message(id, new))?;
        Ok(reply(202, &sent))
    }

    pub(super) fn list_messages(
        &self,
        request: &Request,
        query: &Query,
        id: &RunId,
    ) -> Result<Response> {
        let is_viewer = request.credentials().is_viewer();
        let page = self.read(|thread, _| thread.messages(id, query.text("cursor"), is_viewer))?;
        Ok(reply(200, &page))
    }

    pub(super) fn inbox(&self, request: &Request, query: &Query, id: &RunId) -> Result<Response> {
        let instance = request.instance()?;
        let after = query.number("after", 0..=u32::MAX.into())?.unwrap_or(0);
        let after = MessageNumber(after as u32);
        let inbox = self.read(|thread, _| thread.inbox(id, instance.as_deref(), after))?;
        Ok(reply(200, &inbox))
    }

    pub(super) async fn prompt(self: &Rc<Self>, request: &Request, id: &RunId) -> Result<Response> {
        let instance = request.instance()?;
        let key = request.name_header(IDEMPOTENCY_KEY)?;
        let prompt = json::request(&request.body().await?)?;
        let prompted: AgentCallReply = self.ask(Input::Prompt {
            run: id,
            agent: Introduction {
                instance: instance.as_deref(),
                can: request.abilities(),
            },
            prompt: &prompt,
            key: key.as_deref(),
        })?;
        Ok(reply(200, &prompted))
    }

    pub(super) fn withdraw(
        self: &Rc<Self>,
        request: &Request,
        id: &RunId,
        call_id: &str,
    ) -> Result<Response> {
        let call: Call = self.ask(Input::Withdraw {
            run: id,
            instance: request.instance()?.as_deref(),
            call_id,
        })?;
        Ok(reply(200, &call))
    }
}
