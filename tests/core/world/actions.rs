//! What apps, agents and workers do, each as one input.

use serde_json::{Value, json};

use super::{World, ok};
use crate::{
    Ruling,
    engine::{
        bridge::{CallNumber, Decision, Execution, Outcome},
        config::RunnerMode,
        fault::Result,
        message::NewMessage,
        run::{AgentRequest, Introduction, RunInput, RunnerAnswer},
        thread::{Input, Joined, NewRun},
    },
    protocol::{Ack, AgentCall, AgentCallReply, Json, Message, MessageSent, RunId, Timestamp},
};

impl World {
    pub fn try_create(&mut self, mut body: Value, key: Option<&str>) -> Result<RunId> {
        body["threadId"] = "thread".into();
        self.created += 1;
        let mut entropy = [[0; 24], [1; 24], [2; 24], [3; 24]];
        entropy
            .iter_mut()
            .for_each(|bytes| bytes[..8].copy_from_slice(&self.created.to_be_bytes()));
        let new = Box::new(NewRun::from_runs(body.to_string().as_bytes(), key)?);
        self.ask(Input::Create {
            new,
            origin: "http://127.0.0.1".into(),
            entropy,
        })
    }

    pub fn create(&mut self, body: Value) -> RunId {
        self.try_create(body, None).unwrap()
    }

    /// A run whose agent has sent its first event.
    pub fn active(&mut self, body: Value) -> RunId {
        let id = self.create(body);
        self.send(&id, json!({"type": "RUN_STARTED"}));
        id
    }

    /// A request of the agent that has claimed the run, or will.
    pub fn agent(&mut self, id: &RunId, request: AgentRequest<'_>) -> Result<Ack> {
        self.ask(Input::Run(
            id,
            RunInput::Agent(self.introduction(), request),
        ))
    }

    fn introduction(&self) -> Introduction<'static> {
        Introduction {
            instance: Some("own"),
            can: self.abilities,
        }
    }

    pub fn say(&mut self, id: &RunId, body: Value, key: Option<&str>) -> Result<MessageSent> {
        let new = NewMessage::read(body.to_string().as_bytes(), key.map(str::to_owned))?;
        self.ask(Input::Message(id, new))
    }

    /// Every page of the run's messages.
    pub fn messages(&self, id: &RunId, is_viewer: bool) -> Vec<Message> {
        let mut page = self.thread.messages(id, None, is_viewer).unwrap();
        let mut all = page.messages;
        while let Some(cursor) = page.cursor {
            page = self.thread.messages(id, Some(&cursor), is_viewer).unwrap();
            all.extend(page.messages);
        }
        all
    }

    pub fn prompt(&mut self, run: &RunId, prompt: AgentCall, key: &str) -> Result<AgentCallReply> {
        self.ask(Input::Prompt {
            run,
            agent: self.introduction(),
            prompt: &prompt,
            key: Some(key),
        })
    }

    pub fn append(&mut self, id: &RunId, offset: Option<u64>, events: &[Value]) -> Result<Ack> {
        let body = json!(events).to_string();
        self.agent(
            id,
            AgentRequest::Append {
                offset,
                body: body.as_bytes(),
            },
        )
    }

    pub fn send(&mut self, id: &RunId, event: Value) -> Ack {
        self.append(id, None, &[event]).unwrap()
    }

    pub fn heartbeat(&mut self, id: &RunId) -> Ack {
        self.agent(id, AgentRequest::Heartbeat { written: 0 })
            .unwrap()
    }

    pub fn open_link(&mut self, id: &RunId) -> Result<()> {
        self.agent(id, AgentRequest::OpenLink { written: 0 })?;
        self.links.0.borrow_mut().insert(id.clone(), None);
        Ok(())
    }

    /// The runtime answers a ping, and the thread is not told.
    pub fn ping(&mut self, id: &RunId) {
        self.links.0.borrow_mut().insert(id.clone(), Some(self.now));
    }

    pub fn exit(&mut self, id: &RunId, exit: Value) -> Result<()> {
        self.agent(
            id,
            AgentRequest::Exit(serde_json::from_value(exit).unwrap()),
        )
        .map(drop)
    }

    pub fn cancel(&mut self, id: &RunId, cancel: Value) -> Result<()> {
        self.handle(Input::Run(
            id,
            RunInput::Cancel(serde_json::from_value(cancel).unwrap()),
        ))
        .map(drop)
    }

    pub fn patch(&mut self, id: &RunId, patch: Value) -> Result<()> {
        self.handle(Input::Run(
            id,
            RunInput::Patch(serde_json::from_value(patch).unwrap()),
        ))
        .map(drop)
    }

    pub fn delete(&mut self, id: &RunId) -> Result<()> {
        self.handle(Input::Delete(id)).map(drop)
    }

    pub fn answer_launch(&mut self, id: &RunId, attempt: u32, answer: RunnerAnswer) {
        if answer == RunnerAnswer::Accepted && self.app.config.runner_mode == RunnerMode::Stream {
            self.streams.insert(id.clone());
        }
        self.notify(id, RunInput::Launched { attempt, answer });
    }

    pub fn rule(&mut self, id: &RunId, due: Timestamp, ruling: Result<Ruling, String>) {
        self.notify(id, RunInput::Ruled { due, ruling });
    }

    pub fn finish_clean_up(&mut self, id: &RunId, attempt: u32, result: Result<(), String>) {
        self.notify(id, RunInput::CleanedUp { attempt, result });
    }

    /// An executing call's tool returns [`ok`].
    pub fn finish_call(&mut self, id: &RunId, call: CallNumber) {
        self.notify(id, RunInput::Executed(call, Execution::Answered(ok())));
    }

    pub fn try_call(&mut self, id: &RunId, name: &str, key: Option<&str>) -> Result<Joined> {
        self.join(id, name, key, false)
    }

    /// Makes or rejoins a call as the relay does, which can wait on the link.
    pub fn offer_to_park(&mut self, id: &RunId, name: &str, key: &str) -> Joined {
        self.join(id, name, Some(key), true).unwrap()
    }

    pub fn join(
        &mut self,
        id: &RunId,
        name: &str,
        key: Option<&str>,
        can_park: bool,
    ) -> Result<Joined> {
        self.ask(Input::Call {
            run: id,
            name,
            args: Json::of(&json!({})),
            key,
            can_park,
        })
    }

    pub fn call(&mut self, id: &RunId, name: &str) -> CallNumber {
        match self.try_call(id, name, None).unwrap() {
            Joined::Waiting(number) => number,
            other => panic!("a new call gave {other:?}"),
        }
    }

    /// Calls a Rust tool that returns at once, and gives its answer.
    pub fn call_and_return(&mut self, id: &RunId) -> Outcome {
        let number = self.call(id, "once");
        self.finish_call(id, number);
        self.answers[&(id.clone(), number)].clone()
    }

    pub fn decide(&mut self, id: &RunId, number: CallNumber, decision: Decision) -> Result<()> {
        let call_id = &self.thread.run(id)?.calls().id(number);
        self.handle(Input::Decide {
            run: id,
            call_id,
            decision,
        })
        .map(drop)
    }

    pub fn error_of(&self, id: &RunId, number: CallNumber) -> &str {
        self.answers[&(id.clone(), number)].error().unwrap()
    }
}
