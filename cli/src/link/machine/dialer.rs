//! Decides when to try a WebSocket, and when to let HTTP stand in for one.

use std::time::{Duration, Instant};

/// How long a WebSocket may take to open before HTTP starts beside the attempt.
const HEAD_START: Duration = Duration::from_secs(2);
/// The pauses between attempts at a WebSocket. They may be long, since HTTP works meanwhile.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Some proxies let a WebSocket open and then pass no frames. After this many such sockets in a
/// row, HTTP goes first.
const MOST_MUTE_SOCKETS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transport {
    Socket,
    Http,
}

#[derive(Default)]
pub struct Dialer {
    socket_due: Option<Instant>,
    http_due: Option<Instant>,
    pause: Duration,
    /// How many sockets in a row have sent nothing after their first frame.
    mute_sockets: u32,
}

impl Dialer {
    /// Plans a new connection, starting at `at`.
    pub fn start(&mut self, at: Instant) {
        self.pause = FIRST_PAUSE;
        if self.mute_sockets >= MOST_MUTE_SOCKETS {
            self.http_due = Some(at);
            self.socket_due = Some(at + LONGEST_PAUSE);
        } else {
            self.socket_due = Some(at);
            self.http_due = Some(at + HEAD_START);
        }
    }

    pub fn handle_socket_failed(&mut self, now: Instant) {
        self.http_due = self.http_due.map(|_| now);
        self.socket_due = Some(now + self.pause);
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
    }

    pub fn handle_socket_opened(&mut self) {
        self.http_due = None;
        self.mute_sockets += 1;
    }

    pub fn handle_socket_frame(&mut self) {
        self.mute_sockets = 0;
    }

    /// The transport to start now, if one is due.
    pub fn poll(&mut self, now: Instant) -> Option<Transport> {
        if self.socket_due.take_if(|due| *due <= now).is_some() {
            return Some(Transport::Socket);
        }
        let due = self.http_due.take_if(|due| *due <= now);
        due.map(|_| Transport::Http)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.socket_due.into_iter().chain(self.http_due).min()
    }
}
