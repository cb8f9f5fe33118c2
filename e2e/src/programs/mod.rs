//! Programs that run as pods.

pub mod gadget;
pub mod mock;
pub mod naive;
mod next_release;
pub mod variant;
