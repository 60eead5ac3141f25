//! The loop that connects the relay's [`Machine`] to the agent's requests, the bridge and the clock.

use std::{
    collections::BTreeMap,
    future::{pending, poll_fn},
    task::Poll,
    time::Instant,
};

use tokio::sync::{mpsc, oneshot, watch};

use super::{
    machine::{Caller, Load, Machine, Output, Ticket},
    rpc::Reply,
    upstream::Upstream,
};
use crate::{
    link::Standing,
    sync::{self, Task, until},
};

/// These share one queue, so that `CancelAll` spares a call that the agent makes after it.
pub enum Command {
    Submit(Submission),
    Follow(watch::Receiver<Standing>),
    CancelAll,
}

/// One JSON-RPC message from the agent. Dropping the receiver of `answer` means that it hung up.
pub struct Submission {
    pub caller: Caller,
    pub message: String,
    pub answer: oneshot::Sender<Reply>,
}

type Answers = BTreeMap<Ticket, oneshot::Sender<Reply>>;

pub async fn run(
    mut machine: Machine,
    upstream: Upstream,
    mut commands: mpsc::UnboundedReceiver<Command>,
    load: watch::Sender<Load>,
) {
    let mut answers = Answers::new();
    let mut posts: BTreeMap<Ticket, Task<()>> = BTreeMap::new();
    let (report, mut attempts) = mpsc::unbounded_channel();
    let mut link = None;
    loop {
        tokio::select! {
            Some(command) = commands.recv() => match command {
                Command::Submit(Submission { caller, message, answer }) => {
                    answers.insert(machine.handle_message(caller, message, Instant::now()), answer);
                }
                Command::Follow(standing) => {
                    machine.handle_wakeups(standing.borrow().wakeups(), Instant::now());
                    link = Some(standing);
                }
                Command::CancelAll => machine.handle_interrupt(Instant::now()),
            },
            wakeups = next_wakeups(&mut link) => machine.handle_wakeups(wakeups, Instant::now()),
            Some((ticket, attempt)) = attempts.recv() => {
                posts.remove(&ticket);
                machine.handle_attempt(ticket, attempt, Instant::now());
            }
            ticket = next_hang_up(&mut answers) => {
                answers.remove(&ticket);
                machine.handle_hang_up(ticket, Instant::now());
            }
            () = until(machine.poll_timeout().map(Into::into)) => {}
        }

        machine.handle_tick(Instant::now());
        while let Some(output) = machine.poll_output() {
            match output {
                Output::Post {
                    ticket,
                    headers,
                    message,
                } => {
                    let upstream = upstream.clone();
                    let report = report.clone();
                    let post = async move {
                        let _ = report.send((ticket, upstream.post(headers, message).await));
                    };
                    posts.insert(ticket, sync::spawn(post));
                }
                Output::Abort(ticket) => drop(posts.remove(&ticket)),
                Output::Answer(ticket, reply) => {
                    if let Some(answer) = answers.remove(&ticket) {
                        let _ = answer.send(reply);
                    }
                }
            }
        }
        if *load.borrow() != machine.load() {
            load.send_replace(machine.load());
        }
    }
}

/// Waits for the link's standing to change. A link that has gone gives one last `None`.
async fn next_wakeups(link: &mut Option<watch::Receiver<Standing>>) -> Option<u32> {
    let Some(standing) = link else {
        return pending().await;
    };
    if standing.changed().await.is_ok() {
        return standing.borrow().wakeups();
    }
    *link = None;
    None
}

async fn next_hang_up(answers: &mut Answers) -> Ticket {
    poll_fn(|context| {
        let mut answers = answers.iter_mut();
        answers
            .find_map(|(ticket, answer)| answer.poll_closed(context).is_ready().then_some(*ticket))
            .map_or(Poll::Pending, Poll::Ready)
    })
    .await
}
