use std::collections::BTreeMap;

use fastrand::Rng;
use runwarden::protocol::ag_ui::Span;
use serde_json::{Value, json};

use super::{stream::Stream, *};
use crate::events::{Conclusion, Events, check, clip};

const TOKEN: &str = "tok-4f9a7c21e0b8";
const AWKWARD: &str = "p\"ä\\ß/<w>🔑&rd";
const KEY: &str = "-----BEGIN KEY-----\nMIIEvQ/IBADANBgkq\nQw==\n-----END KEY-----\n";
const LOGIN: &str = "admin\r\nhunter2";

fn masker(values: &[&str]) -> Masker {
    let values: Vec<_> = values.iter().map(|value| (*value).to_owned()).collect();
    Masker(Arc::new(Patterns::new(&values, &[])))
}

fn parse(lines: &[u8]) -> Vec<Value> {
    let lines = str::from_utf8(lines).unwrap().lines();
    lines
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// What comes out for the events that `write` writes, before the masker is told to finish.
fn masked(values: &[&str], write: impl FnOnce(&mut Events)) -> Vec<Value> {
    let mut events = Events::new("t");
    write(&mut events);
    parse(&EventMasker::new(masker(values)).mask(events.take()))
}

fn masked_line(values: &[&str], line: &str) -> String {
    let lines = EventMasker::new(masker(values)).mask(format!("{line}\n").into_bytes());
    String::from_utf8(lines).unwrap().trim_end().to_owned()
}

/// The text of each message, call and stream of output, put together as a client would.
fn texts(events: &[Value]) -> BTreeMap<String, String> {
    let mut texts = BTreeMap::<String, String>::new();
    for event in events {
        let value = &event["value"];
        let ids = [&event["toolCallId"], &event["messageId"], &value["stream"]];
        let id = ids.into_iter().find_map(Value::as_str);
        if let (Some(id), Some(piece)) = (id, event["delta"].as_str().or(value["text"].as_str())) {
            let text = texts.entry(id.to_owned()).or_default();
            text.push_str(piece);
            text.extend((value.is_object() && value["partial"] != true).then_some('\n'));
        }
    }
    texts
}

fn split<'a>(rng: &mut Rng, mut text: &'a str) -> Vec<&'a str> {
    let longest = rng.choice([1, 3, 12, 60]).unwrap();
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let piece;
        (piece, text) = text.split_at(text.ceil_char_boundary(rng.usize(1..=longest)));
        pieces.push(piece);
    }
    pieces
}

/// Values, starts of values and other words, in any order.
fn random_text(rng: &mut Rng, values: &[&str]) -> String {
    let mut text = String::new();
    for _ in 0..rng.usize(1..8) {
        let value = rng.choice(values).unwrap();
        text += match rng.u8(..3) {
            0 => value,
            1 => &value[..value.floor_char_boundary(rng.usize(..value.len()))],
            _ => rng.choice([" ", "\n", "é", "\\", "\"", "word"]).unwrap(),
        };
    }
    text
}

#[test]
fn values_are_masked_whole_even_where_they_overlap() {
    let masker = masker(&[
        "abcdefgh",
        "efghijkl",
        "abcdefgh-more",
        "short",
        " padded-value\n",
    ]);
    for (text, expected) in [
        ("a abcdefgh b", "a [masked] b"),
        ("abcdefghijkl", "[masked]"),
        ("abcdefgh-more abcdefgh-m", "[masked] [masked]-m"),
        ("abcdefghabcdefgh", "[masked][masked]"),
        ("short abcdefg", "short abcdefg"),
        ("=padded-value.", "=[masked]."),
    ] {
        assert_eq!(masker.text(text), expected);
    }
}

#[test]
fn a_credential_has_a_telling_name_and_twelve_bytes() {
    for name in [
        "API_KEY",
        "GH_TOKEN",
        "SECRET",
        "PGPASSWORD",
        "npm_authToken",
    ] {
        assert!(is_credential(name, "123456789012"), "{name}");
        assert!(!is_credential(name, "12345678901"), "{name}");
    }
    assert!(!is_credential("KEY_FILE", "/etc/keys/first.pem"));
}

#[test]
fn a_withheld_value_is_masked_but_holds_nothing_back() {
    let patterns = Patterns::new(&[], &[TOKEN.to_owned()]);
    let text = format!("{TOKEN} tok-");
    assert_eq!(Stream::default().push(&patterns, &text), "[masked] tok-");
}

