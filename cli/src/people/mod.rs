//! What the commands for people share: `ls`, `show`, `tail`, `cancel`, `extend`, `say`, `answer`,
//! `approve` and `deny`.

mod access;
mod decision;
mod explained;
mod log;
mod messages;
mod outages;
pub mod output;
pub mod reference;
pub mod settings;
pub mod spending;
mod target;
pub mod waiting;

pub use access::with_client;
pub use decision::WaitingCall;
pub use explained::{Explained, local_time};
pub use log::{Frame, Log};
pub use messages::Messages;
pub use outages::Outages;
pub use target::Target;
