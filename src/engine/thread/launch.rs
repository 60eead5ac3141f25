//! The body that a runner is sent.

use super::{Thread, create::PASSED_ON};
use crate::{
    engine::{
        fault::Result,
        json::{self, Object},
        store::{Document, Store},
    },
    protocol::RunId,
};

impl<S: Store> Thread<S> {
    /// A valid AG-UI `RunAgentInput`, with all that an agent needs in order to reach its run.
    pub fn launch_body(&mut self, id: &RunId) -> Result<String> {
        let catalog = self.catalog(id)?;
        let (run, config) = (self.run(id)?, &self.app.config);
        let input = self
            .store
            .document(run.key, Document::Input)?
            .unwrap_or_default();
        let [messages] = json::members(&input, ["messages"]);
        let created = run.created(config);
        let text = json::to_string::<str>;
        let own = [
            ("threadId", text(&created.thread_id)),
            ("runId", text(id.as_str())),
            (
                "messages",
                with_ids(messages.unwrap_or("[]"), &run.spec.nonce),
            ),
            ("tools", catalog.for_ag_ui()),
            ("metadata", run.spec.metadata.as_str().to_owned()),
            ("agentUrl", text(&created.agent_url)),
            ("agentToken", text(&created.agent_token)),
            ("bridgeUrl", text(&created.bridge_url)),
            ("bridgeToken", text(&created.bridge_token)),
            ("toolDescriptors", catalog.for_mcp()),
            ("toolExecUrl", text(&run.url(config, "tool-exec"))),
            ("toolExecToken", text(&created.bridge_token)),
        ];
        let passed_on = PASSED_ON.into_iter().zip(json::members(&input, PASSED_ON));
        // The first value of a key wins.
        let members = (own.iter().map(|(key, value)| (*key, value.as_str())))
            .chain(passed_on.filter_map(|(key, value)| Some((key, value?))))
            .chain(
                config
                    .runner_params
                    .iter()
                    .map(|(key, value)| (key.as_str(), value.as_str())),
            )
            .chain([("state", "{}"), ("context", "[]"), ("forwardedProps", "{}")]);
        let (mut body, mut keys) = (Object::new(), Vec::new());
        for (key, value) in members {
            if !keys.contains(&key) {
                keys.push(key);
                body = body.with_json(key, value);
            }
        }
        Ok(body.finish())
    }
}

/// AG-UI requires an `id` of every message, and people leave it out.
fn with_ids(messages: &str, nonce: &str) -> String {
    let messages = json::items(messages).into_iter().flatten();
    json::array(messages.enumerate().map(|(index, message)| {
        match json::members(message, ["id", "role"]) {
            [None, Some(_)] => {
                json::with_member(message, "id", &format!(r#""message_{nonce}_{index}""#))
            }
            _ => message.to_owned(),
        }
    }))
}
