//! The loop that connects the link's [`Machine`] to the network, the clock and the journal.

use std::{future::pending, sync::Arc, time::Instant};

use futures_util::{FutureExt, future::BoxFuture};
use runwarden::protocol::Ack;
use tokio::sync::watch;

use super::{
    channel::{Channel, Endpoint},
    journal::Journal,
    machine::{Machine, Output, Pace, Standing},
};
use crate::{client, sync::until};

/// Runs until the exit is delivered, or the coordinator has refused the link for good.
pub async fn run(
    endpoint: Endpoint,
    journal: Arc<Journal>,
    pace: Pace,
    standing: watch::Sender<Standing>,
) {
    let mut machine = Machine::new(pace, Instant::now());
    let mut channel: Option<Channel> = None;
    let mut opening: Option<BoxFuture<Option<(Channel, Ack)>>> = None;
    let mut side_heartbeat: Option<BoxFuture<Option<Ack>>> = None;
    loop {
        machine.handle_tick(&*journal.spool(), Instant::now());
        while let Some(output) = machine.poll_output() {
            match output {
                Output::OpenSocket { written } => {
                    opening = Some(Channel::socket(&endpoint, written).boxed());
                }
                Output::UseHttp => channel = Some(Channel::http(&endpoint)),
                Output::Disconnect => {
                    channel = None;
                    opening = None;
                }
                Output::Send(request) => {
                    if let Some(channel) = &channel {
                        channel.send(request);
                    }
                }
                Output::SideHeartbeat { written } => {
                    let reply = client::fetch::<Ack>(endpoint.heartbeat(written));
                    side_heartbeat = Some(reply.map(Result::ok).boxed());
                }
                Output::CloseJournal => journal.close(),
                Output::Warn { code, message } => journal.warn(code, &message),
            }
        }
        journal.note_released();
        if *standing.borrow() != *machine.standing() {
            standing.send_replace(machine.standing().clone());
        }
        if machine.standing().end.is_some() {
            return;
        }

        tokio::select! {
            biased;
            opened = or_never(opening.as_mut()) => {
                opening = None;
                match opened {
                    Some((socket, state)) => {
                        channel = Some(socket);
                        machine.handle_socket_opened(state, &mut *journal.spool(), Instant::now());
                    }
                    None => machine.handle_socket_failed(Instant::now()),
                }
            }
            incoming = or_never(channel.as_mut().map(Channel::receive)) => match incoming {
                Some(incoming) => {
                    machine.handle_incoming(incoming, &mut *journal.spool(), Instant::now());
                }
                None => machine.handle_cut(Instant::now()),
            },
            answer = or_never(side_heartbeat.as_mut()) => {
                side_heartbeat = None;
                if let Some(ack) = answer {
                    machine.handle_side_answer(&ack, Instant::now());
                }
            }
            () = until(machine.poll_timeout().map(Into::into)) => {}
            () = journal.changed() => {}
        }
    }
}

async fn or_never<F: Future>(future: Option<F>) -> F::Output {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}
