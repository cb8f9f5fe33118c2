//! The review protocols, in v1 and v1beta1. Only what a handler asks for is parsed, and if it
//! fits, only once.

pub mod admission;
pub mod conversion;
mod denial;
pub mod made_up;
pub mod managed_fields;
mod protocol;
pub mod reply;
pub mod specimen;

pub use denial::{Denial, is_deliberate, misfit};
pub(crate) use protocol::decode_text;
pub use protocol::{Misfit, NotAReview, decode};
