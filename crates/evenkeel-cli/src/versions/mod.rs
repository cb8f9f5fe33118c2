//! `evenkeel roundtrip` and `evenkeel migrate`.

mod counting;
mod findings;
mod migrate;
mod migration_report;
mod roundtrip;

pub(crate) use migrate::Migrate;
pub(crate) use roundtrip::Roundtrip;
