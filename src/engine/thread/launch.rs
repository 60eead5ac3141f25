//! The body that a runner is sent.

use std::collections::BTreeMap;

use super::Thread;
use crate::{
    engine::{fault::Result, json, store::Store},
    protocol::{Json, Launch, LaunchBody, RunId},
};

/// What AG-UI requires of a `RunAgentInput`, and `POST /runs` has no field for.
const DEFAULTS: [(&str, &str); 3] = [("state", "{}"), ("context", "[]"), ("forwardedProps", "{}")];

impl<S: Store> Thread<S> {
    /// A valid AG-UI `RunAgentInput`, with all that an agent needs in order to reach its run.
    pub fn launch_body(&mut self, id: &RunId) -> Result<String> {
        let catalog = self.catalog(id)?;
        let config = &self.app.config;
        let run = self.run(id)?;
        let input = self.agent_input(&run)?;
        // A later value of a key replaces an earlier one.
        let mut extra = BTreeMap::new();
        extra
            .extend(DEFAULTS.map(|(key, text)| (key, json::given(Some(text)).unwrap_or_default())));
        extra.extend(
            config
                .runner_params
                .iter()
                .map(|(key, value)| (key.as_str(), value.clone())),
        );
        let passed_on = [
            ("state", input.state),
            ("context", input.context),
            ("forwardedProps", input.forwarded_props),
            ("parentRunId", input.parent_run_id),
            ("resume", input.resume),
        ];
        extra.extend(
            passed_on
                .into_iter()
                .filter_map(|(key, value)| Some((key, value?))),
        );
        extra.retain(|key, _| !LaunchBody::OWN_KEYS.contains(key));

        let created = run.created(config);
        Ok(json::to_string(&LaunchBody {
            launch: Launch {
                run_id: created.run_id,
                thread_id: created.thread_id,
                messages: with_ids(input.messages.as_ref(), &run.spec().nonce),
                metadata: run.spec().metadata.clone(),
                agent_url: created.agent_url,
                agent_token: created.agent_token,
                bridge_url: created.bridge_url,
                bridge_token: created.bridge_token,
            },
            tools: catalog.for_ag_ui(),
            tool_descriptors: catalog.for_mcp(),
            tool_exec_url: run.url(config, "tool-exec"),
            tool_exec_token: &run.spec().tokens.bridge,
            extra,
        }))
    }
}

/// AG-UI requires an `id` of every message, and people leave it out.
fn with_ids(messages: Option<&Json>, nonce: &str) -> Json {
    let messages = json::items(messages.map_or("[]", Json::as_str))
        .into_iter()
        .flatten();
    let named =
        messages.enumerate().map(
            |(index, message)| match json::members(message, ["id", "role"]) {
                [None, Some(_)] => {
                    json::with_member(message, "id", &format!(r#""message_{nonce}_{index}""#))
                }
                _ => message.to_owned(),
            },
        );
    json::given(Some(&json::array(named))).unwrap_or_default()
}
