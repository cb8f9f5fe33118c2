//! Programs that run as pods.

pub mod naive;
mod next_release;
pub mod variant;
