//! A prompt that is piped to `runwarden run --agent`.

use std::{
    io::{self, IsTerminal, Read},
    time::Duration,
};

use anyhow::{Context, ensure};
use runwarden::protocol::limits::BODY_BYTES;
use rustix::event::{PollFd, PollFlags, poll};

use crate::terminal::say;

/// How long stdin gets to show that it has anything. Many parents leave it open and never write.
const PATIENCE: Duration = Duration::from_secs(3);

/// Reads stdin to its end, unless it is a terminal. If the prompt `is_required`, there is no limit
/// on the wait for it.
pub fn read(is_required: bool) -> anyhow::Result<Option<String>> {
    let stdin = io::stdin();
    if stdin.is_terminal() {
        return Ok(None);
    }
    let mut waited_for = [PollFd::new(&stdin, PollFlags::IN)];
    if poll(&mut waited_for, Some(&PATIENCE.try_into()?))? == 0 {
        if !is_required {
            say(
                "nothing came on stdin within 3 s, so it is not read; `< /dev/null` skips this wait",
            );
            return Ok(None);
        }
        say("there is no --prompt, so waiting for a prompt on stdin");
    }
    let mut text = String::new();
    let read = stdin.take(BODY_BYTES as u64 + 1).read_to_string(&mut text);
    read.context("cannot read the prompt on stdin")?;
    ensure!(
        text.len() <= BODY_BYTES,
        "the prompt on stdin is over 8 MiB"
    );
    let text = text.trim_start_matches('\u{feff}').trim_end();
    Ok((!text.is_empty()).then(|| text.to_owned()))
}
