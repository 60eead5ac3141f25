//! What the coordinator and an AG-UI client ask of a log, written apart from the code that makes it.

use std::collections::BTreeSet;

use runwarden::protocol::{USAGE_EVENT, limits::EVENT_BYTES, scan};
use serde_json::Value;

pub fn log(bytes: &[u8]) -> Vec<Value> {
    let lines: Vec<_> = str::from_utf8(bytes).unwrap().lines().collect();
    let mut open = BTreeSet::new();
    let mut log = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        assert!(
            line.len() <= EVENT_BYTES,
            "an event of {} bytes",
            line.len()
        );
        // This also refuses nesting of more than 128 levels.
        let event: Value =
            serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line:.300}"));
        let text = |key: &str| {
            event[key]
                .as_str()
                .unwrap_or_else(|| panic!("no {key}: {line:.300}"))
        };
        let kind = text("type");
        assert_eq!(
            matches!(kind, "RUN_FINISHED" | "RUN_ERROR"),
            index + 1 == lines.len()
        );
        assert_ne!(kind, "RUN_STARTED");
        let required: &[_] = match kind {
            "TOOL_CALL_START" => &["toolCallName"],
            "TOOL_CALL_RESULT" => &["toolCallId", "messageId"],
            "TOOL_CALL_ARGS" | "TEXT_MESSAGE_CONTENT" | "REASONING_MESSAGE_CONTENT" => &["delta"],
            "REASONING_MESSAGE_START" => &["role"],
            "RUN_ERROR" => &["message", "code"],
            _ => &[],
        };
        required.iter().for_each(|key| _ = text(key));
        if kind == "CUSTOM" {
            assert!(!text("name").starts_with("runwarden.") && event.get("value").is_some());
        }
        let (span, edge) = kind.rsplit_once('_').unwrap_or_default();
        let id = |key| (span.to_owned(), text(key).to_owned());
        let key = match span {
            "TEXT_MESSAGE" | "REASONING_MESSAGE" | "REASONING" => Some("messageId"),
            "TOOL_CALL" => Some("toolCallId"),
            "STEP" => Some("stepName"),
            _ => None,
        };
        let in_order = match (key, edge) {
            (Some(key), "START" | "STARTED") => open.insert(id(key)),
            (Some(key), "CONTENT" | "ARGS") => open.contains(&id(key)),
            (Some(key), "END" | "FINISHED") => open.remove(&id(key)),
            _ => true,
        };
        assert!(in_order, "out of order: {line:.300}");
        log.push(event);
    }
    assert!(open.is_empty(), "left open: {open:?}");
    usage(&log);
    log
}

/// Each report has news, and the last has the terminal event's tokens, unless those are freakish.
fn usage(log: &[Value]) {
    let reports = Vec::from_iter(log.iter().filter(|event| event["name"] == USAGE_EVENT));
    assert!(
        reports.windows(2).all(|pair| pair[0] != pair[1]),
        "{reports:?}"
    );
    let total = log.last().and_then(|end| end.get("usage"));
    if let Some(total) = total.filter(|total| scan::depth(&total.to_string()) <= 2) {
        assert_eq!(
            reports.last().map(|last| &last["value"]["usage"]),
            Some(total)
        );
    }
}
