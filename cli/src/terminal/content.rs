//! A message's content as text.

use runwarden::protocol::scan::Node;

/// `content` is a JSON string, or an array of AG-UI content parts. A part that is not text is shown
/// as its type, such as `[image]`.
pub fn content_text(content: &str) -> String {
    let content = Node::parse(content).unwrap_or_default();
    if !content.is_array() {
        return content.text().into_owned();
    }
    let part = |part: Node<'_>| match &*part.get("type").text() {
        "text" => part.get("text").text().into_owned(),
        other => format!("[{other}]"),
    };
    let parts: Vec<_> = content.items().into_iter().map(part).collect();
    parts.join("\n")
}
