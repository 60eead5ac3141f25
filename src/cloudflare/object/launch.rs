//! Sends a launch, and reads the runner's stream.

use std::{pin::pin, rc::Rc, time::Duration};

use super::{Object, tasks::Abortable};
use crate::{
    cloudflare::{
        body::Chunks,
        outgoing::{self, OpenResponse, limited},
        time::{now, within},
    },
    engine::{
        config::RunnerMode,
        log::StreamBuffer,
        run::{LAUNCH_LIMIT, RunInput, RunnerAnswer},
        thread::Input,
    },
    protocol::RunId,
};

/// How much of a refusal's body is read, and for how long.
const REFUSAL_BYTES: usize = 16 << 10;
const REFUSAL_LIMIT: Duration = Duration::from_secs(2);

impl Object {
    pub(super) async fn launch(self: &Rc<Self>, id: &RunId, attempt: u32) {
        let report = |answer| self.notify(id, RunInput::Launched { attempt, answer });
        if self.app.config.runner_mode == RunnerMode::Push {
            return report(
                self.send_launch(id)
                    .await
                    .err()
                    .unwrap_or(RunnerAnswer::Accepted),
            );
        }
        let mut buffer = StreamBuffer::default();
        let follow = async {
            let stream = self.send_launch(id).await.map_err(report).ok()?;
            report(RunnerAnswer::Accepted);
            self.read_stream(id, &stream, &mut buffer).await.err()
        };
        let ended = self.running.abortable(id, Abortable::Stream, follow).await;
        let lines = buffer.take(now());
        let input = match ended {
            Some(broken) => RunInput::StreamEnded { lines, broken },
            None => RunInput::StreamAborted { attempt, lines },
        };
        self.notify(id, input);
    }

    /// The runner's answer if it is a 2xx, with its body unread.
    async fn send_launch(&self, id: &RunId) -> Result<OpenResponse, RunnerAnswer> {
        let body = self
            .read(|thread, _| thread.launch_body(id))
            .map_err(|fault| RunnerAnswer::NotSent(fault.message))?;
        let post = outgoing::post(
            &self.env,
            self.app.config.runner.as_ref(),
            id.as_str(),
            body,
        );
        let answer = limited(LAUNCH_LIMIT, post)
            .await
            .map_err(RunnerAnswer::NoAnswer)?;
        let status = answer.message.status();
        if (200..300).contains(&status) {
            return Ok(answer);
        }
        let body = within(REFUSAL_LIMIT, answer.body(REFUSAL_BYTES))
            .await
            .and_then(Result::ok);
        Err(RunnerAnswer::Declined {
            status,
            retry_after: answer.retry_after(),
            body: String::from_utf8_lossy(&body.unwrap_or_default()).into_owned(),
        })
    }

    /// Stores the stream until it ends. What is left in `buffer` has not been stored yet.
    async fn read_stream(
        self: &Rc<Self>,
        id: &RunId,
        stream: &OpenResponse,
        buffer: &mut StreamBuffer,
    ) -> Result<(), String> {
        let mut chunks = Chunks::of(&stream.message).map_err(|fault| fault.message)?;
        loop {
            let mut next = pin!(chunks.next());
            let chunk = loop {
                let Some(patience) = buffer.patience(now(), self.is_unwatched(id)) else {
                    break next.await;
                };
                if !patience.is_zero() {
                    match within(patience, &mut next).await {
                        Some(chunk) => break chunk,
                        None => continue,
                    }
                }
                let lines = RunInput::Streamed(buffer.take(now()));
                self.handle(Input::Run(id, lines))
                    .map_err(|fault| fault.message)?;
            };
            let Ok(Some(chunk)) = chunk else {
                buffer.finish();
                return chunk.map(drop).map_err(|fault| fault.message);
            };
            buffer.feed(&chunk.to_vec());
        }
    }
}
