//! Everything that can happen to one run.

use std::time::Duration;

use crate::{
    engine::{
        bridge::{CallNumber, Execution},
        fault::{Fault, Result},
        json,
        log::Line,
        message::Abilities,
        watchdog::Ruling,
    },
    protocol::{Cancel, ErrorCode, Exit, LinkRequest, PatchRun, Timestamp, limits},
};

pub(crate) enum RunInput<'a> {
    Agent(Introduction<'a>, AgentRequest<'a>),
    /// A link has closed in the ordinary way. `is_last` is false if a newer one is open.
    LinkClosed {
        pinged_at: Option<Timestamp>,
        is_last: bool,
    },
    Patch(PatchRun),
    Cancel(Cancel),
    /// An authenticated request on the bridge that makes no call.
    BridgeRequest,
    /// A request that was waiting for this call's answer has gone.
    CallerLeft(CallNumber),
    CallCancelled(CallNumber),
    /// The report of a [`Task::Execute`](super::Task::Execute).
    Executed(CallNumber, Execution),
    /// The report of a [`Task::Launch`](super::Task::Launch).
    Launched {
        attempt: u32,
        answer: RunnerAnswer,
    },
    /// More of the runner's stream.
    Streamed(Vec<Line>),
    /// The rest of the runner's stream. `broken` says why, if it did not end cleanly.
    StreamEnded {
        lines: Vec<Line>,
        broken: Option<String>,
    },
    /// The launch or its stream was cut off, as the run had asked. `lines` are the last to arrive.
    StreamAborted {
        attempt: u32,
        lines: Vec<Line>,
    },
    /// The report of a [`Task::Consult`](super::Task::Consult).
    Ruled {
        due: Timestamp,
        ruling: Result<Ruling, String>,
    },
    /// The report of a [`Task::CleanUp`](super::Task::CleanUp).
    CleanedUp {
        attempt: u32,
        result: Result<(), String>,
    },
}

impl RunInput<'_> {
    /// What to tell the run later if this input cannot be stored. `None` where the sender repeats
    /// the input, or where one of the run's deadlines makes up for its loss.
    pub fn report_to_repeat(&self) -> Option<RunInput<'static>> {
        Some(match self {
            Self::Executed(number, execution) => RunInput::Executed(*number, execution.clone()),
            Self::Launched { attempt, answer } => RunInput::Launched {
                attempt: *attempt,
                answer: answer.clone(),
            },
            // As in the middle of a stream, lines that cannot be stored break it.
            Self::StreamEnded { lines, broken } => RunInput::StreamEnded {
                lines: Vec::new(),
                broken: broken.clone().or_else(|| {
                    (!lines.is_empty()).then(|| "its last lines could not be stored".to_owned())
                }),
            },
            Self::StreamAborted { attempt, .. } => RunInput::StreamAborted {
                attempt: *attempt,
                lines: Vec::new(),
            },
            _ => return None,
        })
    }
}

/// What an agent says of itself in the headers of a request.
#[derive(Clone, Copy, Default)]
pub(crate) struct Introduction<'a> {
    /// Its `Runwarden-Instance`.
    pub instance: Option<&'a str>,
    /// Its `Runwarden-Can`.
    pub can: Abilities,
}

/// What an agent says, over HTTP or on its link. `written` is its `Runwarden-Written` header, or 0.
pub(crate) enum AgentRequest<'a> {
    Append {
        offset: Option<u64>,
        body: &'a [u8],
    },
    /// An append whose body could not be read. `cause` is the error that its sender gets.
    AppendMissed {
        offset: Option<u64>,
        cause: ErrorCode,
    },
    Heartbeat {
        written: u64,
    },
    OpenLink {
        written: u64,
    },
    Exit(Exit),
}

impl<'a> AgentRequest<'a> {
    /// Reads a frame of the link: a line of JSON, and for an append the batch after it.
    pub fn from_frame(frame: &'a [u8]) -> Result<Self> {
        const LONGEST_HEAD: usize = 1 << 20;

        let (head, rest) = frame.split_at(memchr::memchr(b'\n', frame).unwrap_or(frame.len()));
        let body = rest.get(1..).unwrap_or_default();
        if head.len() > LONGEST_HEAD {
            return Err(Fault::too_large("the frame's first line", LONGEST_HEAD));
        }
        if body.len() > limits::BODY_BYTES {
            return Err(Fault::too_large("the batch", limits::BODY_BYTES));
        }
        Ok(match json::request(head)? {
            LinkRequest::Append { offset } => Self::Append { offset, body },
            LinkRequest::Heartbeat => Self::Heartbeat { written: 0 },
            LinkRequest::Exit(exit) => Self::Exit(exit),
        })
    }
}

/// What came of sending a launch.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum RunnerAnswer {
    /// A 2xx. In stream mode, the stream is now open.
    Accepted,
    /// Any other status, with the start of the reply's body.
    Declined {
        status: u16,
        retry_after: Option<Duration>,
        body: String,
    },
    /// The request failed or timed out, for this reason. It may have arrived.
    NoAnswer(String),
    /// The request could not be made, for this reason.
    NotSent(String),
}
