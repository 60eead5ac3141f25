//! The link's machine between a list of events and a simulated network and coordinator, on a
//! virtual clock.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use runwarden::protocol::{Ack, Exit};
use serde_json::json;

use crate::{
    client::ApiError,
    link::{
        backlog::Backlog,
        machine::{Machine, Output, Pace},
        wire::{Incoming, Request},
    },
    spool::Position,
};

pub const ROUND_TRIP: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct List {
    pub events: Vec<String>,
    /// The position after each event.
    ends: Vec<Position>,
    exit: Option<Exit>,
    released: u64,
}

impl Backlog for List {
    fn end(&self) -> Position {
        self.ends.last().copied().unwrap_or_default()
    }

    fn exit(&self) -> Option<&Exit> {
        self.exit.as_ref()
    }

    /// Here the events that start with `~` are the deltas.
    fn is_urgent(&self, from: Position) -> bool {
        let waiting = &self.events[from.offset as usize..];
        waiting.iter().any(|event| !event.starts_with('~'))
    }

    fn seek(&mut self, offset: u64) -> anyhow::Result<Position> {
        anyhow::ensure!(offset >= self.released, "event {offset} was released");
        let before = self.ends[..offset as usize].last();
        Ok(before.copied().unwrap_or_default())
    }

    fn read(&self, from: Position, limit: u64) -> anyhow::Result<(Vec<u8>, Position)> {
        assert!(from.offset >= self.released);
        let first = from.offset as usize;
        let fitting = self
            .ends
            .partition_point(|end| end.byte <= from.byte + limit);
        let last = fitting.max(first + 1);
        Ok((
            self.events[first..last].concat().into(),
            self.ends[last - 1],
        ))
    }

    fn release(&mut self, offset: u64) {
        self.released = offset;
    }
}

/// Answers a request in the coordinator's place, or lets it pass.
pub type Refuser = Box<dyn Fn(&Request) -> Option<ApiError>>;

#[derive(Default)]
pub struct Network {
    pub blocks_sockets: bool,
    /// Connections are refused.
    pub is_down: bool,
    /// What is sent now is never answered, and the connection stays open.
    pub swallows: bool,
    /// Bytes a second towards the coordinator, if there is a limit.
    pub rate: Option<u64>,
    /// Sees HTTP requests. A refused heartbeat also keeps WebSockets from opening.
    pub gateway: Option<Refuser>,
}

#[derive(Default)]
pub struct Coordinator {
    pub is_unwatched: bool,
    pub events: Vec<String>,
    pub exit: Option<Exit>,
    pub heartbeat_ms: Option<u64>,
    pub is_queued: bool,
    pub messages: Option<u32>,
    pub wakeups: Option<u32>,
    pub refuser: Option<Refuser>,
    /// When each batch arrived, and its bytes.
    pub batches: Vec<(Duration, usize)>,
    /// When each heartbeat of any kind arrived, and its `Runwarden-Written`.
    pub heartbeats: Vec<(Duration, Option<u64>)>,
}

impl Coordinator {
    pub fn ack(&self) -> Ack {
        let ack = json!({
            "offset": self.events.len(), "lastSeq": 0, "status": "running", "unwatched": self.is_unwatched, "stop": null,
            "phase": if self.is_queued { "queued" } else { "active" },
            "heartbeatMs": self.heartbeat_ms,
            "messages": self.messages, "wakeups": self.wakeups,
        });
        serde_json::from_value(ack).unwrap()
    }

