//! Makes this program able to run in the application's container, as its `preStop` hook.
//!
//! A container has one such hook. So an application's own command can follow the drain only if
//! something in that container waits first, and its image may have no shell and no C library.

use std::path::Path;
use std::{env, fs, io};

use evenkeel_runtime::Error;

use crate::config::SELF_LINK;

/// Pods that release e2dcc86 has injected start the copy by this name, whatever their image is now.
const OLD_NAME: &str = "loader";

/// Copies the program, which is static, into `folder`, unless it is there.
pub(super) fn provide(folder: &Path) -> Result<(), Error> {
    copy_into(folder).map_err(|cause| {
        let folder = folder.display();
        Error::Start(format!("cannot fill {folder}: {cause}; mount a writable emptyDir there"))
    })
}

fn copy_into(folder: &Path) -> io::Result<()> {
    if folder.join(OLD_NAME).exists() {
        return Ok(());
    }
    fs::copy(env::current_exe()?, folder.join(SELF_LINK))?;
    // Last, so that a copy that a crash cuts short is made again.
    fs::hard_link(folder.join(SELF_LINK), folder.join(OLD_NAME))
}
