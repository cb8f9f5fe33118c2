//! Does the work of kube-webhook-certgen, with no more rights than its charts grant.

mod create;
mod patch;
mod store;

pub use create::Create;
pub use patch::Patch;
pub use store::Verb;
