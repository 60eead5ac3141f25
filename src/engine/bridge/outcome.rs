//! A call's answer.

use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        fault::{Fault, Result},
        json,
    },
    protocol::{Json, limits},
};

/// A call's answer. It is stored as JSON, so these names are a released format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Outcome {
    Result(Json),
    Content(Json),
    /// MCP's content blocks, and its `structuredContent`.
    Structured {
        content: Json,
        structured: Json,
    },
    Error(String),
}

impl Outcome {
    pub fn error(&self) -> Option<&str> {
        match self {
            Self::Error(error) => Some(error),
            _ => None,
        }
    }

    /// Its result or content blocks, and its structured content; or else its error.
    pub fn into_result(self) -> Result<(Json, Option<Json>), String> {
        match self {
            Self::Result(json) | Self::Content(json) => Ok((json, None)),
            Self::Structured {
                content,
                structured,
            } => Ok((content, Some(structured))),
            Self::Error(error) => Err(error),
        }
    }

    pub fn bytes(&self) -> usize {
        self.texts().iter().map(|text| text.len()).sum()
    }

    fn texts(&self) -> [&str; 2] {
        match self {
            Self::Result(json) | Self::Content(json) => [json.as_str(), ""],
            Self::Structured {
                content,
                structured,
            } => [content.as_str(), structured.as_str()],
            Self::Error(error) => [error, ""],
        }
    }

    /// Reads the 200 reply of an HTTP tool. Unknown keys are ignored, as in any reply.
    pub fn of_reply(body: &[u8]) -> Self {
        let keys = ["result", "content", "structuredContent", "error", "isError"];
        let given = json::utf8(body).ok().map(|text| json::members(text, keys));
        let [result, content, structured, error, is_error] = given
            .unwrap_or_default()
            .map(|text| serde_json::from_str::<Json>(text?).ok());
        let unless_null = |value: Option<Json>| value.filter(|value| value.as_str() != "null");
        let is_error = is_error.is_some_and(|flag| flag.as_str() == "true");
        let blocks = Self::of_blocks(unless_null(content), unless_null(structured));
        match (unless_null(error), blocks.or(result.map(Self::Result))) {
            (Some(error), _) => Self::of_error(&error),
            (None, Some(outcome)) => outcome.failed_if(is_error),
            (None, None) => Self::Error(
                "the tool's reply is not a JSON object with `result`, `content` or `error`".into(),
            ),
        }
        .or_error()
    }

    pub(super) fn of_blocks(content: Option<Json>, structured: Option<Json>) -> Option<Self> {
        let Some(structured) = structured else {
            return content.map(Self::Content);
        };
        // MCP asks for the same as text, for clients that do not read `structuredContent`.
        let content = content.unwrap_or_else(|| text_blocks(structured.as_str()));
        Some(Self::Structured {
            content,
            structured,
        })
    }

    /// MCP reports a failure as an ordinary result with `isError`. Its text becomes the error.
    pub(super) fn failed_if(self, is_error: bool) -> Self {
        let text_of = |block: &str| {
            let [text] = json::members(block, ["text"]);
            json::plain(text.unwrap_or(block)).into_owned()
        };
        let error = match &self {
            Self::Result(result) if is_error => return Self::of_error(result),
            Self::Content(content) | Self::Structured { content, .. } if is_error => {
                let blocks = json::items(content.as_str()).into_iter().flatten();
                blocks.map(text_of).collect::<Vec<_>>().join("\n")
            }
            _ => return self,
        };
        Self::Error(if error.is_empty() {
            "the tool failed".to_owned()
        } else {
            error
        })
    }

    /// This outcome, or an error that says why it cannot be given to the agent.
    pub fn or_error(self) -> Self {
        self.checked()
            .unwrap_or_else(|fault| Self::Error(fault.message))
    }

    pub(super) fn of_error(error: &Json) -> Self {
        let [message] = json::members(error.as_str(), ["message"]);
        Self::Error(json::plain(message.unwrap_or(error.as_str())).into_owned())
    }

    pub(super) fn checked(self) -> Result<Self> {
        let [text, structured] = self.texts();
        if self.bytes() > limits::EVENT_BYTES {
            return Err(Fault::too_large("the tool's result", limits::EVENT_BYTES));
        }
        let is_block = |block: &str| matches!(json::members(block, ["type"]), [Some(kind)] if kind.starts_with('"'));
        match self {
            Self::Error(_) => {}
            Self::Content(_) | Self::Structured { .. }
                if !json::items(text).is_ok_and(|mut blocks| blocks.all(is_block)) =>
            {
                return Err(Fault::invalid(
                    "content: must be an array of MCP blocks, each with a string `type`",
                ));
            }
            _ => json::check_nesting(text).and(json::check_nesting(structured))?,
        }
        Ok(self)
    }
}

/// Content that is one block of text.
pub(super) fn text_blocks(text: &str) -> Json {
    #[derive(Serialize)]
    #[serde(tag = "type", rename = "text")]
    struct Text<'a> {
        text: &'a str,
    }
    Json::of(&[Text { text }])
}
