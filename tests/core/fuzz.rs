//! Seeded mutation fuzzing of every parser: no panic, and agreement with `serde_json` on what is
//! accepted. `RUNWARDEN_FUZZ_CASES` sets how many cases each gets.

use fastrand::Rng;
use serde::de::IgnoredAny;
use serde_json::json;

use super::world::World;
use crate::{
    engine::{
        bridge::{Catalog, Decision, Outcome, mcp},
        json,
        log::{StreamBuffer, parse_batch},
        message::NewMessage,
        run::AgentRequest,
        tail::Presenter,
        thread::{Input, NewRun},
    },
    protocol::{Answer, Exit, Limit, PatchRun, RunId, Seq, Timestamp, Tool},
};

const SPLINTERS: [&[u8]; 22] = [
    b"{",
    b"}",
    b"[",
    b"]",
    b"\"",
    b"\\",
    b",",
    b":",
    b"\n",
    b"\r",
    b"\r\n\r\n",
    b"\0",
    b"\xff",
    b"\xef\xbb\xbf",
    b"\\ud800",
    b"\\u0000",
    b"null",
    b"1e999",
    b"-",
    b"data: ",
    b"\xf0\x9f\x98\x80",
    b"\"type\":",
];
const EVENTS: [&str; 6] = [
    "{\"type\":\"TOOL_CALL_START\",\"toolCallId\":\"é\",\"toolCallName\":\"Bash\"}\r\n{\"type\":\"TOOL_CALL_RESULT\",\"toolCallId\":1}",
    "[\n {\n  \"type\": \"STEP_STARTED\",\n  \"stepName\": \"a \\\" b\"\n },\n {\"type\": \"X\", \"n\": [18446744073709551616, {}]}\n]",
    r#"{"type":"CUSTOM","name":"supervisor.x"}{"type":"TEXT_MESSAGE_START","messageId":"m"}"#,
    r#"{"type":"RUN_ERROR","error":{"message":"\ud83d","code":7},"usage":[]}"#,
    r#"{"type":"RUN_FINISHED","result":{"a":null},"outcome":{}}"#,
    ": hello\nevent: x\ndata: {\"type\":\ndata: \"X\"}\n\ndata: [DONE]\n\n",
];

fn fuzz(seeds: &[&str], mut check: impl FnMut(&[u8], &mut Rng)) {
    let cases = std::env::var("RUNWARDEN_FUZZ_CASES").map_or(5000, |cases| cases.parse().unwrap());
    let mut rng = Rng::with_seed(1);
    for _ in 0..cases {
        let mut input = rng.choice(seeds).unwrap().as_bytes().to_vec();
        for _ in 0..rng.u8(..4) {
            let start = rng.usize(..=input.len());
            let end = input.len().min(start + rng.usize(..6));
            let other = rng.choice(seeds).unwrap().as_bytes();
            let insert = match rng.u8(..5) {
                0 => vec![rng.u8(..)],
                1 => other[rng.usize(..other.len())..].to_vec(),
                2 => rng.choice(SPLINTERS).unwrap().repeat(rng.usize(..300)),
                _ => rng.choice(SPLINTERS).unwrap().to_vec(),
            };
            input.splice(start..end, insert);
        }
        check(&input, &mut rng);
    }
}

#[track_caller]
fn assert_json_line(text: &str) {
    assert!(
        serde_json::from_str::<IgnoredAny>(text).is_ok() && !text.contains(['\n', '\r']),
        "{text}"
    );
}

#[test]
fn any_batch_is_refused_or_comes_back_as_json() {
    let mut accepted = 0;
    fuzz(&EVENTS, |input, _| {
        let Ok(batch) = parse_batch(input) else {
            return;
        };
        accepted += 1;
        let mut world = World::new(&[]);
        let id = world.create(json!({}));
        world
            .agent(
                &id,
                AgentRequest::Append {
                    offset: None,
                    body: input,
                },
            )
            .unwrap();
        world.reload();
        assert_json_line(&world.thread.event_page(&id, Seq::NONE, true, 1000).unwrap());
        let record = world.record(&id);
        let mut presenter = Presenter::new("t".into(), "r".into());
        for event in &batch {
            let presented = presenter.present(&json::one_line(event.text));
            presented.lines().for_each(assert_json_line);
        }
        presenter.finish(&record).lines().for_each(assert_json_line);
    });
    assert!(accepted > 0);
}

