//! `evenkeel roundtrip` and `evenkeel migrate`.

mod findings;
mod migrate;
mod migration_report;
mod roundtrip;
mod webhook;

pub(crate) use migrate::Migrate;
pub(crate) use roundtrip::Roundtrip;
