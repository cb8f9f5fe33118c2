//! The user's handlers, and the protocol around them.

mod admission;
mod backend;
mod contain;
mod conversion;
mod defaults;
mod hook;
#[cfg(feature = "cel")]
mod hub;
mod in_process;
mod kinds;
#[cfg(feature = "cel")]
mod live_crd;
#[cfg(feature = "cel")]
mod lossless;
mod request;
mod shared;
mod span;

pub(crate) use admission::Admission;
pub(crate) use backend::Handlers;
pub use conversion::Conversion;
pub use hook::{Hook, Scope};
#[cfg(feature = "cel")]
pub use hub::Hub;
pub(crate) use in_process::InProcess;
pub use kinds::Typed;
pub use request::Request;
pub(crate) use shared::{Shared, State};
