//! Each override and tool reports to the test's server at `SCRIPT_URL`, and does as it is told.

use std::time::Duration;

use runwarden::protocol::{Clock, Record, RunError, Timestamp, Tool, ToolCall};
use runwarden::{BoxError, HostTools, Ruling, RunView, ToolOutput, Verdict, Watchdog};
use serde::Deserialize;
use serde_json::{Value, json};
use worker::{Env, Fetch, Method, Request, RequestInit};

struct Scripted {
    url: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Order {
    Proceed,
    Err,
    Panic,
    Reword(RunError),
    ExtendMs(u64),
    Result(Value),
}

impl Scripted {
    fn new(env: &Env) -> Self {
        let url = env.var("SCRIPT_URL").map(|url| url.to_string());
        Self {
            url: url.unwrap_or_default(),
        }
    }

    async fn ask(&self, method: &str, report: Value) -> Result<Order, BoxError> {
        let mut init = RequestInit::new();
        init.with_method(Method::Post)
            .with_body(Some(report.to_string().into()));
        let request = Request::new_with_init(&format!("{}/{method}", self.url), &init)?;
        let reply = Fetch::Request(request).send().await?.text().await?;
        match serde_json::from_str(&reply)? {
            Order::Err => Err("told to fail".into()),
            Order::Panic => panic!("told to panic"),
            order => Ok(order),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rules {
    budget_ms: Option<u64>,
    exempt: bool,
}

impl Watchdog for Scripted {
    fn judge(&self, run: &RunView<'_>, now: Timestamp) -> Verdict {
        let rules: Rules = run.metadata().parse().unwrap_or_default();
        match rules
            .budget_ms
            .map(|ms| run.started_at() + Duration::from_millis(ms))
        {
            Some(spent) if spent <= now => {
                Verdict::Overdue(Clock::Custom, RunError::new("over_budget", "Out of budget"))
            }
            Some(spent) => run.default_verdict(now).or_look_again(spent),
            None if rules.exempt => Verdict::Wait,
            None => run.default_verdict(now),
        }
    }

    async fn fail_stalled_run(&self, run: &Record, error: RunError) -> Result<Ruling, BoxError> {
        let report = json!({"runId": run.run_id, "run": run, "error": error});
        Ok(match self.ask("fail", report).await? {
            Order::Reword(error) => Ruling::Fail(error),
            Order::ExtendMs(ms) => Ruling::Extend(Duration::from_millis(ms)),
            _ => Ruling::Fail(error),
        })
    }

    async fn on_run_settled(&self, run: &Record, thread_idle: bool) -> Result<(), BoxError> {
        let report = json!({"runId": run.run_id, "run": run, "threadIdle": thread_idle});
        self.ask("settled", report).await.map(drop)
    }

    fn time_limit(&self) -> Duration {
        Duration::from_secs(5)
    }
}

impl HostTools for Scripted {
    fn tools(&self) -> Vec<Tool> {
        vec![
            Tool::new("once", "Must not run twice"),
            Tool::new("again", "May run twice").idempotent(),
            Tool::new("guarded", "Needs approval").with_approval(),
        ]
    }

    async fn call(&self, call: &ToolCall) -> Result<ToolOutput, BoxError> {
        match self.ask("call", serde_json::to_value(call)?).await? {
            Order::Result(value) => Ok(ToolOutput::result(&value)),
            _ => Ok(ToolOutput::result(&call.args)),
        }
    }
}

runwarden::export! {
    watchdog: Scripted::new,
    tools: Scripted::new,
}
