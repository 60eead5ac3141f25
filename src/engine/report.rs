//! The lines that the Worker prints for its operator. None may hold a token or any text of the
//! agent's, which could contain a secret.

use serde::Serialize;

use crate::protocol::{Clock, Phase, RunId, Status, Timestamp};

#[derive(Serialize)]
#[serde(tag = "event", rename_all_fields = "camelCase")]
pub(crate) enum Report {
    #[serde(rename = "run.phase")]
    Phase {
        run_id: RunId,
        phase: Phase,
        status: Status,
        #[serde(skip_serializing_if = "Option::is_none")]
        code: Option<String>,
    },
    #[serde(rename = "run.warning")]
    Warning {
        run_id: RunId,
        clock: Clock,
        code: String,
        deadline: Option<Timestamp>,
    },
    #[serde(rename = "bridge.closed")]
    BridgeClosed { run_id: RunId, reason: String },
    #[serde(rename = "delivery.failed")]
    DeliveryFailed {
        run_id: RunId,
        target: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        attempt: Option<u32>,
        error: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        retrying: Option<bool>,
    },
    #[serde(rename = "run.deleted")]
    Deleted { run_id: RunId },
    #[serde(rename = "alarm.failed")]
    AlarmFailed { error: String },
}
