//! The `RunCoordinator` object: gives a [`Thread`] its storage, clock, sockets and alarm.

mod alarm;
mod bridge;
mod handlers;
mod hooks;
mod launch;
mod link;
mod listeners;
mod socket_tails;
mod sockets;
mod sse_tails;
mod tasks;

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

pub use handlers::{IDEMPOTENCY_KEY, THREAD_HEADER, new_run};
use wasm_bindgen::JsCast;
use worker::{
    Response, WebSocket, WebSocketIncomingMessage, console_log, wasm_bindgen_futures::spawn_local,
};

use super::{
    environment::Env,
    http::{Request, no_content},
    js::{Socket, State},
    sql::{Database, THREAD_MIGRATIONS},
    time::{NextTurn, now, sleep},
};
use crate::{
    HostTools, Watchdog,
    engine::{
        config::Config,
        fault::Result,
        json::Object as JsonObject,
        run::{Run, Step},
        thread::{App, Signal, Thread},
    },
    protocol::{ErrorCode, RunId, Timestamp},
};

/// The longest wait before the alarm tries again after storage has failed it.
const LONGEST_ALARM_RETRY: Duration = Duration::from_secs(30);
/// Under the 10 s after which an idle object hibernates.
const STAY_AWAKE: Duration = Duration::from_secs(5);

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
    failed_alarms: Cell<u32>,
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
        let (watchdog, tools) = (Rc::new(watchdog(&env)), tools(&env));
        let (state, env) = (State::of(state), Env::new(env));
        Self(Rc::new(Object {
            app: App {
                config: Rc::new(Config::read(&env)),
                judge: watchdog.clone(),
                rust_tools: tools.tools().into(),
            },
            hooks: watchdog,
            tools: Box::new(tools),
            database: Database::new(&state, THREAD_MIGRATIONS),
            thread: RefCell::default(),
            alarm: alarm::Alarm::new(state.storage()),
            failed_alarms: Cell::default(),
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
            self.0.handle(&request).await
        };
        request.reply(result.await).await
    }

    /// Fails only if the next alarm cannot be set: the runtime retries just six times.
    pub async fn alarm(&self) -> worker::Result<Response> {
        let object = &self.0;
        object.alarm.fired();
        let handled = object.wake().await.and_then(|()| {
            object.hear_links()?;
            object.update(|thread, now| thread.handle_alarm(now))
        });
        object.failed_alarms.set(if handled.is_ok() {
            0
        } else {
            object.failed_alarms.get().saturating_add(1)
        });
        let next = match handled {
            Ok(()) => object
                .read(|thread, _| Ok(thread.deadline()))
                .unwrap_or(Some(now())),
            Err(fault) => {
                console_log!(
                    "{}",
                    JsonObject::new()
                        .with("event", "alarm.failed")
                        .with("error", &fault.message)
                        .finish()
                );
                Some(
                    now()
                        + crate::engine::retry::backoff(
                            object.failed_alarms.get(),
                            LONGEST_ALARM_RETRY,
                        ),
                )
            }
        };
        object.alarm.finish(next).await?;
        Ok(no_content(204))
    }

    /// Handles a frame from the link. Those of viewers, apart from `ping`, mean nothing.
    pub async fn socket_message(&self, socket: WebSocket, message: WebSocketIncomingMessage) {
        let frame = match &message {
            WebSocketIncomingMessage::String(text) => text.as_bytes(),
            WebSocketIncomingMessage::Binary(bytes) => bytes,
        };
        let socket: &Socket = socket.as_ref().unchecked_ref();
        if let Some(sockets::Role::Link(link)) = sockets::Role::of(socket) {
            let woken = self.0.wake().await;
            link::reply(socket, woken.and_then(|()| self.0.link_frame(&link, frame)));
        }
    }

    /// Handles the end of any socket, clean or not.
    pub async fn socket_closed(&self, socket: WebSocket) {
        let socket: &Socket = socket.as_ref().unchecked_ref();
        match sockets::Role::of(socket) {
            // If this cannot be stored, the link is later taken for one that a restart cut.
            Some(sockets::Role::Link(link)) => drop(
                self.0
                    .wake()
                    .await
                    .and_then(|()| self.0.link_closed(&link, socket)),
            ),
            Some(sockets::Role::Tail(tail)) => self.0.socket_tails.forget(&tail.run),
            None => {}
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
            let (app, store) = (self.app.clone(), self.database.clone());
            *thread = Some(Thread::open(app, store, now(), &|id| self.link_of(id))?);
        }
        self.flush();
        Ok(())
    }

    /// Uses the thread without acting on what it signals.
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

    /// Gives the thread an input, and carries out what follows from it.
    fn update<T>(
        self: &Rc<Self>,
        input: impl FnOnce(&mut Thread<Database>, Timestamp) -> Result<T>,
    ) -> Result<T> {
        let result = self.read(input);
        self.flush();
        result
    }

    fn apply<T>(
        self: &Rc<Self>,
        id: &RunId,
        input: impl FnOnce(&mut Run, &mut Step<'_>) -> Result<T>,
    ) -> Result<T> {
        self.update(|thread, now| thread.apply(id, now, input))
    }

    /// Gives a run news that it cannot refuse. If storage fails, a deadline of the run's covers it.
    fn notify(self: &Rc<Self>, id: &RunId, input: impl FnOnce(&mut Run, &mut Step<'_>)) {
        let _ = self.apply(id, |run, step| {
            input(run, step);
            Ok(())
        });
    }

    fn flush(self: &Rc<Self>) {
        let taken = self.read(|thread, _| {
            Ok((
                thread.take_signals(),
                thread.deadline(),
                thread.must_stay_awake(),
            ))
        });
        let Ok((signals, deadline, must_stay_awake)) = taken else {
            return;
        };
        // Before any task starts, so that one which never returns is noticed.
        self.alarm.ring_by(deadline);
        let mut changed = Vec::new();
        for signal in signals {
            match signal {
                Signal::Logged(id, rows) => {
                    self.broadcast(&id, &rows);
                    self.sse_tails.wake(&id);
                }
                Signal::Changed(id) => changed.push(id),
                Signal::Answered(id, number, outcome) => {
                    self.running.abort(&id, tasks::Kind::Call(number));
                    self.listeners.answer(&id, number, &outcome);
                }
                Signal::Start(id, task) => self.start(id, task),
                Signal::Deliver(recipient, mail) => self.deliver(recipient, mail),
                Signal::Report(line) => console_log!("{line}"),
                Signal::Emptied => self.erase(),
            }
        }
        // Last, so that no tail is closed before it has had every event.
        changed.iter().for_each(|id| self.changed(id));
        if must_stay_awake && !self.is_staying_awake.replace(true) {
            spawn_local(Rc::clone(self).stay_awake());
        }
    }

    fn changed(&self, id: &RunId) {
        let Ok(run) = self.read(|thread, _| Ok(thread.find(id)?.map(|run| run.into_owned())))
        else {
            return;
        };
        self.push_state(id, run.as_ref());
        self.finish_tails(id, run.as_ref());
        self.sse_tails.wake(id);
        if !run.is_some_and(|run| run.wants_stream()) {
            self.running.abort(id, tasks::Kind::Stream);
        }
    }

    /// A pending timer keeps the object from hibernating.
    async fn stay_awake(self: Rc<Self>) {
        while self.read(|thread, _| Ok(thread.must_stay_awake())) == Ok(true) {
            sleep(STAY_AWAKE).await;
        }
        self.is_staying_awake.set(false);
    }

    fn erase(&self) {
        let (unset, erased) = (self.alarm.unset(), self.database.erase());
        // If it fails, empty tables are all that is left.
        spawn_local(async {
            let _ = (unset.await, erased.await);
        });
    }
}
