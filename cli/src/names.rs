//! Names that no one else has.

use sha2::{Digest, Sha256};

/// 128 bits that cannot be guessed, in hexadecimal.
pub fn id() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    hex(&bytes)
}

/// A file name for any text: the first 128 bits of its SHA-256, in hexadecimal.
pub fn hash(text: &str) -> String {
    hex(&Sha256::digest(text)[..16])
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
