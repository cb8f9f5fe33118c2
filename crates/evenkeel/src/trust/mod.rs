//! Carries out the trust planner's decisions against the API.

mod api;
mod doorbell;
mod driver;
mod journal;
mod outside;
mod registration;
mod root_secret;
mod target;

pub(crate) use api::describe;
pub(crate) use driver::drive;
pub(crate) use registration::{Registration, Route};
