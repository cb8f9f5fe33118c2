//! Rules that change at run time.

mod keeper;
mod rule;
mod source;

pub(crate) use keeper::{KeptHook, RuleKeeper};
pub use rule::Rule;
pub(crate) use source::Source;
