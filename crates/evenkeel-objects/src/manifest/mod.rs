//! Reads manifests as people have them.

mod component;
mod editor;
mod function;
mod guarded;
mod json;
mod nulls;
mod read;
mod splice;
mod yaml;

pub use component::component;
pub use editor::{Editor, Edits, to_yaml};
pub(crate) use read::TEMPLATE;
pub use read::{MAX_BYTES, read, read_settings, read_with, transformer_in};
