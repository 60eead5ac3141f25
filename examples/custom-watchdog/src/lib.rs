//! A Worker of your own: patient with overnight runs, and with one Rust host tool.

use std::time::Duration;

use runwarden::protocol::{Record, RunError, Tool, ToolCall};
use runwarden::{BoxError, HostTools, Ruling, ToolOutput, Watchdog};
use serde_json::Value;

struct Patient;

impl Watchdog for Patient {
    async fn fail_stalled_run(&self, run: &Record, error: RunError) -> Result<Ruling, BoxError> {
        if error.code == "stalled" && run.metadata.parse::<Value>()?["overnight"] == true {
            return Ok(Ruling::Extend(Duration::from_secs(3600)));
        }
        let message = format!("{}; see the runbook", error.message);
        Ok(Ruling::Fail(RunError::new(error.code, message)))
    }
}

struct Words;

impl HostTools for Words {
    fn tools(&self) -> Vec<Tool> {
        vec![Tool::new("word_count", "Counts the words in `text`").idempotent()]
    }

    async fn call(&self, call: &ToolCall) -> Result<ToolOutput, BoxError> {
        let args: Value = call.args.parse()?;
        let text = args["text"].as_str().ok_or("`text` must be a string")?;
        Ok(ToolOutput::result(&text.split_whitespace().count()))
    }
}

runwarden::export! { watchdog: |_env| Patient, tools: |_env| Words }
