//! A user's input, in the form that `turn/start` and `turn/steer` take.

use serde_json::{Value, json};

use crate::{
    agents::{opening::PARTS_DROPPED, two_way::Part},
    events::Events,
};

/// Codex refuses an input whose texts together have more characters than this.
const MOST_CHARACTERS: usize = 1 << 20;

/// With `may_cut`, the text past Codex's limit is left out, with a warning.
pub fn items(parts: &[Part], may_cut: bool, events: &mut Events) -> Vec<Value> {
    let mut room = if may_cut { MOST_CHARACTERS } else { usize::MAX };
    let mut is_cut = false;
    let item = |part: &Part| match part {
        Part::Text(whole) => {
            let kept: String = whole.chars().take(room).collect();
            room -= kept.chars().count();
            is_cut |= kept.len() < whole.len();
            text(&kept)
        }
        Part::Image { media_type, base64 } => image(&format!("data:{media_type};base64,{base64}")),
        Part::ImageUrl(url) => image(url),
    };
    let items = parts.iter().map(item).collect();
    if is_cut {
        let message =
            format!("codex gets only the first {MOST_CHARACTERS} characters of a message");
        events.warn(PARTS_DROPPED, &message);
    }
    items
}

pub fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn image(url: &str) -> Value {
    json!({"type": "image", "url": url})
}