#[test]
fn a_stream_gives_the_same_lines_however_it_is_cut_up() {
    fuzz(&EVENTS, |input, rng| {
        let read = |size: usize| {
            let mut buffer = StreamBuffer::default();
            input.chunks(size).for_each(|chunk| buffer.feed(chunk));
            buffer.finish();
            buffer.take(Timestamp(0))
        };
        assert_eq!(read(rng.usize(1..9)), read(usize::MAX));
    });
}

#[test]
fn any_mcp_message_gets_json() {
    let meta = r#""_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{},"progressToken":1}"#;
    let stateless = format!(
        r#"{{"jsonrpc":"2.0","id":"a","method":"tools/call","params":{{"name":"t","arguments":{{"a":1}},{meta}}}}}"#
    );
    let seeds = [
        stateless.as_str(),
        r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}"#,
        r#"[{"jsonrpc":"2.0","id":-1.5,"method":"tools/list"},{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}]"#,
    ];
    let schema = json!({"properties": {"a": {"x-mcp-header": "A"}}});
    let catalog = Catalog::new(&[Tool::new("t", "").with_input_schema(&schema)], Vec::new());
    let headers = [
        ("mcp-protocol-version", "2026-07-28"),
        ("Mcp-Method", "tools/call"),
        ("Mcp-Name", "=?base64?dA==?="),
        ("Mcp-Param-A", "1.0"),
    ];
    let mut calls = 0;
    fuzz(&seeds, |input, rng| {
        let headers = &headers[..rng.usize(..=headers.len())];
        let header = |name: &str| {
            headers
                .iter()
                .find(|(key, _)| *key == name)
                .map(|(_, value)| (*value).to_owned())
        };
        for action in mcp::read(input, &header, &catalog).actions {
            match action {
                mcp::Action::Reply(_, reply) => assert_json_line(&reply),
                mcp::Action::Refuse(caller, fault) => assert_json_line(&caller.fault(&fault)),
                mcp::Action::Call { caller, args, .. } => {
                    calls += 1;
                    caller
                        .progress(1)
                        .iter()
                        .for_each(|progress| assert_json_line(progress));
                    assert_json_line(&caller.answer(&Outcome::Result(args)));
                }
                mcp::Action::Cancel(_) | mcp::Action::Ignore => {}
            }
        }
    });
    assert!(calls > 0);
}

#[test]
fn any_request_is_refused_with_a_4xx_or_makes_a_valid_launch() {
    let seeds = [
        r#"{"threadId":"t","messages":[{"role":"user"}],"timeouts":{"stall":"1h 30m"},"tools":[{"name":"a","inputSchema":{ }}]}"#,
        r#"{"threadId":"t","runId":"r","messages":[],"state":{"a":1},"tools":[{"name":"a","parameters":{"type":"object"}}]}"#,
        r#"{"content":[{"type":"text"}]}"#,
        r#"{"content":[{"type":"text","text":"\ud83d"},{"type":"image"}],"interrupt":true}"#,
        r#"{"type":"exit","code":1,"signal":"KILL","error":{"message":"m"}}"#,
        "1h 30m 1.5s",
    ];
    fuzz(&seeds, |input, _| {
        let _ = String::from_utf8_lossy(input).parse::<Limit>();
        assert_json_line(&json::to_string(&Outcome::of_reply(input)));
        let launch = |new| {
            let mut world = World::new(&[]);
            let create = Input::Create {
                new: Box::new(new),
                origin: String::new(),
                entropy: [[0; 24]; 4],
            };
            let id: RunId = world.ask(create)?;
            assert_json_line(&json::to_string(&world.messages(&id, false)));
            world
                .thread
                .launch_body(&id)
                .map(|body| assert_json_line(&body))
        };
        let results = [
            NewRun::from_runs(input, Some("key")).and_then(launch),
            NewRun::from_ag_ui(input).and_then(launch),
            json::request::<Answer>(input)
                .and_then(Decision::try_from)
                .map(drop),
            NewMessage::read(input, None).map(|new| assert_json_line(new.content.as_str())),
            json::request::<PatchRun>(input).map(drop),
            json::request::<Exit>(input).map(drop),
            AgentRequest::from_frame(input).map(drop),
        ];
        assert!(
            results
                .iter()
                .all(|result| !matches!(result, Err(fault) if fault.status() >= 500))
        );
    });
}
