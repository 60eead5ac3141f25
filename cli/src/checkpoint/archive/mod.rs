//! A checkpoint's bytes: a gzipped tar archive that starts with its manifest. This is a stored format.

pub mod pack;
pub mod unpack;

const MANIFEST: &str = "manifest.json";
/// The archive's three top folders.
pub const FOLDER: &str = "folder";
pub const CONVERSATION: &str = "conversation";
pub const BASELINE: &str = "baseline";
/// The bits of a mode that are kept. Set-user-id is not, since the owner is not kept either.
const PERMISSIONS: u32 = 0o777;
