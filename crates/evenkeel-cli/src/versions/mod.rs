//! `evenkeel roundtrip` and `evenkeel migrate`.

mod migrate;
mod roundtrip;
mod webhook;

pub(crate) use migrate::Migrate;
pub(crate) use roundtrip::Roundtrip;
