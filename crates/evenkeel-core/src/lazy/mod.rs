//! An object that is decoded only where a handler looks, and whose edits are its patch.
//!
//! A value is a place in the review's text. Looking into one finds the places of its members or items,
//! and no deeper. An edit puts another text in a place, so the patch is whatever no longer stands where
//! it stood.

mod edits;
mod review;
mod text;
mod value;

pub use review::{parse, patch};
pub use value::Lazy;