#[test]
fn a_value_is_masked_however_json_escapes_it() {
    let python = r#"p\"\u00e4\\\u00df/<w>\ud83d\udd11&rd"#;
    let go = r#"p\"ä\\ß/\u003cw\u003e🔑\u0026rd"#;
    let php = r#"p\"\u00e4\\\u00df\/<w>\ud83d\udd11&rd"#;
    let dotnet = r"p\u0022\u00E4\\\u00DF/\u003Cw\u003E\uD83D\uDD11\u0026rd";
    for escaped in [&spellings::escape(AWKWARD), python, go, php, dotnet] {
        let line = |text| format!(r#"{{"type": "RAW", "event": {{"{text}": ["a {text}"]}}}}"#);
        assert_eq!(masked_line(&[AWKWARD], &line(escaped)), line(MARK));
    }
    for escaped in [&spellings::escape(AWKWARD), python, go, php] {
        let args = |text| json!({"command": format!(r#"curl -d '{{"a":"{text}"}}'"#)}).to_string();
        let events = masked(&[AWKWARD], |events| {
            events.tool_call("plain", "login", &format!(r#"{{"a":"{escaped}"}}"#));
            events.tool_call("nested", "shell", &args(escaped));
        });
        assert_eq!(texts(&events)["plain"], r#"{"a":"[masked]"}"#);
        assert_eq!(texts(&events)["nested"], args(MARK));
    }
}

#[test]
fn a_value_that_is_json_is_masked_outside_strings_too() {
    let masker = masker(&["12345678", r#"{"a":"b","c":1}"#, "new-secret"]);
    for (given, expected) in [
        (r#"{"pin":12345678}"#, r#"{"pin":"[masked]"}"#),
        (r#"[{"a":"b","c":1}]"#, r#"["[masked]"]"#),
        (r#""\new-secret""#, r#""\new-secret""#),
    ] {
        let given = serde_json::from_str(given).unwrap();
        assert_eq!(masker.json(&given).as_str(), expected);
    }
}

#[test]
fn the_protocols_own_words_survive_a_value_that_is_one_of_them() {
    let values = ["assistant", "messageId", "TEXT_MESSAGE", "supervisor"];
    for line in [
        r#"{"type":"TEXT_MESSAGE_START","messageId":"m","role":"assistant"}"#,
        r#"{"type":"CUSTOM","name":"supervisor.delivered","value":{"messageId":"m"}}"#,
    ] {
        assert_eq!(masked_line(&values, line), line);
    }
}

#[test]
fn events_without_a_value_pass_byte_for_byte() {
    let line = r#"{ "delta" : "tok \u002d\ud83d!", "type":"TEXT_MESSAGE_CONTENT", "n": 1e400 }"#;
    assert_eq!(masked_line(&[TOKEN, AWKWARD, KEY], line), line);
}

#[test]
fn only_what_could_begin_a_value_waits_and_it_comes_before_the_end() {
    let events = masked(&[TOKEN], |events| {
        events.speaking(Some("helper".into()), |events| {
            events.add(Span::Text, "m", "see tok-");
        });
        events.output("stderr", "between", false);
        events.end(Span::Text, "m");
    });
    let content = |delta| json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": "m", "subagentRunId": "helper", "delta": delta});
    assert_eq!(events[1], content("see "));
    assert_eq!(events[2]["value"]["text"], "between");
    assert_eq!(events[3], content("tok-"));
    assert_eq!(events[4]["type"], "TEXT_MESSAGE_END");
}

#[test]
fn a_delta_that_is_changed_loses_the_models_own_copy_and_its_other_members_are_masked() {
    let event = |members: &str| format!(r#"{{"type":"TOOL_CALL_ARGS",{members}}}"#);
    for (given, expected) in [
        (
            r#" "delta" : "a tok-4f", "rawEvent":["tok-4f"]"#,
            r#""delta":"a ""#,
        ),
        (
            r#""rawEvent":["tok-4f"],"delta":"a tok-4f""#,
            r#""delta":"a ""#,
        ),
        (
            r#""b":"tok-4f9a7c21e0b8","delta":"a t""#,
            r#""b":"[masked]","delta":"a ""#,
        ),
    ] {
        assert_eq!(masked_line(&[TOKEN], &event(given)), event(expected));
    }
}

#[test]
fn a_value_of_several_lines_is_masked_in_output_and_other_lines_stay_whole() {
    let events = masked(&[KEY, LOGIN], |events| {
        events.start_step("setup");
        let others = [
            "as admin",
            "hunter2!",
            "2: MIIEvQ/IBADANBgkq",
            "I am admin",
            "the admin",
        ];
        for line in KEY.lines().chain(others) {
            events.output("stdout", line, false);
        }
        events.end_step("setup");
    });
    let lines: Vec<_> = events.iter().map(|event| &event["value"]["text"]).collect();
    let expected = [
        MARK,
        "as [masked]!",
        "2: [masked]",
        "I am admin",
        "the admin",
    ];
    assert_eq!(json!(lines[1..6]), json!(expected));
    assert_eq!(events[6]["type"], "STEP_FINISHED");
}

#[test]
fn a_value_that_a_cut_has_halved_is_masked() {
    let text = format!("key={TOKEN}");
    let events = masked(&[TOKEN], |events| {
        events.custom("note", clip(&text, 10));
        events.add(Span::Text, "m", &text[..10]);
        events.add(Span::Text, "m", &clip(&text[10..], 2));
        let quote = format!("the agent exited:\n{} and {TOKEN}", &TOKEN[5..]);
        events.conclude(&Conclusion::failure("agent_exited", &quote), None, "t", "r");
    });
    assert_eq!(events[0]["value"], "key=[masked]… [10 bytes cut]");
    assert_eq!(texts(&events)["m"], "key=[masked]… [8 bytes cut]");
    let message = &events.last().unwrap()["message"];
    assert_eq!(message, "the agent exited:\n[masked] and [masked]");
}

#[test]
fn any_split_gives_the_text_that_a_plain_search_would() {
    for seed in 0..1000 {
        let rng = &mut Rng::with_seed(seed);
        // So few letters make values overlap each other and themselves.
        let mut word = || -> String {
            let letters = (0..rng.usize(8..11)).map(|_| rng.choice(['a', 'a', 'a', 'b']));
            letters.flatten().collect()
        };
        let values = [word(), word(), word()];
        let values = values.each_ref().map(String::as_str);
        let text = random_text(rng, &values);

        let mut expected = String::new();
        let mut hidden_until = 0;
        for (at, c) in text.char_indices() {
            let here = values
                .iter()
                .filter(|value| text[at..].starts_with(**value));
            let end = here.map(|value| at + value.len()).max();
            match end {
                _ if at < hidden_until => {}
                Some(_) => expected += MARK,
                None => expected.push(c),
            }
            hidden_until = hidden_until.max(end.unwrap_or(0));
        }

        let Masker(patterns) = masker(&values);
        let mut stream = Stream::default();
        let pieces = split(rng, &text).into_iter();
        let released: String = pieces.map(|piece| stream.push(&patterns, piece)).collect();
        assert_eq!(
            released + &stream.finish(&patterns),
            expected,
            "seed {seed}"
        );
    }
}

#[test]
fn interleaved_streams_split_anywhere_are_masked_as_whole_texts_and_stay_valid() {
    let values = [TOKEN, AWKWARD, KEY, LOGIN];
    let masker = masker(&values);
    let mut event_masker = EventMasker::new(masker.clone());
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let wholes = [
            ("text", random_text(rng, &values)),
            ("thought", random_text(rng, &values)),
            ("call", json!({"a": random_text(rng, &values)}).to_string()),
            ("stdout", random_text(rng, &values) + "\n"),
            ("stderr", random_text(rng, &values) + "\n"),
        ];
        let mut left: Vec<_> = wholes
            .iter()
            .map(|(id, text)| (*id, split(rng, text).into_iter()))
            .collect();
        let mut events = Events::new("t");
        let mut log = Vec::new();
        while !left.is_empty() {
            let index = rng.usize(..left.len());
            match (left[index].0, left[index].1.next()) {
                (_, None) => drop(left.remove(index)),
                (id @ "text", Some(piece)) => events.add(Span::Text, id, piece),
                (id @ "thought", Some(piece)) => events.add(Span::ReasoningText, id, piece),
                (id @ "call", Some(piece)) => events.add(Span::Args, id, piece),
                (stream, Some(piece)) => {
                    for part in piece.split_inclusive('\n') {
                        events.output(stream, part.trim_end_matches('\n'), !part.ends_with('\n'));
                    }
                }
            }
            if rng.bool() {
                log.extend(event_masker.mask(events.take()));
            }
        }
        events.conclude(&Conclusion::default(), None, "t", "r");
        log.extend(event_masker.mask(events.take()));
        assert!(event_masker.finish().is_empty(), "seed {seed}");

        let log = check::log(&log);
        assert!(log.iter().all(|event| event["delta"] != ""), "seed {seed}");
        let texts = texts(&log);
        for (id, whole) in &wholes {
            let text = texts.get(*id).map_or("", String::as_str);
            assert_eq!(text, masker.text(whole), "seed {seed}");
            assert!(
                !values.iter().any(|value| text.contains(value)),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn any_line_is_taken_and_json_stays_json() {
    let mut event_masker = EventMasker::new(masker(&[TOKEN, AWKWARD, LOGIN]));
    let line = json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": TOKEN, "delta": AWKWARD, "value": [LOGIN, 1]});
    for seed in 0..2000 {
        let rng = &mut Rng::with_seed(seed);
        let mut line = line.to_string().into_bytes();
        for _ in 0..rng.usize(..3) {
            let at = rng.usize(..line.len());
            match rng.u8(..4) {
                0 => line.truncate(at + 1),
                1 => line[at] = rng.u8(b' '..),
                _ => line.insert(at, *rng.choice(br#""\{}:, "#).unwrap()),
            }
        }
        let is_json = serde_json::from_slice::<Value>(&line).is_ok();
        line.push(b'\n');
        let out = [event_masker.mask(line), event_masker.finish()].concat();
        if is_json {
            assert!(!parse(&out).is_empty(), "seed {seed}");
        }
    }
}
