//! `runwarden ls`.

use clap::builder::NonEmptyStringValueParser;
use reqwest::Method;
use runwarden::protocol::{Json, Phase, Status, Summary, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    arguments,
    client::{self, Client},
    people::{
        self, local_time,
        output::{Reply, json_line, print, shorten, span, table, word},
        settings::too_old,
    },
    terminal::say,
};

const LARGEST_PAGE: usize = 1000;
const CELL_CHARS: usize = 40;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    /// How many runs at most
    #[arg(long, short = 'n', value_name = "COUNT", default_value = "50")]
    limit: std::num::NonZeroUsize,
    /// Print a JSON array, for programs
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args, Serialize)]
#[serde(rename_all = "camelCase")]
struct Filter {
    /// Only running, completed, failed or aborted (cancelled) runs
    #[arg(long, value_parser = arguments::status)]
    status: Option<Status>,
    /// Only queued, starting, active, stopping or ended runs
    #[arg(long, value_parser = arguments::phase)]
    phase: Option<Phase>,
    /// Only runs with a call that waits for approval or an answer
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    waiting: bool,
    /// Only runs with a standing warning, which are about to fail
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    warned: bool,
    /// Only the runs of this owner
    #[arg(long, value_name = "OWNER", value_parser = NonEmptyStringValueParser::new())]
    owner: Option<String>,
    /// Only the runs of this thread
    #[arg(long = "thread", value_name = "ID", value_parser = arguments::thread_id)]
    thread_id: Option<String>,
}

#[derive(Deserialize)]
struct Page {
    runs: Vec<Reply<Summary>>,
    cursor: Option<String>,
}

impl Args {
    pub async fn execute(self) -> anyhow::Result<u8> {
        people::with_client(None, async |client| self.list(client).await.map(|()| 0)).await
    }

    async fn list(&self, client: &Client) -> anyhow::Result<()> {
        let Page { runs, cursor } = self.fetch(client).await?;
        if self.json {
            let runs: Vec<_> = runs.iter().map(|run| &run.json).collect();
            return print(&json_line(Json::of(&runs).as_str()));
        }
        if runs.is_empty() {
            say("no runs");
            return Ok(());
        }
        let now = local_time();
        let has_titles = runs.iter().any(|run| run.value.title.is_some());
        let title = if has_titles { "TITLE" } else { "" };
        let head = ["RUN", "STATUS", "PHASE", "AGE", "THREAD", "NOTE", title].map(String::from);
        let rows = runs.iter().map(|run| row(&run.value, now));
        print(&table(&[head].into_iter().chain(rows).collect::<Vec<_>>()))?;
        if cursor.is_some() {
            say("there are older runs; raise --limit to see them");
        }
        Ok(())
    }

    async fn fetch(&self, client: &Client) -> anyhow::Result<Page> {
        let mut runs = Vec::new();
        let mut cursor = None;
        loop {
            let room = self.limit.get() - runs.len();
            let request = client
                .request(Method::GET, &["runs"])
                .query(&self.filter)
                .query(&[("limit", room.min(LARGEST_PAGE))])
                .query(cursor.map(|cursor| ("cursor", cursor)).as_slice());
            let page: Page = client::fetch(request).await.map_err(|error| {
                too_old(&error).map_or_else(|| error.into(), anyhow::Error::msg)
            })?;
            runs.extend(page.runs);
            cursor = page.cursor;
            if cursor.is_none() || runs.len() >= self.limit.get() {
                return Ok(Page { runs, cursor });
            }
        }
    }
}

fn row(run: &Summary, now: Timestamp) -> [String; 7] {
    let notes = [
        run.warned.then(|| "WARNED".to_owned()),
        (run.waiting_calls > 0).then(|| format!("{} WAITING", run.waiting_calls)),
        run.error.as_ref().map(|e| shorten(&e.code, CELL_CHARS)),
    ];
    [
        run.run_id.to_string(),
        word(&run.status),
        word(&run.phase),
        span(now.since(run.started_at)),
        shorten(&run.thread_id, CELL_CHARS),
        notes.into_iter().flatten().collect::<Vec<_>>().join(", "),
        shorten(run.title.as_deref().unwrap_or_default(), CELL_CHARS),
    ]
}
