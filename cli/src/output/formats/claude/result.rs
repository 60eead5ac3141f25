//! Claude Code's `result` lines, of which a run may have several.

use std::{borrow::Cow, collections::BTreeMap};

use crate::{
    json::Node,
    output::{Verdict, formats::content_text, usage::Usage},
};

const MOST_MODELS: usize = 16;

#[derive(Default)]
pub struct Results {
    /// The tokens of this run, by model.
    usage: BTreeMap<Option<String>, Usage>,
}

impl Results {
    pub fn read(&mut self, line: Node<'_>) -> Verdict {
        // `modelUsage` would include the earlier runs of a resumed conversation.
        let [by_model, of_turn] = line.pick(["model_usage_since_last_result", "usage"]);
        let has_models = Node::scan(by_model.raw(), |model, counts| {
            let keys = [
                "inputTokens",
                "cacheReadInputTokens",
                "cacheCreationInputTokens",
                "outputTokens",
                "thinkingTokens",
            ];
            self.count(Some(&model), counts.pick(keys));
        });
        if !has_models && !of_turn.is_null() {
            let keys = [
                "input_tokens",
                "cache_read_input_tokens",
                "cache_creation_input_tokens",
                "output_tokens",
                "thinking_tokens",
            ];
            self.count(None, of_turn.pick(keys));
        }
        verdict(line).with_usage(&self.usage.values().cloned().collect::<Vec<_>>())
    }

    fn count(&mut self, model: Option<&str>, counts: [Node<'_>; 5]) {
        let model = model.filter(|_| self.usage.len() < MOST_MODELS);
        let [input, read, written, output, thinking] = counts.map(Node::count);
        let usage = self.usage.entry(model.map(str::to_owned));
        let usage = usage.or_insert_with(|| model.map_or_else(Usage::default, Usage::of_model));
        usage.add_input(input, read, written);
        usage.add_output(output, thinking);
    }
}

fn verdict(line: Node<'_>) -> Verdict {
    let [is_error, subtype, result, errors] =
        line.pick(["is_error", "subtype", "result", "errors"]);
    let failed = match is_error.raw() {
        "true" => true,
        "false" => false,
        _ => subtype.text() != "success",
    };
    if failed {
        let reasons = [
            result.text(),
            Cow::Owned(content_text(errors)),
            subtype.text(),
        ];
        let reason = reasons.iter().find(|reason| !reason.is_empty());
        Verdict::failure(
            "agent_error",
            reason.map_or("claude failed", |reason| reason),
        )
    } else {
        Verdict::success(result.string().as_deref())
    }
}
