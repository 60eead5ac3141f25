//! What the agent of a retry is given, and what its conversation is then known to hold.

use std::time::Duration;

use serde_json::Value;

use crate::{
    agents::{Conversation, PromptSource},
    checkpoint::{
        Briefing, Progress,
        briefing::{Workspace, carried_ids},
        manifest::Remembered,
    },
};

const MESSAGES: &str = r#"[{"id":"task","role":"user","content":"Do it"},
    {"id":"m1","role":"user","content":"First"},
    {"id":"m2","role":"user","content":[{"type":"image","source":{"size":1.50}}]}]"#;

fn briefing(held: Option<&[&str]>) -> Briefing {
    Briefing {
        workspace: Workspace::Lost,
        carried: 2,
        held: held.map(|ids| ids.iter().map(ToString::to_string).collect()),
    }
}

fn field(messages: &str, name: &str) -> Vec<String> {
    let messages: Vec<Value> = serde_json::from_str(messages).unwrap();
    let texts = messages.iter().filter_map(|message| message[name].as_str());
    texts.map(str::to_owned).collect()
}

#[test]
fn the_agent_gets_what_its_conversation_lacks_and_then_the_notice() {
    type Ids<'a> = &'a [&'a str];
    let cases: [(Option<Ids>, bool, Ids); 6] = [
        (None, false, &["task", "m1", "m2"]),
        (None, true, &["task", "m1", "m2"]),
        (Some(&[]), true, &["m1", "m2"]),
        (Some(&["a nudge", "m1"]), true, &["m2"]),
        (Some(&["m1", "m2"]), true, &[]),
        // The conversation turned out to be lost.
        (Some(&["m1", "m2"]), false, &["task", "m1", "m2"]),
    ];
    for (held, is_resumed, expected) in cases {
        let (_, given) = briefing(held).apply(&PromptSource::Messages, MESSAGES, is_resumed);
        assert_eq!(
            field(&given, "id"),
            [expected, &["runwarden-retry"]].concat(),
            "{held:?}"
        );
    }
}

#[test]
fn a_prompt_stands_for_the_opening_messages() {
    let prompt = PromptSource::Prompt("Typed".to_owned());
    let (source, given) = briefing(None).apply(&prompt, MESSAGES, false);
    assert!(matches!(source, PromptSource::Messages));
    assert_eq!(field(&given, "content")[..2], ["Typed", "First"]);
    let (_, given) = briefing(Some(&[])).apply(&prompt, MESSAGES, true);
    assert_eq!(field(&given, "content")[0], "First");
}

#[test]
fn a_launch_gets_the_same_messages_and_keeps_the_rest_as_it_was_written() {
    let launch = PromptSource::Launch(r#"{"messages":[],"state":{"b":1.0,"a":2}}"#.to_owned());
    let (PromptSource::Launch(body), given) = briefing(None).apply(&launch, MESSAGES, false) else {
        panic!("it is no longer a launch");
    };
    assert!(given.contains(r#"{"size":1.50}"#));
    assert_eq!(
        body,
        format!(r#"{{"messages":{given},"state":{{"b":1.0,"a":2}}}}"#)
    );
}

#[test]
fn the_notice_says_what_has_become_of_the_files() {
    let restored = |seconds| Workspace::Restored {
        age: Duration::from_secs(seconds),
        moved: None,
    };
    let moved = Workspace::Restored {
        age: Duration::ZERO,
        moved: Some(["/a".to_owned(), "/b".to_owned()]),
    };
    for (workspace, expected) in [
        (restored(0), "a checkpoint that is 1 second old"),
        (restored(119), "119 seconds old"),
        (restored(290), "4 minutes old"),
        (restored(7200), "2 hours old"),
        (restored(300_000), "3 days old"),
        (moved, "was at /a and is now at /b"),
        (Workspace::Kept, "folder survived"),
        (Workspace::Lost, "no checkpoint"),
    ] {
        let briefing = Briefing {
            workspace,
            ..briefing(None)
        };
        let (_, given) = briefing.apply(&PromptSource::Messages, "[]", false);
        let notice = &field(&given, "content")[0];
        assert!(
            notice.contains("was lost") && notice.contains(expected),
            "{notice}"
        );
    }
}

#[test]
fn a_conversation_holds_a_message_only_once_the_agent_has_shown_that_it_does() {
    let carried = carried_ids(MESSAGES, 2);
    let after = |earlier: Option<&Remembered>, id: &str, has_answered, delivered: &[&str]| {
        let progress = Progress {
            conversation: Some(Conversation::new(id.to_owned())),
            has_answered,
            delivered: delivered.iter().map(ToString::to_string).collect(),
        };
        let carried = if earlier.is_some() { &carried[..] } else { &[] };
        Remembered::after(earlier, "claude", "chain", carried, progress).unwrap()
    };
    assert_eq!(after(None, "c", false, &[]).messages_of("chain"), None);
    let first = after(None, "c", false, &["m1"]);
    assert_eq!(first.messages_of("chain").unwrap(), ["m1"]);
    assert_eq!(first.messages_of("the thread's next chain"), None);

    let retry = |id, has_answered, delivered| after(Some(&first), id, has_answered, delivered);
    assert_eq!(retry("c", false, &[]), first);
    assert_eq!(retry("new", false, &[]).messages_of("chain"), None);
    assert_eq!(
        retry("c", true, &["m3"]).messages_of("chain").unwrap(),
        ["m1", "m2", "m3"]
    );
}
