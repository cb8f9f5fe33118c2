//! The certificate of an application that insists on TLS.
//!
//! Only the sidecar ever sees it, over loopback. It has nothing to do with the root, so no rotation
//! touches it, its key is worth nothing, and an application may read it just once.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use evenkeel_core::pki;
use evenkeel_core::pki::Root;
use evenkeel_runtime::Error;

use crate::config::{Alias, FILES};

const LIFETIME: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Fills `folder`. A whole set that is there stays, since the application may have loaded it.
pub(super) fn provide(folder: &Path, host: String, aliases: &[Alias]) -> Result<(), Error> {
    let refuse = |cause: io::Error| {
        Error::Start(format!(
            "cannot write the application's certificate into {}: {cause}; mount a writable \
             emptyDir there",
            folder.display()
        ))
    };
    if !FILES.iter().all(|file| folder.join(file).is_file()) {
        let contents = issue(host).map_err(|error| Error::Start(error.to_string()))?;
        fs::create_dir_all(folder).map_err(refuse)?;
        // Without the last file, a set that a crash cuts short is not taken for a whole one.
        _ = fs::remove_file(folder.join(FILES[2]));
        for (file, contents) in FILES.into_iter().zip(contents) {
            replace(folder, file, contents.as_bytes()).map_err(refuse)?;
        }
    }
    for Alias { name: alias, file } in aliases {
        let (contents, old) = (fs::read(folder.join(file)).map_err(refuse)?, folder.join(alias));
        if fs::read(old).ok().as_ref() != Some(&contents) {
            replace(folder, alias, &contents).map_err(refuse)?;
        }
    }
    Ok(())
}

fn issue(host: String) -> Result<[String; 3], pki::Error> {
    let now = jiff::Timestamp::now();
    let root = Root::generate("the application's pod", now, LIFETIME)?;
    let hosts = [host, "localhost".into(), "127.0.0.1".into(), "::1".into()];
    let chain = root.issue(&hosts, now, LIFETIME)?;
    Ok([root.certificate().to_pem(), chain.key().expose_pem(), chain.leaf().to_pem()])
}

/// Readable by all, since the application may run as any user.
fn replace(folder: &Path, file: &str, contents: &[u8]) -> io::Result<()> {
    let partial = folder.join(".partial");
    fs::write(&partial, contents)?;
    fs::set_permissions(&partial, Permissions::from_mode(0o644))?;
    fs::rename(partial, folder.join(file))
}
