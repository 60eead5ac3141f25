//! A run's messages as one prompt.

use runwarden::protocol::scan::Node;

/// What an agent is given.
pub struct Joined<'a> {
    pub text: String,
    /// The parts that text cannot hold, such as images.
    pub attachments: Vec<Node<'a>>,
}

/// What the agent has not heard yet: for a resumed conversation the messages after its own last one,
/// and otherwise all of them. Speakers are named unless the user is the only one.
pub fn from_messages(messages: &str, is_resumed: bool) -> Joined<'_> {
    let mut messages = Node::parse(messages).unwrap_or_default().items();
    if is_resumed {
        let own = messages
            .iter()
            .rposition(|message| role(*message) == "assistant");
        messages.drain(..own.map_or(0, |last| last + 1));
    }
    // An assistant's other parts are its reasoning and tool calls, which nobody asked it to look at.
    let attachments = messages
        .iter()
        .filter(|message| role(**message) != "assistant")
        .flat_map(|message| parts(*message))
        .filter(|part| part.get("type").text() != "text")
        .collect();
    let said = messages
        .into_iter()
        .map(|message| (role(message), text(message)));
    let said: Vec<_> = said.filter(|(_, text)| !text.is_empty()).collect();
    let is_dialogue = said.iter().any(|(role, _)| role != "user");
    let show = |(role, text)| {
        if is_dialogue {
            format!("{role}: {text}")
        } else {
            text
        }
    };
    let text = said.into_iter().map(show).collect::<Vec<_>>().join("\n\n");
    Joined { text, attachments }
}

/// Whether the messages show that an agent has already had a turn.
pub fn has_earlier_turn(messages: &str) -> bool {
    let messages = Node::parse(messages).unwrap_or_default().items();
    messages
        .into_iter()
        .any(|message| role(message) == "assistant")
}

fn role(message: Node<'_>) -> String {
    message
        .get("role")
        .string()
        .map_or("user".into(), Into::into)
}

/// AG-UI keeps a message's parts in `content`, and TanStack AI in `parts`.
fn parts(message: Node<'_>) -> Vec<Node<'_>> {
    let [content, parts] = message.pick(["content", "parts"]);
    if content.is_array() { content } else { parts }.items()
}

fn text(message: Node<'_>) -> String {
    if let Some(text) = message.get("content").string().or(message.string()) {
        return text.into_owned();
    }
    let texts = parts(message)
        .into_iter()
        .filter(|part| part.get("type").text() == "text")
        .filter_map(|part| part.get("text").string().or(part.get("content").string()));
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
        assert_eq!(from_messages(messages, true).text, "two\n\nthree");
        assert_eq!(
            from_messages(messages, true).attachments,
            [Node::parse(r#"{"type":"image"}"#).unwrap()]
        );
        assert_eq!(
            from_messages(messages, false).text,
            "user: one\n\nassistant: done\n\nuser: two\n\nuser: three"
        );
        assert_eq!(from_messages("[]", false).text, "");
    }
}
