//! Supervises one run, from its claim to its exit.
//!
//! [`machine`] decides the run's lifecycle from the claim until its work is handed in, and has no I/O.
//! [`event_loop`] feeds it and carries out what it asks for. [`claim`] covers the time before, from the
//! first contact with the coordinator. [`settling`] covers the time after: the delivery of the last
//! events, whose loss fails the run. A command in the [`background`] cannot change the outcome, so it is watched there.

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
mod settling;
mod stages;
mod workspace;

use std::{sync::Arc, time::SystemTime};

use anyhow::Context;
use claim::Claim;
use event_loop::EventLoop;
pub use job::{Access, Job, Origin, Tuning};
pub use kept_commands::has_kept_command;
use machine::{Input, Machine, Plan};
pub use memory::Memory;
use runwarden::protocol::{Timeout, Timestamp};
use tokio::time::Instant;
use workspace::Workspace;

use crate::{
    agents::Wiring,
    client::Client,
    mask::Masker,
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
    let tree = Arc::new(Tree::adopt_orphans()?);
    let folder = std::env::current_dir()?;
    let mut interrupts = Interrupts::listen()?;
    let claim = Claim::stake(&job, &bridge, inactivity, &mut interrupts).await?;

    relay.follow(claim.link().watch());
    let (secrets, halt) = match claim.secrets(&mut interrupts).await {
        Ok(secrets) => (secrets, None),
        Err(halt) => (Default::default(), Some(halt)),
    };
    let values = secrets.0.values().map(String::as_str);
    claim
        .journal()
        .set_masker(Masker::for_run(values, &relay.token));

    let record = claim.record();
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let mut machine = Machine::new(Plan {
        thread_id: record.thread_id.clone(),
        run_id: record.run_id.to_string(),
        id_prefix: names::id()[..8].to_owned(),
        stages: stages::from_config(&job.config),
        handover: stages::handover(&job.config, record.timeouts.get(Timeout::Collect)),
        storage: claim.storage(),
        epoch: (Instant::now(), Timestamp::default() + since_1970),
        briefing: None,
        has_budget: record.budget.is_some(),
        agent: &job.agent,
        wiring: Wiring {
            relay_url: relay.url.clone(),
            relay_token: relay.token.clone(),
            folder: folder.to_string_lossy().into_owned(),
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
    if let Some(halt) = halt {
        machine.handle(Instant::now(), Input::Halt(halt));
    }
    let workspace = Workspace::new(&job, &claim, folder, Arc::clone(&tree));
    let event_loop = EventLoop::new(machine, &job, &claim, &workspace, tree, relay, secrets);
    let (ending, deliver_by) = event_loop.run(&mut interrupts).await;
    let closing = Instant::now();
    tokio::select! {
        biased;
        () = workspace.close(&claim, &ending) => {}
        _ = interrupts.next() => {}
    }
    // Keeping large files takes long, and must not use up the time for sending the exit.
    let deliver_by = deliver_by.map(|time| time + closing.elapsed());
    settling::settle(&job, &claim, ending, deliver_by, &mut interrupts).await
}
