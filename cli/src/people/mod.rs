//! What the commands for people share: `ls`, `show`, `tail`, `cancel`, `extend`, `approve` and
//! `deny`.

mod access;
mod decision;
pub mod explain;
pub mod output;
mod reference;
mod target;

pub use access::with_client;
pub use decision::WaitingCall;
pub use target::Target;
