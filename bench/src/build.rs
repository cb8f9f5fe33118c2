//! The programs under measure.

use std::path::PathBuf;

use anyhow::{Result, ensure};

/// Builds the workspace's programs of these names. A test run has built them already.
pub fn programs<const N: usize>(names: [&str; N]) -> Result<[PathBuf; N]> {
    if !cfg!(debug_assertions) {
        let mut cargo =
            std::process::Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo.args(["build", "--config=.cargo/static.toml", "--profile=dist"]);
        cargo.args(names.iter().flat_map(|name| ["--bin", name]));
        // What `cargo run` tells us of our own package would make build scripts run again.
        for (name, _) in std::env::vars() {
            if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
                cargo.env_remove(name);
            }
        }
        let workspace = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
        ensure!(cargo.current_dir(workspace).status()?.success(), "cannot build {names:?}");
    }
    let own = std::env::current_exe()?;
    Ok(names.map(|name| own.with_file_name(name)))
}
