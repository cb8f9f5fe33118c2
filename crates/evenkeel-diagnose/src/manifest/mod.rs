//! Reads manifests as people have them.

mod editor;
mod read;
mod splice;
mod yaml;

pub use editor::{Editor, Edits};
pub(crate) use read::TEMPLATE;
pub use read::{MAX_BYTES, read};
