//! What the demo, the measurements and the cluster tests share.
//!
//! The `evenkeel-e2e` binary holds every program that they run as a pod, so that one build and one
//! image serve them all.

pub mod application;
pub mod caller;
pub mod cases;
pub mod charts;
pub mod demo;
pub mod direct;
pub mod gadgets;
pub mod generated;
pub mod image;
pub mod issuer;
pub mod kopf;
pub mod measure;
mod names;
pub mod olm;
pub mod on_node;
pub mod ordinary;
pub mod peer;
pub mod policies;
pub mod programs;
mod roughen;
pub mod scripted;
pub mod stage;
pub mod surface;
pub mod traffic;
pub mod tutorial;

/// How often to repeat an event: `few` times, or `many` if `EVENKEEL_THOROUGH` is set.
pub fn repeats(few: usize, many: usize) -> usize {
    if std::env::var_os("EVENKEEL_THOROUGH").is_some() { many } else { few }
}

/// Compiles the docs' Rust.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../../docs/versions.md")]
struct Versions;

#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
struct Library;

#[cfg(doctest)]
#[doc = include_str!("../../docs/olm.md")]
struct Olm;

#[cfg(doctest)]
#[doc = include_str!("../../docs/tutorial-library.md")]
struct Tutorial;
