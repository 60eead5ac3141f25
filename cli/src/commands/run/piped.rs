//! A prompt that is piped to `runwarden run --agent`.

use std::{
    io::{self, IsTerminal},
    os::fd::{AsFd, BorrowedFd},
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use runwarden::protocol::limits::BODY_BYTES;
use rustix::event::{PollFd, PollFlags, poll};

use crate::terminal::say;

/// How long stdin is read without a word about it. Many parents leave it open and never write.
const PATIENCE: Duration = Duration::from_secs(3);
/// How much longer it then gets to close, if the run can do without it.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Reads stdin to its end, unless it is a terminal. If the prompt `is_required`, there is no limit
/// on the wait for it.
pub fn read(is_required: bool) -> anyhow::Result<Option<String>> {
    let stdin = io::stdin();
    if stdin.is_terminal() {
        return Ok(None);
    }
    let limit = (!is_required).then_some(LONGEST_WAIT);
    read_text(stdin.as_fd(), PATIENCE, limit, say)
}

fn read_text(
    input: BorrowedFd<'_>,
    patience: Duration,
    limit: Option<Duration>,
    mut say: impl FnMut(&'static str),
) -> anyhow::Result<Option<String>> {
    let mut bytes = Vec::new();
    if !read_to_end(input, &mut bytes, Some(patience))? {
        match (bytes.is_empty(), limit) {
            (true, Some(_)) => {
                say(
                    "nothing came on stdin within 3 s, so it is not read; `< /dev/null` skips this wait",
                );
                return Ok(None);
            }
            (true, None) => say("there is no --prompt, so waiting for a prompt on stdin"),
            (false, _) => say("waiting for stdin to close, since its text is part of the prompt"),
        }
        if !read_to_end(input, &mut bytes, limit)? {
            say("stdin is still open after a minute, so the prompt has only what came until now");
        }
    }
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_start_matches('\u{feff}').trim_end();
    Ok((!text.is_empty()).then(|| text.to_owned()))
}

/// Adds to `bytes`, and says whether the input ended within `limit`.
fn read_to_end(
    input: BorrowedFd<'_>,
    bytes: &mut Vec<u8>,
    limit: Option<Duration>,
) -> anyhow::Result<bool> {
    let start = Instant::now();
    let mut chunk = [0; 16 * 1024];
    loop {
        let left = limit.map(|limit| limit.saturating_sub(start.elapsed()));
        let timeout = left.map(TryInto::try_into).transpose()?;
        if poll(&mut [PollFd::new(&input, PollFlags::IN)], timeout.as_ref())? == 0 {
            return Ok(false);
        }
        let count =
            rustix::io::read(input, &mut chunk).context("cannot read the prompt on stdin")?;
        if count == 0 {
            return Ok(true);
        }
        bytes.extend_from_slice(&chunk[..count]);
        ensure!(
            bytes.len() <= BODY_BYTES,
            "the prompt on stdin is over 8 MiB"
        );
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    const SHORT: Duration = Duration::from_millis(10);

    #[test]
    fn a_byte_that_is_not_utf8_is_replaced() {
        let (reader, mut writer) = io::pipe().unwrap();
        writer.write_all(b"\xef\xbb\xbfcaf\xe9\n").unwrap();
        drop(writer);
        let text = read_text(reader.as_fd(), PATIENCE, None, |_| {}).unwrap();
        assert_eq!(text.as_deref(), Some("caf\u{fffd}"));
    }

    #[test]
    fn a_pipe_that_stays_open_is_mentioned_and_waited_for() {
        let (reader, mut writer) = io::pipe().unwrap();
        writer.write_all(b"first").unwrap();
        let mut writer = Some(writer);
        let text = read_text(reader.as_fd(), SHORT, None, |said| {
            assert!(said.starts_with("waiting for stdin to close"));
            writer.take().unwrap().write_all(b", last").unwrap();
        });
        assert_eq!(text.unwrap().as_deref(), Some("first, last"));
    }

    #[test]
    fn the_wait_for_an_optional_prompt_ends() {
        let (reader, mut writer) = io::pipe().unwrap();
        writer.write_all(b"so far").unwrap();
        let mut said = Vec::new();
        let text = read_text(reader.as_fd(), SHORT, Some(SHORT), |line| said.push(line));
        assert_eq!(text.unwrap().as_deref(), Some("so far"));
        assert!(said[1].starts_with("stdin is still open"));
    }
}
