//! Output that has no line feed yet.

use fastrand::Rng;
use serde_json::{Value, json};

use super::stand_in::{StandIn, each};
use crate::{agents::Format, process::Stream};

fn texts(events: &[Value]) -> Vec<&str> {
    let texts = each(events, "CUSTOM", "/value/text");
    texts.into_iter().filter_map(Value::as_str).collect()
}

#[test]
fn a_question_is_shown_after_a_second_on_either_stream_of_every_format() {
    for format in <Format as clap::ValueEnum>::value_variants()
        .iter()
        .filter(|format| format.driver().is_some())
    {
        for stream in [Stream::Stdout, Stream::Stderr] {
            let mut agent = StandIn::new(*format);
            agent.writes(stream, "Overwrite? [y/N] ");
            assert!(agent.waits(999).is_empty());
            let shown =
                json!({"stream": stream.name(), "text": "Overwrite? [y/N] ", "partial": true});
            assert_eq!(agent.waits(1)[0]["value"], shown);
            assert!(agent.waits(5000).is_empty());
            assert_eq!(texts(&agent.writes(stream, "\r\n")), [""]);
        }
    }
}

#[test]
fn a_progress_bar_is_shown_once_a_second() {
    for draw in [|n| format!("\r{n}%"), |n| format!("{n}%\r")] {
        let mut agent = StandIn::new(Format::Lines);
        for percent in 1..=25 {
            agent.writes(Stream::Stderr, draw(percent));
            agent.waits(100);
        }
        agent.writes(Stream::Stderr, "\n");
        assert_eq!(texts(&agent.exits()), ["10%", "20%", "25%"]);
    }
}

#[test]
fn a_flood_of_redraws_is_not_stored() {
    let mut agent = StandIn::new(Format::Lines);
    for _ in 0..100 {
        agent.writes(Stream::Stdout, "working\r".repeat(1000));
    }
    agent.writes(Stream::Stdout, "done\n");
    assert_eq!(texts(&agent.exits()), ["done"]);
}

#[test]
fn an_event_that_is_written_slowly_stays_whole() {
    let mut agent = StandIn::new(Format::AgUi);
    for byte in r#" data: {"type":"RUN_FINISHED","result":"é"}"#.bytes() {
        agent.writes(Stream::Stdout, [byte]);
        assert!(agent.waits(2000).is_empty());
    }
    assert_eq!(agent.ends()["result"], "é");
}

#[test]
fn pauses_anywhere_lose_no_text_and_split_no_character() {
    for seed in 0..200 {
        let random = &mut Rng::with_seed(seed);
        let letter = |_| random.choice(['.', ' ', 'é', '😀', '\n']).unwrap();
        let written = (0..60).map(letter).collect::<String>() + "\n";
        let mut agent = StandIn::new(Format::Lines);
        for bytes in written.as_bytes().chunks(random.usize(1..9)) {
            agent.writes(Stream::Stdout, bytes);
            agent.waits(random.u64(..1500));
        }
        let mut read = String::new();
        for piece in each(&agent.exits(), "CUSTOM", "/value") {
            read += piece["text"].as_str().unwrap();
            read += if piece["partial"] == true { "" } else { "\n" };
        }
        assert_eq!(read, written, "seed {seed}");
    }
}
