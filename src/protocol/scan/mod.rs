//! Reads JSON that another program wrote, without building a tree of it. A huge line therefore
//! costs little memory, and numbers keep every digit.

mod members;
mod node;
mod text;

pub(crate) use members::{Pick, members};
pub use node::Node;
pub use text::depth;
pub(crate) use text::{items, minify, one_line, pieces, plain, string};
