//! Claude Code's `result` lines, of which a run has one for each turn.

use std::borrow::Cow;

use runwarden::protocol::{
    Json,
    limits::NESTING,
    scan::{self, Node},
};

use crate::{agents::driver::content_text, events::Conclusion};

pub fn conclusion(line: Node<'_>) -> Conclusion {
    let [is_error, subtype, result, errors, structured] = line.pick([
        "is_error",
        "subtype",
        "result",
        "errors",
        "structured_output",
    ]);
    // Either key may be the only one to tell: `error_max_turns` has come with `is_error: false`, and
    // an error from the API comes with the subtype `success`.
    let has_failed = match is_error.raw() {
        "true" => true,
        "false" => subtype.text().starts_with("error"),
        _ => subtype.text() != "success",
    };
    if has_failed {
        let reasons = [
            result.text(),
            Cow::Owned(content_text(errors)),
            subtype.text(),
        ];
        let reason = reasons.iter().find(|reason| !reason.is_empty());
        return Conclusion::failure(
            "agent_error",
            reason.map_or("claude failed", |reason| reason),
        );
    }
    let mut conclusion = Conclusion::success(result.string().as_deref());
    // The terminal event and its batch each add one level of nesting.
    if !structured.is_null() && scan::depth(structured.raw()) + 2 < NESTING {
        conclusion.set("result", Json::of(&structured));
    }
    conclusion
}
