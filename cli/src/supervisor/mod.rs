//! Supervises one run, from its claim to its exit.
//!
//! [`machine`] decides the run's lifecycle from the claim to the terminal event, and has no I/O.
//! [`event_loop`] feeds it and carries out what it asks for. [`claim`] covers the time before and
//! after: the first contact with the coordinator, and the delivery of the last events, whose loss
//! fails the run. A command in the [`background`] cannot change the outcome, so it is watched there.

mod background;
mod child;
mod claim;
mod contact;
mod environment;
mod event_loop;
mod job;
mod kept_commands;
mod machine;
mod memory;
mod requests;
mod stages;

use anyhow::Context;
use claim::Claim;
use event_loop::EventLoop;
pub use job::{Access, Job, Origin, SPOOLS, Tuning};
use machine::{Machine, Plan};
pub use memory::Memory;

use crate::{
    agents::Wiring,
    client::Client,
    names,
    process::{Interrupts, Tree},
    relay::Relay,
    variables,
};

/// Returns the supervisor's exit code.
pub async fn supervise(job: Job) -> anyhow::Result<u8> {
    let (inactivity, bad_variable) = variables::INACTIVITY_TIMEOUT.read();
    let bridge = Client::new(
        job.access.bridge_url.clone(),
        Some(&job.access.bridge_token),
    );
    let bridge = bridge.context(variables::BRIDGE_TOKEN)?;
    let relay = Relay::start(bridge.clone(), inactivity).await?;
    let tree = Tree::adopt_orphans()?;
    let mut interrupts = Interrupts::listen()?;
    let claim = Claim::stake(&job, &bridge, inactivity, &mut interrupts).await?;

    relay.follow(claim.link().watch());
    let record = claim.record();
    let machine = Machine::new(Plan {
        thread_id: record.thread_id.clone(),
        run_id: record.run_id.to_string(),
        id_prefix: names::id()[..8].to_owned(),
        stages: stages::from_config(&job.config),
        agent: &job.agent,
        wiring: Wiring {
            relay_url: relay.url.clone(),
            relay_token: relay.token.clone(),
            folder: std::env::current_dir()?.to_string_lossy().into_owned(),
            permissions: job.permissions,
            host_tools: claim.host_tools(),
            inherited: variables::text,
        },
        task: &job.task,
        messages: claim.messages(),
        resume: job.resume.clone(),
        remembers_conversation: job.conversation_file.is_some(),
        lost_conversation: job.lost_conversation.clone(),
        has_inbox: claim.has_inbox(),
        bad_variable,
        grace: claim.grace(),
        teardown_timeout: job.tuning.teardown_timeout,
    });
    let event_loop = EventLoop::new(machine, &job, &claim, tree, relay);
    let (ending, deliver_by) = event_loop.run(&mut interrupts).await;
    claim.settle(ending, deliver_by, &mut interrupts).await
}
