//! What the demo, the measurements and the cluster tests share.
//!
//! The `evenkeel-e2e` binary holds every program that they run as a pod, so that one build and one
//! image serve them all.

pub mod application;
pub mod demo;
pub mod direct;
pub mod issuer;
pub mod kopf;
pub mod measure;
mod names;
pub mod on_node;
pub mod peer;
pub mod programs;
pub mod stage;
pub mod surface;
pub mod traffic;

/// Compiles the README's Rust.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