    fn answer(&mut self, request: Request, at: Duration) -> Result<Ack, ApiError> {
        if let Some(error) = self.refuser.as_ref().and_then(|refuse| refuse(&request)) {
            return Err(error);
        }
        let stored = self.events.len() as u64;
        match request {
            Request::Append { offset, .. }
            | Request::Exit(Exit {
                offset: Some(offset),
                ..
            }) if offset > stored => {
                let gap = json!({"error": "gap", "code": "offset_gap", "offset": stored});
                return Err(ApiError::answered(409, &gap.to_string()));
            }
            Request::Append { offset, events } => {
                self.batches.push((at, events.len()));
                let events = String::from_utf8(events).unwrap();
                let new = events
                    .split_inclusive('\n')
                    .skip((stored - offset) as usize);
                self.events.extend(new.map(str::to_owned));
            }
            Request::Heartbeat { written } => self.heartbeats.push((at, Some(written))),
            Request::Ping => self.heartbeats.push((at, None)),
            Request::Exit(exit) => self.exit = Some(exit),
        }
        Ok(self.ack())
    }
}

struct Connection {
    is_socket: bool,
    /// Once it has swallowed one request, it swallows all that follow.
    is_dead: bool,
    /// When the last request will have been uploaded.
    busy_until: Duration,
    /// Each with the time at which it is answered.
    requests: VecDeque<(Duration, Request)>,
}

pub struct World {
    pub machine: Machine,
    pub backlog: List,
    pub network: Network,
    pub coordinator: Coordinator,
    pub warnings: Vec<&'static str>,
    /// When each attempt to open a connection, or to pass one by, began.
    pub attempts: Vec<Duration>,
    /// The time since the start.
    pub time: Duration,
    start: Instant,
    connection: Option<Connection>,
    /// When the attempt at a WebSocket ends, and its `written`, or `None` if it was swallowed.
    opening: Option<(Duration, Option<u64>)>,
    side_heartbeat: Option<(Duration, u64)>,
}

impl World {
    pub fn new(network: Network) -> Self {
        fastrand::seed(1);
        let start = Instant::now();
        let pace = Pace {
            flush_interval: None,
            inactivity: Duration::from_secs(120),
        };
        Self {
            machine: Machine::new(pace, start),
            backlog: List::default(),
            network,
            coordinator: Coordinator::default(),
            warnings: Vec::new(),
            attempts: Vec::new(),
            time: Duration::ZERO,
            start,
            connection: None,
            opening: None,
            side_heartbeat: None,
        }
    }

    pub fn now(&self) -> Instant {
        self.start + self.time
    }

    pub fn write(&mut self, event: &str) {
        let line = format!("{event}\n");
        self.backlog
            .ends
            .push(self.backlog.end().after(line.as_bytes()));
        self.backlog.events.push(line);
    }

    /// Writes `count` events of `bytes` each, all different.
    pub fn write_many(&mut self, count: usize, bytes: usize) {
        for _ in 0..count {
            let number = self.backlog.events.len().to_string();
            self.write(&(" ".repeat(bytes - 1 - number.len()) + &number));
        }
    }

    pub fn seal(&mut self) {
        self.backlog.exit = Some(Exit::default());
    }

    pub fn is_on_socket(&self) -> bool {
        self.connection.as_ref().is_some_and(|open| open.is_socket)
    }

    pub fn cut(&mut self) {
        if self.connection.take().is_some() {
            self.machine.handle_cut(self.now());
        }
    }

    pub fn end(&self) -> Option<&Result<(), String>> {
        self.machine.standing().end.as_ref()
    }

    /// Seals the backlog, and checks that every event arrives once and then the exit.
    pub fn assert_delivers_all(&mut self) {
        self.seal();
        self.run(600.0);
        assert_eq!(self.end(), Some(&Ok(())));
        assert!(self.coordinator.events == self.backlog.events);
        assert!(self.coordinator.exit.is_some());
    }

