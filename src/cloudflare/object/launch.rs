//! Sends a launch, and reads the runner's stream.

use std::{mem, pin::pin, rc::Rc, time::Duration};

use super::{Object, tasks::Kind};
use crate::{
    cloudflare::{
        body::Chunks,
        outgoing::{self, Reply, limited},
        time::{now, within},
    },
    engine::{
        config::{RunnerMode, Target},
        json::pieces,
        log::{Line, LineReader},
        run::{LAUNCH_LIMIT, LaunchResult},
        text::cut,
    },
    protocol::{RunId, Timestamp},
};

/// After the first event of a burst, a stream is stored at most this often, as each time costs a row.
const FLUSH_INTERVAL: Duration = Duration::from_millis(50);
const FLUSH_BYTES: usize = 1 << 20;
/// Each may become a much larger `runwarden.unparsed` event.
const FLUSH_LINES: usize = 5000;
const SHORTEST_SECRET: usize = 8;
const EXPLANATION_LIMIT: Duration = Duration::from_secs(2);

impl Object {
    pub(super) async fn launch(self: &Rc<Self>, id: &RunId, attempt: u32) {
        let report =
            |result| self.notify(id, |run, step| run.handle_launched(attempt, result, step));
        if self.app.config.runner_mode == RunnerMode::Push {
            return report(
                self.send_launch(id)
                    .await
                    .map_or_else(|result| result, |_| LaunchResult::Accepted),
            );
        }
        let mut lines = Vec::new();
        let follow = async {
            let reply = self.send_launch(id).await.map_err(report).ok()?;
            report(LaunchResult::Accepted);
            self.read_stream(id, &reply, &mut lines).await.err()
        };
        let broken = self
            .running
            .abortable(id, Kind::Stream, follow)
            .await
            .unwrap_or_else(|| {
                let why = "the agent was stopped".to_owned();
                // This counts only if the runner had not answered yet.
                report(LaunchResult::Unclear(why.clone()));
                Some(why)
            });
        self.notify(id, |run, step| {
            run.handle_lines(&lines, step);
            run.handle_stream_end(broken, step);
        });
    }

    async fn send_launch(&self, id: &RunId) -> Result<Reply, LaunchResult> {
        let config = &self.app.config;
        if let Some(Target::Broken(why)) = &config.runner {
            return Err(LaunchResult::Refused(why.clone()));
        }
        let body = self
            .read(|thread, _| thread.launch_body(id))
            .map_err(|fault| LaunchResult::Busy(fault.message, None))?;
        let post = outgoing::post(&self.env, config.runner.as_ref(), id.as_str(), body);
        let reply = limited(LAUNCH_LIMIT, post)
            .await
            .map_err(LaunchResult::Unclear)?;
        let status = reply.message.status();
        if (200..300).contains(&status) {
            return Ok(reply);
        }
        let why = format!(
            "the runner answered HTTP {status}{}",
            self.explanation(id, &reply).await.unwrap_or_default()
        );
        Err(match status {
            429 | 503 => LaunchResult::Busy(why, reply.retry_after()),
            300..500 => LaunchResult::Refused(why),
            _ => LaunchResult::Unclear(why),
        })
    }

    /// The start of a refusal's body. Viewers see it, so it loses the secrets that a runner may echo.
    async fn explanation(&self, id: &RunId, reply: &Reply) -> Option<String> {
        let body = within(EXPLANATION_LIMIT, reply.body(16 << 10))
            .await?
            .ok()?;
        let tokens = self
            .read(|thread, _| Ok(thread.run(id)?.spec.tokens.clone()))
            .ok()?;
        let params = self
            .app
            .config
            .runner_params
            .values()
            .flat_map(|value| pieces(value.as_str()));
        let params = params
            .filter(|(_, is_string)| *is_string)
            .map(|(text, _)| text.trim_matches('"'));
        let secrets = [&*tokens.agent, &*tokens.bridge]
            .into_iter()
            .chain(params)
            .filter(|secret| secret.len() >= SHORTEST_SECRET);
        let text = secrets.fold(
            String::from_utf8_lossy(&body).into_owned(),
            |text, secret| text.replace(secret, "[hidden]"),
        );
        Some(cut(text.trim(), 512))
            .filter(|text| !text.is_empty())
            .map(|text| format!(": {text}"))
    }

    /// Stores the stream until it ends. What is left in `lines` has not been stored yet.
    async fn read_stream(
        self: &Rc<Self>,
        id: &RunId,
        reply: &Reply,
        lines: &mut Vec<Line>,
    ) -> Result<(), String> {
        let mut chunks = Chunks::of(&reply.message).map_err(|fault| fault.message)?;
        let mut reader = LineReader::default();
        let (mut flush_at, mut bytes) = (Timestamp::default(), 0);
        loop {
            let mut next = pin!(chunks.next());
            let chunk = loop {
                if lines.is_empty() {
                    break next.await;
                }
                let wait = flush_at.since(now());
                if bytes < FLUSH_BYTES
                    && lines.len() < FLUSH_LINES
                    && !wait.is_zero()
                    && let Some(chunk) = within(wait, &mut next).await
                {
                    break chunk;
                }
                self.store_lines(id, &mem::take(lines))?;
                (flush_at, bytes) = (now() + FLUSH_INTERVAL, 0);
            };
            let Ok(Some(chunk)) = chunk else {
                reader.finish(lines);
                return chunk.map(drop).map_err(|fault| fault.message);
            };
            bytes += chunk.length() as usize;
            reader.feed(&chunk.to_vec(), lines);
        }
    }

    fn store_lines(self: &Rc<Self>, id: &RunId, lines: &[Line]) -> Result<(), String> {
        let stored = self.apply(id, |run, step| {
            run.handle_lines(lines, step);
            Ok(())
        });
        stored.map_err(|fault| fault.message)
    }
}
