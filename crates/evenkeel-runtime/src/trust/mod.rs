//! Carries out the trust driver's steps against the API.

pub mod discovered;
pub mod findings;
pub mod keeper;
mod outside;
mod root_secret;
pub mod store;
pub mod targets;
pub mod undeclared;
pub mod watches;
