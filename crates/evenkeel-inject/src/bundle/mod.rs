//! Injects into an OLM bundle: plans for the install that OLM would make, and folds the changes back.

mod fold;
mod guard;
mod leftovers;
mod plan;
mod revision;
mod sidecars;

pub use plan::plan_bundle;
