//! The `RunCoordinator` object: gives a [`Thread`] its storage, clock, sockets and alarm.

mod alarm;
mod bridge;
mod effects;
mod files;
mod handlers;
mod hooks;
mod launch;
mod link;
mod listeners;
mod socket_tails;
mod sockets;
mod sse_tails;
mod talk;
mod tasks;

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use wasm_bindgen::JsCast;
use worker::{Response, WebSocket, WebSocketIncomingMessage};

use super::{
    environment::Env,
    http::{Request, no_content},
    js::{Socket, State},
    sql::{Database, DurableSql, THREAD_MIGRATIONS},
    time::{NextTurn, now},
};
use crate::{
    HostTools, Watchdog,
    engine::{
        config::Config,
        fault::{Fault, Result},
        report::Report,
        run::RunInput,
        store::attachment::Attachment,
        thread::{App, Input, Reply, Thread},
    },
    protocol::{ErrorCode, RunId, Timestamp},
};

/// A thread's Durable Object.
pub struct Coordinator(Rc<Object>);

struct Object {
    state: State,
    env: Env,
    app: App,
    hooks: Rc<dyn hooks::Hooks>,
    tools: Box<dyn hooks::Tools>,
    database: Database,
    /// Loaded by the first event. Never borrowed across an await.
    thread: RefCell<Option<Thread<Database>>>,
    alarm: alarm::Alarm,
    is_staying_awake: Cell<bool>,
    socket_tails: socket_tails::Cache,
    sse_tails: sse_tails::Registry,
    listeners: listeners::Registry,
    running: tasks::Running,
    next_turn: NextTurn,
}

impl Coordinator {
    /// Touches no storage, so it cannot fail.
    pub fn new<W: Watchdog, T: HostTools>(
        state: worker::State,
        env: worker::Env,
        watchdog: impl FnOnce(&worker::Env) -> W,
        tools: impl FnOnce(&worker::Env) -> T,
    ) -> Self {
        let watchdog = Rc::new(watchdog(&env));
        let tools = tools(&env);
        let state = State::of(state);
        let env = Env::new(env);
        Self(Rc::new(Object {
            app: App {
                config: Rc::new(Config::read(&env)),
                judge: watchdog.clone(),
                rust_tools: tools.tools().into(),
            },
            hooks: watchdog,
            tools: Box::new(tools),
            database: Database::new(DurableSql::new(&state), THREAD_MIGRATIONS),
            thread: RefCell::default(),
            alarm: alarm::Alarm::new(state.storage()),
            is_staying_awake: Cell::default(),
            socket_tails: Default::default(),
            sse_tails: Default::default(),
            listeners: Default::default(),
            running: Default::default(),
            next_turn: NextTurn::default(),
            state,
            env,
        }))
    }

    /// Answers a request that the router has passed on.
    pub async fn fetch(&self, request: worker::Request) -> Response {
        let request = Request::new(request.inner());
        let result = async {
            self.0.wake().await?;
            self.0.serve(&request).await
        };
        request.reply(result.await).await
    }

    /// Fails only if the next alarm cannot be set, which has the runtime retry this one.
    pub async fn alarm(&self) -> worker::Result<Response> {
        let object = &self.0;
        object.alarm.start_ringing();
        let next_deadline = (object.wake().await)
            .and_then(|()| object.handle(Input::Alarm))
            .and_then(|_| object.read(|thread, _| Ok(thread.deadline())));
        if let Err(fault) = &next_deadline {
            effects::print(&Report::AlarmFailed {
                error: fault.message.clone(),
            });
        }
        object.alarm.finish(next_deadline).await?;
        Ok(no_content(204))
    }

    /// Handles a frame from the link. Those of viewers, apart from `ping`, mean nothing.
    pub async fn socket_message(&self, socket: WebSocket, message: WebSocketIncomingMessage) {
        let frame = match &message {
            WebSocketIncomingMessage::String(text) => text.as_bytes(),
            WebSocketIncomingMessage::Binary(bytes) => bytes,
        };
        let socket: &Socket = socket.as_ref().unchecked_ref();
        if let Some(Attachment::Link(link)) = sockets::attachment(socket) {
            let woken = self.0.wake().await;
            link::reply(socket, woken.and_then(|()| self.0.link_frame(&link, frame)));
        }
    }

    /// Handles the end of any socket, clean or not.
    pub async fn socket_closed(&self, socket: WebSocket) {
        let socket: &Socket = socket.as_ref().unchecked_ref();
        match sockets::attachment(socket) {
            // If this cannot be stored, the link is later taken for one that a restart cut.
            Some(Attachment::Link(link)) if self.0.wake().await.is_ok() => {
                self.0.link_closed(&link, socket)
            }
            Some(Attachment::Tail(tail)) => self.0.socket_tails.forget(&tail.run),
            _ => {}
        }
        let _ = socket.close(sockets::NORMAL, "");
    }
}

impl Object {
    /// Loads the thread if memory has lost it. Any wake-up repairs a missing alarm.
    async fn wake(self: &Rc<Self>) -> Result<()> {
        if self
            .thread
            .try_borrow()
            .is_ok_and(|thread| thread.is_some())
        {
            return Ok(());
        }
        self.alarm.load(self.database.exists()?).await?;
        if let Ok(mut thread) = self.thread.try_borrow_mut()
            && thread.is_none()
        {
            let links = Rc::new(self.state.clone());
            *thread = Some(Thread::open(
                self.app.clone(),
                self.database.clone(),
                links,
                now(),
            )?);
        }
        self.carry_out_effects();
        Ok(())
    }

    /// Uses the thread without giving it an input.
    fn read<T>(
        &self,
        read: impl FnOnce(&mut Thread<Database>, Timestamp) -> Result<T>,
    ) -> Result<T> {
        let mut thread = self.thread.try_borrow_mut().ok();
        let thread = thread.as_mut().and_then(|thread| thread.as_mut());
        read(
            thread.ok_or_else(|| ErrorCode::Unavailable.because("the thread is not loaded"))?,
            now(),
        )
    }

    /// Gives the thread an input, and carries out what follows from it. Every change goes through here.
    fn handle(self: &Rc<Self>, input: Input<'_>) -> Result<Reply> {
        let reply = self.read(|thread, now| thread.handle(input, now));
        self.carry_out_effects();
        reply
    }

    /// As [`handle`](Self::handle), for a sender that needs the reply.
    fn ask<T: TryFrom<Reply, Error = Fault>>(self: &Rc<Self>, input: Input<'_>) -> Result<T> {
        self.handle(input)?.try_into()
    }

    /// Gives a run news that has no sender to answer. If storage fails, the thread repeats the
    /// news later, or one of the run's deadlines makes up for it.
    fn notify(self: &Rc<Self>, id: &RunId, input: RunInput<'_>) {
        let _ = self.handle(Input::Run(id, input));
    }
}