    /// Plays the loop for this many seconds, or until the link is done.
    pub fn run(&mut self, seconds: f64) {
        let until = self.time + Duration::from_secs_f64(seconds);
        loop {
            self.machine.handle_tick(&self.backlog, self.now());
            while let Some(output) = self.machine.poll_output() {
                self.carry_out(output);
            }
            if self.end().is_some() {
                return;
            }
            let timeout = self.machine.poll_timeout().map(|at| at - self.start);
            assert!(
                timeout.is_none_or(|at| at > self.time),
                "the loop would spin"
            );
            let reply = self
                .connection
                .as_ref()
                .and_then(|open| open.requests.front());
            let due = [
                timeout,
                reply.map(|(at, _)| *at),
                self.opening.map(|(at, _)| at),
                self.side_heartbeat.map(|(at, _)| at),
            ];
            let next = due
                .into_iter()
                .flatten()
                .min()
                .expect("the link would hang");
            self.time = next.min(until);
            if next > until {
                return;
            }
            self.deliver_one();
        }
    }

    fn carry_out(&mut self, output: Output) {
        let swallows = self.network.swallows;
        match output {
            Output::OpenSocket { written } => {
                self.attempts.push(self.time);
                self.opening = Some(if swallows {
                    (self.time + Duration::from_secs(10), None)
                } else {
                    (self.time + ROUND_TRIP, Some(written))
                });
            }
            Output::UseHttp => {
                self.attempts.push(self.time);
                self.connect(false);
            }
            Output::Disconnect => {
                self.connection = None;
                self.opening = None;
            }
            Output::Send(request) => {
                let connection = self.connection.as_mut().expect("there is a connection");
                let upload = match (&request, self.network.rate) {
                    (Request::Append { events, .. }, Some(rate)) => {
                        events.len() as f64 / rate as f64
                    }
                    _ => 0.0,
                };
                connection.busy_until =
                    connection.busy_until.max(self.time) + Duration::from_secs_f64(upload);
                connection.is_dead |= swallows;
                if !connection.is_dead {
                    let at = connection.busy_until + ROUND_TRIP;
                    connection.requests.push_back((at, request));
                }
            }
            Output::SideHeartbeat { written } => {
                self.attempts.push(self.time);
                self.side_heartbeat = (!swallows).then_some((self.time + ROUND_TRIP, written));
            }
            Output::CloseJournal => {}
            Output::Warn { code, .. } => self.warnings.push(code),
        }
    }

    fn connect(&mut self, is_socket: bool) {
        self.connection = Some(Connection {
            is_socket,
            is_dead: false,
            busy_until: self.time,
            requests: VecDeque::new(),
        });
    }

    fn post(&mut self, request: Request) -> Result<Ack, ApiError> {
        if self.network.is_down {
            return Err(ApiError::Unreachable("refused".to_owned()));
        }
        match self
            .network
            .gateway
            .as_ref()
            .and_then(|refuse| refuse(&request))
        {
            Some(error) => Err(error),
            None => self.coordinator.answer(request, self.time),
        }
    }

    fn deliver_one(&mut self) {
        let now = self.now();
        let time = self.time;
        if let Some((_, written)) = self.opening.take_if(|(at, _)| *at <= time) {
            let written = written.filter(|_| !self.network.blocks_sockets);
            match written.map(|written| self.post(Request::Heartbeat { written })) {
                Some(Ok(state)) => {
                    self.connect(true);
                    self.machine
                        .handle_socket_opened(state, &mut self.backlog, now);
                }
                _ => self.machine.handle_socket_failed(now),
            }
        } else if let Some((_, written)) = self.side_heartbeat.take_if(|(at, _)| *at <= time) {
            if let Ok(ack) = self.post(Request::Heartbeat { written }) {
                self.machine.handle_side_answer(&ack, now);
            }
        } else if let Some(connection) = &mut self.connection
            && connection
                .requests
                .front()
                .is_some_and(|(at, _)| *at <= time)
            && let Some((_, request)) = connection.requests.pop_front()
        {
            let is_ping = request == Request::Ping;
            let reply = if connection.is_socket {
                self.coordinator.answer(request, time)
            } else {
                self.post(request)
            };
            let incoming = if is_ping {
                Incoming::Pong
            } else {
                Incoming::Reply(reply)
            };
            self.machine
                .handle_incoming(incoming, &mut self.backlog, now);
        }
    }
}
