//! The paths that git tracks, read from its index (see `gitformat-index(5)`).
//!
//! Git itself is not asked, because a sandbox may not have it before `setup`, it refuses a folder
//! that another user owns, and the repository's own settings can make it run commands.

use sha2::{Digest, Sha256};

/// The times, device and inode that start an entry. Its mode follows.
const BEFORE_MODE: usize = 24;
/// The owner, group and size between an entry's mode and its object's hash.
const AFTER_MODE: usize = 12;
const EXTENDED: u16 = 0x4000;
const NAME_LENGTH: u16 = 0x0fff;

#[derive(Debug, PartialEq)]
pub struct Index {
    pub paths: Vec<Vec<u8>>,
    /// Covers what is staged, but not the cached file times that every `git status` may rewrite.
    pub digest: [u8; 32],
}

/// The index does not say whether its hashes are SHA-1 or SHA-256, but only one length fits.
pub fn parse(bytes: &[u8]) -> Option<Index> {
    parse_with(bytes, 20).or_else(|| parse_with(bytes, 32))
}

fn parse_with(bytes: &[u8], hash_bytes: usize) -> Option<Index> {
    let mut rest = bytes.strip_prefix(b"DIRC")?;
    let version = u32::from_be_bytes(take(&mut rest)?);
    let count = u32::from_be_bytes(take(&mut rest)?);
    if !(2..=4).contains(&version) {
        return None;
    }
    let mut paths: Vec<Vec<u8>> = Vec::new();
    let mut digest = Sha256::new();
    for _ in 0..count {
        let start = rest.len();
        take::<BEFORE_MODE>(&mut rest)?;
        digest.update(take::<4>(&mut rest)?);
        take::<AFTER_MODE>(&mut rest)?;
        digest.update(rest.split_off(..hash_bytes)?);
        let flags = u16::from_be_bytes(take(&mut rest)?);
        digest.update(flags.to_be_bytes());
        if flags & EXTENDED != 0 {
            digest.update(take::<2>(&mut rest)?);
        }
        let mut path = Vec::new();
        if version == 4 {
            let previous = paths.last().map_or(&[][..], Vec::as_slice);
            let kept = previous.len().checked_sub(varint(&mut rest)?)?;
            path.extend_from_slice(&previous[..kept]);
        }
        path.extend_from_slice(rest.split_off(..memchr::memchr(0, rest)?)?);
        // Before version 4, one to eight zeros fill an entry up to a multiple of eight bytes.
        let zeros = match version {
            4 => 1,
            _ => 8 - (start - rest.len()) % 8,
        };
        let is_padded = rest.split_off(..zeros)?.iter().all(|byte| *byte == 0);
        let length = path.len().min(NAME_LENGTH.into());
        if !is_padded || length != usize::from(flags & NAME_LENGTH) || path.len() > 1 << 16 {
            return None;
        }
        digest.update(&path);
        paths.push(path);
    }
    // Extensions follow, each with its length, and then a checksum.
    while rest.len() != hash_bytes {
        let name = take::<4>(&mut rest)?;
        let length = u32::from_be_bytes(take(&mut rest)?);
        let content = rest.split_off(..usize::try_from(length).ok()?)?;
        if &name == b"link" {
            digest.update(content);
        }
    }
    Some(Index {
        paths,
        digest: digest.finalize().into(),
    })
}

fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

fn varint(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let [byte] = take(rest)?;
        value = value.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}
