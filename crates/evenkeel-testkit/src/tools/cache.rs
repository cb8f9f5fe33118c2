//! Where programs are kept between runs.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

/// The cache's folder called `name`. If there is none yet, one process gets to `fill` it.
pub(super) fn folder(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let home = || env::home_dir().map(|home| home.join(".cache"));
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(home);
    let cache = std::path::absolute(cache.context("there is no home folder to cache it in")?)?
        .join("evenkeel");
    let folder = cache.join(name);
    if folder.exists() {
        return Ok(folder);
    }
    fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;
    if !folder.exists() {
        eprintln!("putting {name} into {}", cache.display());
        // Filled aside and then renamed, so that a run that is killed leaves no half of it.
        let partial = cache.join("partial");
        _ = fs::remove_dir_all(&partial);
        fs::create_dir(&partial)?;
        fill(&partial)?;
        fs::rename(partial, &folder)?;
    }
    Ok(folder)
}
