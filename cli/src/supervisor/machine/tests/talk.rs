//! Messages and prompts, with an agent that speaks ACP.

use serde_json::{Value, json};

use super::rig::{DiesOf, GRACE, Rig, plan};
use crate::{
    agents::{Agent, Cli, Conversation, Format, Permissions, Stdin},
    process::Status,
    supervisor::machine::{Counts, Heard, Input, Plan, PromptNumber},
};

const HOUR: u64 = 3_600_000;

fn talking_plan(config: &str) -> Plan<'static> {
    let mut plan = plan(Format::Acp, config);
    plan.has_inbox = true;
    plan.wiring.permissions = Permissions::Ask;
    plan
}

impl Rig {
    fn in_first_turn() -> Self {
        let mut rig = Self::begun(talking_plan(""));
        rig.shakes_hands();
        rig
    }

    fn written(&self) -> Vec<Value> {
        let line = |action: &Stdin| match action {
            Stdin::Write(bytes) => Some(serde_json::from_slice(bytes).unwrap()),
            Stdin::Close => None,
        };
        self.stdin.iter().filter_map(line).collect()
    }

    /// The agent answers the latest request.
    fn replies(&mut self, key: &str, value: Value) {
        let is_request = |line: &Value| line["method"].is_string() && !line["id"].is_null();
        let request = self.written().into_iter().rfind(is_request).unwrap();
        self.prints(json!({"jsonrpc": "2.0", "id": request["id"], key: value}));
    }

    fn initializes(&mut self) {
        let can = json!({"loadSession": true, "mcpCapabilities": {"http": true}});
        self.replies(
            "result",
            json!({"protocolVersion": 1, "agentCapabilities": can}),
        );
    }

    fn shakes_hands(&mut self) {
        self.initializes();
        self.replies("result", json!({"sessionId": "s"}));
    }

    fn ends_turn(&mut self) {
        self.replies("result", json!({"stopReason": "end_turn"}));
    }

    fn asks(&mut self) {
        let options = ["allow_once", "reject_once"].map(|id| json!({"optionId": id, "kind": id}));
        let call = json!({"toolCallId": "t", "title": "shell"});
        let params = json!({"sessionId": "s", "toolCall": call, "options": options});
        let method = "session/request_permission";
        self.prints(json!({"jsonrpc": "2.0", "id": "p", "method": method, "params": params}));
    }

    /// What the agent's prompts have been answered with.
    fn answers(&self) -> Vec<Value> {
        let answers = self.written().into_iter().filter(|line| line["id"] == "p");
        answers
            .map(|line| line["result"]["outcome"].clone())
            .collect()
    }

    /// The paragraphs of all the turns that the agent has been given.
    fn told(&self) -> Vec<String> {
        let lines = self.written();
        let texts = lines
            .iter()
            .filter_map(|line| line["params"]["prompt"][0]["text"].as_str());
        texts
            .flat_map(|text| text.split("\n\n"))
            .map(str::to_owned)
            .collect()
    }

    fn is_stdin_closed(&self) -> bool {
        self.stdin.last() == Some(&Stdin::Close)
    }

    fn ack(&mut self, messages: u32, wakeups: u32) {
        self.give(Input::Heard(Heard::Counts(Counts { messages, wakeups })));
    }

    /// A page with the messages numbered above `after`, whose texts are "m1" and so on.
    fn page(&mut self, after: u32, through: u32, interrupt: bool) {
        let messages = Vec::from_iter((after + 1..=through).map(|number| {
            let id = format!("m{number}");
            json!({"number": number, "messageId": id, "content": id, "interrupt": interrupt})
        }));
        let page = json!({"messages": messages, "through": through}).to_string();
        self.give(Input::Heard(Heard::Page(Ok(
            serde_json::from_str(&page).unwrap()
        ))));
    }

    fn call_is(&mut self, state: &str, wakeups: u32) {
        let call = json!({"callId": "c", "name": "n", "args": {}, "state": state, "createdAt": 0});
        let reply = json!({"call": call, "wakeups": wakeups}).to_string();
        let reply = Box::new(Ok(serde_json::from_str(&reply).unwrap()));
        self.give(Input::Heard(Heard::Reply(PromptNumber(1), reply)));
    }

    fn receipts(&self) -> Vec<Value> {
        let events = self.events().into_iter();
        let receipts = events.filter(|event| event["name"] == "agent.receipt");
        receipts
            .map(|event| event["value"]["messageId"].clone())
            .collect()
    }
}

