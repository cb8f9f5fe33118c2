//! Carries out the trust driver's steps against the API.

pub mod keeper;
mod outside;
pub mod reporter;
mod root_secret;
mod store;
mod watches;
