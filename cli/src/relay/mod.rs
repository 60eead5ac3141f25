//! The relay is an MCP endpoint on loopback. It passes the agent's calls to the coordinator's bridge,
//! and repeats them through outages, so that the agent sees only a slow call.
//!
//! [`server`] takes the agent's requests, [`machine`] decides what happens to each message, and
//! [`task`] carries that out through [`upstream`].

mod machine;
mod rpc;
mod server;
mod task;
mod upstream;

use std::{net::Ipv4Addr, time::Duration};

use anyhow::Context;
use axum::serve::ListenerExt;
use machine::{Load, Machine};
use task::Command;
use tokio::{
    net::TcpListener,
    sync::{mpsc, watch},
    time::{Instant, timeout},
};
use upstream::Upstream;

use crate::{
    client::Client,
    link::Standing,
    names,
    sync::{self, Task},
};

/// A handle on the relay's tasks. Dropping it ends them.
pub struct Relay {
    pub url: String,
    pub token: String,
    commands: mpsc::UnboundedSender<Command>,
    load: watch::Receiver<Load>,
    _tasks: [Task<()>; 2],
}

impl Relay {
    pub async fn start(bridge: Client, inactivity: Duration) -> anyhow::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await;
        let listener = listener.context("the MCP relay cannot listen on 127.0.0.1")?;
        let url = format!("http://{}/mcp", listener.local_addr()?);
        // Masking holds back text that ends as the token begins, and little text ends in a Q.
        let token = format!("Q{}", &names::id()[1..]);

        let (commands, inbox) = mpsc::unbounded_channel();
        let app = server::router(&token, commands.clone());
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        let server = sync::spawn(async { _ = axum::serve(listener, app).await });

        let machine = Machine::new(names::id(), Instant::now().into_std());
        let (publisher, load) = watch::channel(machine.load());
        let upstream = Upstream::new(bridge, inactivity);
        let task = sync::spawn(task::run(machine, upstream, inbox, publisher));
        Ok(Self {
            url,
            token,
            commands,
            load,
            _tasks: [server, task],
        })
    }

    /// From now on, a call that waits for a person is parked: it holds no request open, and is
    /// repeated when this link says that a parked call has stopped waiting.
    pub fn follow(&self, link: watch::Receiver<Standing>) {
        let _ = self.commands.send(Command::Follow(link));
    }

    /// Cancels the tool calls that are open now. The agent is told that each was cancelled.
    pub fn cancel_all(&self) {
        let _ = self.commands.send(Command::CancelAll);
    }

    /// Since when no call has been open. `None` while one is.
    pub fn idle_since(&self) -> Option<Instant> {
        let load = *self.load.borrow();
        (load.open == 0).then_some(load.since.into())
    }

    /// Waits for a call to open or close.
    pub async fn changed(&mut self) {
        if self.load.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    /// Waits up to `drain` for open calls to be answered, and says how many were not.
    pub async fn close(mut self, drain: Duration) -> usize {
        let _ = timeout(drain, self.load.wait_for(|load| load.open == 0)).await;
        self.load.borrow().open
    }
}