#[test]
fn messages_wait_for_the_agent_and_come_one_page_at_a_time() {
    let mut rig = Rig::queued(talking_plan("setup = 'x'"));
    rig.ack(1, 0);
    rig.give(Input::LeftQueue);
    rig.ack(2, 0);
    assert!(rig.requests.is_empty());
    rig.exits(Status::SUCCESS);
    rig.ack(3, 0);
    rig.page(0, 2, false);
    rig.page(2, 3, false);
    assert_eq!(rig.requests, ["fetch after 0", "fetch after 2"]);
    rig.shakes_hands();
    rig.ends_turn();
    assert!(
        rig.told()
            .ends_with(&["user: two", "m1", "m2", "m3"].map(String::from))
    );
    assert_eq!(rig.receipts(), ["m1", "m2", "m3"]);
}

#[test]
fn stdin_closes_only_after_a_look_that_finds_nothing() {
    let mut rig = Rig::in_first_turn();
    rig.ends_turn();
    rig.page(0, 1, false);
    rig.ends_turn();
    assert!(!rig.is_stdin_closed());
    rig.page(1, 1, false);
    assert!(rig.is_stdin_closed());
    assert_eq!(rig.requests, ["fetch after 0", "fetch after 1"]);
    assert_eq!(rig.receipts(), ["m1"]);
}

#[test]
fn an_outage_delays_the_end_briefly_or_for_a_minute_if_a_message_is_announced() {
    for (announced, patience, warnings) in
        [(0, 2000, vec![]), (1, 60_000, vec!["message.unfetched"])]
    {
        let mut rig = Rig::in_first_turn();
        rig.ack(announced, 0);
        rig.waits(HOUR);
        rig.ends_turn();
        rig.waits(patience - 1);
        assert!(!rig.is_stdin_closed());
        rig.waits(1);
        assert!(rig.is_stdin_closed());
        rig.waits(HOUR);
        assert_eq!(rig.teardown[0], ("SIGTERM", HOUR + patience + GRACE));
        assert_eq!(rig.warnings, warnings);
        assert_eq!(rig.outcome(), (None, 0));
    }
}

