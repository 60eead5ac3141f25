//! Lists those of a run's opening messages that are new to the thread.
//!
//! One app sends the whole conversation with each run, and another only the latest message. So the
//! oldest run brings all of its messages, and a later one only what the user has said since the
//! last answer, less what the run before it had already.

use std::collections::VecDeque;

use super::page::Page;
use crate::{
    engine::{
        fault::Result,
        json,
        message::{
            MessageNumber,
            opening::{Opening, text_of},
        },
        run::Run,
        store::Store,
        text::digest,
        thread::Thread,
    },
    protocol::{Json, RunId},
};

/// How many of the previous run's opening messages, and of its later ones, a repeat is looked for in.
const REMEMBERED: u32 = 100;

pub(super) struct Openings<'a, S> {
    pub thread: &'a Thread<S>,
    pub run: &'a Run,
    pub previous: Option<&'a Run>,
    /// Counts the bytes that are read.
    pub work: &'a mut usize,
}

impl<S: Store> Openings<'_, S> {
    /// Lists them from the index `first`. It gives the index to go on from if the page fills up.
    pub fn list(mut self, first: u64, page: &mut Page) -> Result<Option<u64>> {
        let all = self.read(self.run)?;
        let all = || (0..).zip(Opening::all(all.as_ref()));
        let mut after_answer = 0;
        let mut last_from_user = 0;
        for (index, message) in all() {
            match &*message.role() {
                "assistant" | "tool" => after_answer = index + 1,
                "user" => last_from_user = index,
                _ => {}
            }
        }
        let first = self.previous.map_or(first, |_| first.max(after_answer));
        let known = self.known(first < last_from_user)?;
        for (index, message) in all().filter(|(index, _)| *index >= first) {
            let text = message.text();
            // People do say the same thing twice, so the newest message is a repeat only by its id.
            let mark = if index == last_from_user {
                message.id().map(|id| mark(&id, &text))
            } else {
                Some(mark("", &text))
            };
            let is_repeat = mark.is_some_and(|mark| known.contains(&mark));
            if is_repeat || !matches!(&*message.role(), "user" | "assistant" | "tool") {
                continue;
            }
            if page.is_full() {
                return Ok(Some(index));
            }
            add(self.run.id(), index, message, &text, page);
        }
        Ok(None)
    }

    /// The marks of what the user said in the previous run.
    fn known(&mut self, with_later_messages: bool) -> Result<VecDeque<String>> {
        let mut known = VecDeque::new();
        let Some(previous) = self.previous else {
            return Ok(known);
        };
        for message in Opening::all(self.read(previous)?.as_ref()) {
            if message.role() == "user" {
                let text = message.text();
                known.push_front(mark("", &text));
                known.push_front(mark(&message.id().unwrap_or_default(), &text));
                known.truncate(2 * REMEMBERED as usize);
            }
        }
        let last = previous.inbox().last().0;
        for before in (last.saturating_sub(REMEMBERED)..last).filter(|_| with_later_messages) {
            let message = self
                .thread
                .later_message(previous, MessageNumber(before + 1))?;
            *self.work += message.content.as_str().len();
            known.push_front(mark("", &text_of(message.content.as_str())));
        }
        Ok(known)
    }

    fn read(&mut self, run: &Run) -> Result<Option<Json>> {
        let messages = self.thread.opening_messages(run)?;
        *self.work += messages.as_ref().map_or(0, |all| all.as_str().len());
        Ok(messages)
    }
}

/// A short stand-in for a message, by which a repeat of it is known.
fn mark(id: &str, text: &str) -> String {
    digest(&[id, text], 8)
}

fn add(run: &RunId, index: u64, message: Opening<'_>, text: &str, page: &mut Page) {
    let id = (message.id()).unwrap_or_else(|| format!("{run}-opening-{index}").into());
    let text = json::to_string(text);
    let parts = message.content.filter(|content| content.starts_with('['));
    let content = parts.unwrap_or(&text);
    let [calls] = json::members(message.whole, ["toolCalls"]);
    let string = |text: Option<&str>| text.map(json::plain).unwrap_or_default().into_owned();
    if message.role() == "tool" {
        return page.add_result(run, &id, content, message.whole);
    }
    let added = page.add(run, &message.role(), &id, content);
    for call in json::items(calls.unwrap_or_default()).into_iter().flatten() {
        let [id, function] = json::members(call, ["id", "function"]);
        let [name, arguments] = json::members(function.unwrap_or_default(), ["name", "arguments"]);
        if let Some(slot) = page.add_call(added, &string(id), &string(name)) {
            page.append(slot, &string(arguments));
        }
    }
}
