//! Which of a call's arguments are known.

use serde_json::json;

use super::{Peer, result, update};
use crate::agents::{Permissions, tests::stand_in::each};

#[test]
fn a_title_is_only_a_summary_unless_it_is_geminis_command() {
    let summary = json!([{"isSummary": true}]);
    for (agent, mut call, marks) in [
        (
            "gemini-cli",
            json!({"title": "ls", "kind": "execute"}),
            json!([null]),
        ),
        (
            "gemini-cli",
            json!({"title": "a.txt", "kind": "read"}),
            summary,
        ),
        (
            "other",
            json!({"title": "Run", "kind": "execute"}),
            json!([]),
        ),
        (
            "other",
            json!({"title": "Run", "rawInput": {}}),
            json!([null]),
        ),
        (
            "opencode",
            json!({"title": "bash", "status": "pending", "rawInput": {}}),
            json!([]),
        ),
    ] {
        call["toolCallId"] = "tool__1".into();
        let mut peer = Peer::prompted(agent, Permissions::Deny);
        peer.prints([
            update("tool_call", call.clone()),
            result("tool__1", "failed", "no"),
        ]);
        let log = peer.exits();
        assert_eq!(
            json!(each(&log, "TOOL_CALL_ARGS", "/metadata")),
            marks,
            "{call}"
        );
    }
}