#[test]
fn a_refused_or_empty_fetch_warns_and_is_not_repeated_until_there_is_more() {
    let empty = serde_json::from_str(r#"{"messages": [], "through": 0}"#).unwrap();
    for page in [Err("no".to_owned()), Ok(empty)] {
        let mut rig = Rig::in_first_turn();
        rig.ack(1, 0);
        rig.give(Input::Heard(Heard::Page(page)));
        assert_eq!(rig.warnings, ["message.unfetched"]);
        assert_eq!(rig.requests.len(), 1);
        rig.ack(2, 0);
        assert_eq!(rig.requests, ["fetch after 0"; 2]);
    }
}

#[test]
fn messages_without_a_receipt_go_to_the_agent_that_replaces_a_lost_conversation() {
    let mut plan = talking_plan("");
    plan.resume = Some(Conversation::new("old".to_owned()));
    plan.remembers_conversation = true;
    let mut rig = Rig::begun(plan);
    rig.ack(2, 0);
    rig.page(0, 1, false);
    rig.initializes();
    rig.replies(
        "error",
        json!({"code": -32002, "message": "Session not found"}),
    );
    rig.exits(Status::SUCCESS);
    rig.page(1, 2, false);
    rig.shakes_hands();
    rig.ends_turn();
    assert_eq!(rig.warnings, ["conversation.lost"]);
    assert_eq!(rig.receipts(), ["m1", "m2"]);
}

#[test]
fn a_prompt_is_posted_again_after_each_wakeup_even_one_that_overtakes_the_reply() {
    let mut rig = Rig::in_first_turn();
    rig.asks();
    rig.ack(0, 1);
    assert_eq!(rig.requests.len(), 1);
    rig.call_is("approval", 0);
    rig.call_is("approval", 1);
    rig.waits(HOUR);
    assert_eq!(rig.requests.len(), 2);
    rig.ack(0, 2);
    rig.call_is("done", 2);
    assert_eq!(rig.requests, ["post 1"; 3]);
    assert_eq!(rig.answers()[0]["optionId"], "allow_once");
}

#[test]
fn a_denial_waits_for_the_interrupt_that_may_have_caused_it() {
    for (messages, outcome) in [(0, "selected"), (1, "cancelled")] {
        let mut rig = Rig::in_first_turn();
        rig.asks();
        rig.call_is("failed", 1);
        assert!(rig.answers().is_empty());
        rig.page(0, messages, true);
        assert_eq!(rig.answers().len(), 1);
        assert_eq!(rig.answers()[0]["outcome"], outcome);
        assert_eq!(
            rig.requests.contains(&"cancel calls".to_owned()),
            messages == 1
        );
    }
}

#[test]
fn a_prompt_is_withdrawn_as_soon_as_its_call_is_known() {
    let endings: [fn(&mut Rig); 2] = [
        |rig| rig.stop("aborted", GRACE),
        |rig| {
            rig.ack(1, 0);
            rig.page(0, 1, true);
        },
    ];
    for end in endings {
        for is_known_first in [true, false] {
            let mut rig = Rig::in_first_turn();
            rig.dies_of = DiesOf::Sigkill;
            rig.asks();
            if is_known_first {
                rig.call_is("approval", 0);
            }
            end(&mut rig);
            if !is_known_first {
                rig.call_is("approval", 0);
            }
            assert_eq!(rig.requests.last().unwrap(), "withdraw c");
        }
    }
}

/// Under ACP there is no prompt outside a turn, so this agent is Claude Code.
#[test]
fn a_prompt_after_the_result_is_not_idleness() {
    let mut plan = talking_plan("");
    plan.agent = Box::leak(Box::new(Agent::Known {
        cli: Cli::Claude,
        args: Vec::new(),
    }));
    let mut rig = Rig::begun(plan);
    let response = json!({"subtype": "success", "request_id": rig.written()[0]["request_id"]});
    rig.prints(json!({"type": "control_response", "response": response}));
    rig.prints(json!({"type": "system", "subtype": "init"}));
    rig.prints(json!({"type": "user", "isReplay": true, "uuid": rig.written()[1]["uuid"]}));
    rig.prints(json!({"type": "result", "is_error": false}));
    let request = json!({"subtype": "can_use_tool", "tool_name": "Bash", "input": {}});
    rig.prints(json!({"type": "control_request", "request_id": "p", "request": request}));
    rig.call_is("approval", 0);
    rig.page(0, 0, false);
    rig.waits(HOUR);
    assert!(rig.teardown.is_empty() && !rig.is_stdin_closed());
    rig.ack(0, 1);
    rig.call_is("done", 1);
    rig.page(0, 0, false);
    rig.waits(HOUR);
    assert_eq!(rig.teardown[0], ("SIGTERM", HOUR + GRACE));
}

#[test]
fn a_prompt_that_the_coordinator_refuses_is_denied_with_a_warning() {
    let mut rig = Rig::in_first_turn();
    rig.asks();
    let refusal = Box::new(Err("too large".to_owned()));
    rig.give(Input::Heard(Heard::Reply(PromptNumber(1), refusal)));
    rig.page(0, 0, false);
    assert_eq!(rig.warnings, ["prompt.failed"]);
    assert_eq!(rig.answers()[0]["optionId"], "reject_once");
}

#[test]
fn an_old_coordinator_is_named_once_and_asked_nothing() {
    let mut rig = Rig::working(Format::Acp);
    rig.shakes_hands();
    rig.ends_turn();
    assert!(rig.is_stdin_closed() && rig.requests.is_empty() && rig.warnings.is_empty());
    assert!(rig.said.len() == 1 && rig.said[0].contains("too old"));
    assert!(Rig::working(Format::Lines).said.is_empty());

    let mut plan = talking_plan("setup = 'x'");
    plan.has_inbox = false;
    let rig = Rig::begun(plan);
    assert_eq!(rig.outcome(), (Some("not_supported"), 125));
    assert!(rig.started.is_empty());
}

#[test]
fn however_acks_pages_and_turns_interleave_each_message_is_told_once_and_in_order() {
    for seed in 0..200 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut rig = Rig::in_first_turn();
        let opening = rig.told().len();
        let mut sent = 0;
        let mut pages = 0;
        let mut turns = 0;
        // How many had been sent when the agent last ended a turn.
        let mut owed = 0;
        while !rig.is_stdin_closed() {
            let lines = rig.written();
            let prompts = lines
                .iter()
                .filter(|line| line["method"] == "session/prompt");
            match random.u8(..4) {
                0 if sent < 8 => sent += 1,
                1 => rig.ack(sent, 0),
                2 if pages < rig.requests.len() => {
                    let after = rig.requests[pages]["fetch after ".len()..].parse().unwrap();
                    pages += 1;
                    rig.page(after, sent.min(after + random.u32(1..3)), false);
                }
                3 if turns < prompts.count() => {
                    turns += 1;
                    owed = sent;
                    rig.ends_turn();
                }
                _ => {}
            }
        }
        let told = rig.told().split_off(opening);
        let expected = Vec::from_iter((1..=told.len()).map(|number| format!("m{number}")));
        assert_eq!(told, expected, "seed {seed}");
        assert_eq!(rig.receipts(), expected, "seed {seed}");
        assert!(told.len() >= owed as usize, "seed {seed}");
    }
}
