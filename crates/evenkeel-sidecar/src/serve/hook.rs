//! Makes this program able to run in the application's container, as its `preStop` hook.
//!
//! A container has one such hook. So an application's own command can follow the drain only if
//! something in that container waits first, and its image may have no shell and no C library.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use evenkeel_runtime::Error;

use crate::config::{LOADER, SELF_LINK};

/// Copies the program, its libraries and their loader into `folder`, unless they are there.
pub(super) fn provide(folder: &Path) -> Result<(), Error> {
    if folder.join(LOADER).is_file() {
        return Ok(());
    }
    copy_into(folder).map_err(|cause| {
        let folder = folder.display();
        Error::Start(format!("cannot fill {folder}: {cause}; mount a writable emptyDir there"))
    })
}

fn copy_into(folder: &Path) -> io::Result<()> {
    // A static program is its own loader.
    let mut loader = env::current_exe()?;
    fs::copy(&loader, folder.join(SELF_LINK))?;
    for library in libraries_in(&fs::read_to_string("/proc/self/maps")?) {
        let Some(name) = library.file_name() else { continue };
        if name.as_encoded_bytes().starts_with(b"ld-") {
            loader = library;
        } else {
            fs::copy(&library, folder.join(name))?;
        }
    }
    // Last and whole, so that a copy that a crash cuts short is made again.
    let partial = folder.join(".partial");
    fs::copy(loader, &partial)?;
    fs::rename(partial, folder.join(LOADER))
}

fn libraries_in(maps: &str) -> BTreeSet<PathBuf> {
    let files = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    files.filter(|file| file.ends_with(".so") || file.contains(".so.")).map(PathBuf::from).collect()
}
