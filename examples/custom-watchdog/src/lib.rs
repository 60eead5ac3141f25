//! A Worker of your own: patient with overnight runs and busy commands, and with one Rust host tool.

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
        // A three-hour render prints nothing, but it keeps the processor busy. So does a command
        // that spins in vain, which is why the patience ends.
        let is_busy = run.agent.processes.is_some_and(|processes| processes.busy);
        let quiet_for = run.watchdog.deadline.map(|now| now.since(run.updated_at));
        if error.code == "tool_timeout"
            && is_busy
            && quiet_for < Some(Duration::from_secs(6 * 3600))
        {
            return Ok(Ruling::Extend(Duration::from_secs(600)));
        }
        let message = format!("{}; see the runbook", error.message);
        Ok(Ruling::default_for(run, RunError::new(error.code, message)))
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
