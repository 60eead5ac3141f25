//! A run's messages as one prompt.

use crate::json::Node;

/// What the agent has not heard yet: for a resumed conversation the messages after the last of its
/// own, and otherwise all of them. Speakers are named unless the user is the only one.
pub fn from_messages(messages: &str, is_resumed: bool) -> String {
    let messages = Node::parse(messages).unwrap_or_default().items();
    let mut said: Vec<_> = messages
        .into_iter()
        .map(|message| (role(message), text(message)))
        .collect();
    if is_resumed {
        let own = said.iter().rposition(|(role, _)| role == "assistant");
        said.drain(..own.map_or(0, |last| last + 1));
    }
    said.retain(|(_, text)| !text.is_empty());
    let is_dialogue = said.iter().any(|(role, _)| role != "user");
    let show = |(role, text)| {
        if is_dialogue {
            format!("{role}: {text}")
        } else {
            text
        }
    };
    said.into_iter().map(show).collect::<Vec<_>>().join("\n\n")
}

fn role(message: Node<'_>) -> String {
    message
        .get("role")
        .string()
        .map_or("user".into(), Into::into)
}

/// `content` is text or parts in AG-UI; TanStack AI has `parts`, whose text is their `content`.
fn text(message: Node<'_>) -> String {
    let [content, parts] = message.pick(["content", "parts"]);
    if let Some(text) = content.string().or(message.string()) {
        return text.into_owned();
    }
    let parts = if content.is_array() { content } else { parts }.items();
    let texts = parts
        .into_iter()
        .filter(|part| part.get("type").text() == "text");
    let texts = texts.filter_map(|part| part.get("text").string().or(part.get("content").string()));
    texts.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resumed_agent_hears_only_what_is_new() {
        let messages = r#"[{"role":"user","content":"one"},{"role":"assistant","content":"done"},
            {"role":"user","content":[{"type":"text","text":"two"},{"type":"image"}]},
            {"role":"user","parts":[{"type":"text","content":"three"}]}]"#;
        assert_eq!(from_messages(messages, true), "two\n\nthree");
        assert_eq!(
            from_messages(messages, false),
            "user: one\n\nassistant: done\n\nuser: two\n\nuser: three"
        );
        assert_eq!(from_messages("[]", false), "");
    }
}
