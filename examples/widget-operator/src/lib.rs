//! An operator for `widgets.example.com`, with conversion, defaulting and validation webhooks.
//! Copy it to start your own: `webhooks.rs` is the part to read first.

mod command;
pub mod controller;
pub mod webhooks;
pub mod widget;

pub use command::{Command, init_logging, install};
