//! The library as its users see it, with no cluster. One binary, with a file for each topic.
//!
//! The files in `reviews/` are bodies as kube-apiserver 1.34.3 sent them.

mod bundle;
mod callers;
mod chart;
mod conversion;
mod handlers;
mod kept;
mod kept_items;
mod lazy;
mod lossless;
mod manifests;
mod overload;
mod program;
mod registration;
mod running;
mod server;
mod traps;

use serde_json::Value;

fn review(name: &str) -> Value {
    let path = format!("{}/tests/library/reviews/{name}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}
