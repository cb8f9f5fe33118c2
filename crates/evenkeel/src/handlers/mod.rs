//! The user's handlers, and the protocol around them.

mod admission;
mod backend;
mod contain;
mod conversion;
mod hook;
mod hub;
mod in_process;
mod live_crd;
mod lossless;
mod request;
mod shared;
mod span;

pub(crate) use admission::Admission;
pub(crate) use backend::Handlers;
pub use conversion::Conversion;
pub use hook::{Hook, Scope};
pub use hub::Hub;
pub(crate) use in_process::InProcess;
pub use request::Request;
pub(crate) use shared::{Shared, State};
