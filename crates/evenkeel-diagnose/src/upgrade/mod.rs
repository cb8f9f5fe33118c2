//! What the rules of `preflight` are given.

mod release;
mod state;
mod transition;

pub use release::Release;
pub use state::{Dial, Seen, Upgrade};
pub(crate) use transition::Transition;
