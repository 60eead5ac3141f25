//! Messages and prompts: what apps and agents do with them, and the sixth promise.

use std::collections::VecDeque;

use serde_json::{Value, json};

use super::Model;
use crate::{
    engine::message::MessageNumber,
    protocol::{BridgeState, ErrorCode, MessageState, Record, RunId, Sender, Status, Timestamp},
    tests::world::*,
};

/// What the outside world knows of a run's messages.
#[derive(Default)]
pub(super) struct Talk {
    /// Each message that was accepted, with its `interrupt`. Its index is its content and its key.
    pub sent: Vec<(String, bool)>,
    /// How many messages a retry has from the runs before it.
    pub carried: usize,
    /// The agent's place in its inbox.
    through: u32,
    /// What the agent has fetched and not yet taken into its conversation.
    pub held: VecDeque<String>,
    /// What it has taken, in order.
    taken: Vec<String>,
}

impl Model {
    pub(super) fn talk(&mut self, id: &RunId) {
        match self.rng.u8(..10) {
            0..4 => self.send_message(id),
            4..6 => self.fetch_messages(id),
            6..9 => self.take_message(id),
            _ => self.prompt(id),
        }
    }

    /// Now and then it repeats an earlier request, as an app does whose reply was lost.
    fn send_message(&mut self, id: &RunId) {
        let sent = self.known(id).talk.sent.clone();
        let index = sent
            .len()
            .saturating_sub(usize::from(self.rng.u8(..4) == 0));
        let earlier = sent.get(index);
        let interrupt = earlier.map_or(self.rng.u8(..4) == 0, |(_, interrupt)| *interrupt);
        let body = json!({"content": index.to_string(), "interrupt": interrupt});
        match (self.world.say(id, body, Some(&index.to_string())), earlier) {
            (reply, Some((earlier, _))) => assert_eq!(
                reply.map(|reply| reply.message_id).as_ref(),
                Ok(earlier),
                "a message is delivered once"
            ),
            (Ok(reply), None) => self.known(id).talk.sent.push((reply.message_id, interrupt)),
            (Err(fault), None) => assert!(matches!(
                fault.code,
                ErrorCode::Ended | ErrorCode::NotSupported | ErrorCode::Unavailable
            )),
        }
    }

    fn fetch_messages(&mut self, id: &RunId) {
        let after = MessageNumber(self.known(id).talk.through);
        if let Ok(inbox) = self.world.thread.inbox(id, Some("own"), after) {
            let talk = &mut self.known(id).talk;
            talk.through = inbox.through;
            talk.held
                .extend(inbox.messages.into_iter().map(|message| message.message_id));
        }
    }

    /// The agent may do this long after the run's end.
    fn take_message(&mut self, id: &RunId) {
        let Some(message) = self.known(id).talk.held.front().cloned() else {
            return;
        };
        let events = vec![receipt(&message)];
        let ack = self.world.append(id, None, &events);
        self.note(id, &ack, true);
        if let Ok(ack) = ack {
            self.acknowledge(id, events, &ack);
            let talk = &mut self.known(id).talk;
            talk.taken.extend(talk.held.pop_front());
        }
    }

    fn prompt(&mut self, id: &RunId) {
        let is_closed = self.world.record(id).bridge.state == BridgeState::Closed;
        let key = self.pick(&["a", "b", "c"]);
        let reply = self.world.prompt(id, permission(), key);
        if !is_closed {
            self.note(id, &reply, true);
        }
    }
}

pub(super) fn a_message_is_delivered_once_or_reported(
    world: &World,
    talk: &Talk,
    record: &Record,
    log: &[(Timestamp, Value)],
) {
    const PROMISE: &str = "a message is delivered once, or reported as undelivered";
    let listed = world
        .messages(&record.run_id, false)
        .split_off(talk.carried);
    let from_app = listed.iter().filter(|message| message.from == Sender::App);
    let from_app =
        from_app.map(|message| (&message.message_id, message.content.as_str().to_owned()));
    let sent = (talk.sent.iter().enumerate()).map(|(index, (id, _))| (id, format!("\"{index}\"")));
    assert!(sent.eq(from_app), "{PROMISE}");
    let ids = listed.iter().map(|message| &message.message_id);
    let in_order = ids.filter(|id| talk.taken.contains(id));
    assert!(in_order.eq(&talk.taken), "{PROMISE}: in order");
    for message in &listed {
        let can = |ability: &str| {
            let declared = record.agent.can.as_ref();
            declared.is_none_or(|can| can.iter().any(|word| word == ability))
        };
        let is_awaited = record.status == Status::Running
            && can("message")
            && (!message.interrupt || can("interrupt"));
        let (state, stories): (_, &[&[&str]]) = if talk.taken.contains(&message.message_id) {
            let late = &["queued", "undelivered", "delivered"];
            (MessageState::Delivered, &[&["queued", "delivered"], late])
        } else if is_awaited {
            (MessageState::Queued, &[&["queued"]])
        } else {
            (MessageState::Undelivered, &[&["queued", "undelivered"]])
        };
        assert_eq!(message.state, state, "{PROMISE}");
        let story: Vec<_> = (log.iter().map(|(_, event)| event))
            .filter(|event| event["name"] == "runwarden.message")
            .filter(|event| event["value"]["messageId"] == message.message_id)
            .map(|event| event["value"]["state"].as_str().unwrap())
            .collect();
        assert!(stories.contains(&&story[..]), "{PROMISE}: {story:?}");
    }
}
