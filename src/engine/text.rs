//! Small helpers for text that comes from outside or goes to people.

use sha2::{Digest, Sha256};

use crate::protocol::{RunError, limits};

/// The longest start of `text` that fits in `bytes`.
pub(crate) fn cut(text: &str, bytes: usize) -> &str {
    text.get(..text.floor_char_boundary(bytes))
        .unwrap_or_default()
}

/// Someone's text, quoted and short enough for a message.
pub(crate) fn quote(text: &str) -> String {
    serde_json::to_string(cut(text, 128)).unwrap_or_default()
}

/// A number of bytes in the largest unit that divides it, such as `4 MiB`.
pub(crate) fn size(bytes: u64) -> String {
    let (size, unit) = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")]
        .into_iter()
        .find(|(size, _)| bytes.is_multiple_of(*size))
        .unwrap_or((1, "bytes"));
    format!("{} {unit}", bytes / size)
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

/// The first `bytes` of a SHA-256 over `parts`, in hex. Part boundaries count.
pub(crate) fn digest(parts: &[&str], bytes: usize) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    hex(hash.finalize().get(..bytes).unwrap_or_default())
}

/// The longest error message or reason that a run keeps.
pub(crate) const LONGEST_MESSAGE: usize = 16 * 1024;

impl RunError {
    /// A copy that is small enough for the run's row.
    pub(crate) fn bounded(&self) -> Self {
        Self::new(
            cut(&self.code, limits::NAME_BYTES),
            cut(&self.message, LONGEST_MESSAGE),
        )
    }
}
