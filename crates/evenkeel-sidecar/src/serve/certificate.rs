//! The certificates between the sidecar and an application that insists on TLS.
//!
//! Only those two ever see them, over loopback. They have nothing to do with the root, so no rotation
//! touches them, their keys are worth nothing outside the pod, and an application may read them just once.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use evenkeel_core::pki;
use evenkeel_core::pki::{Chain, Root};
use evenkeel_runtime::Error;
use jiff::Timestamp;

use crate::config::{Alias, FILES};

const LIFETIME: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// The name in the sidecar's client certificate, if no caller's is given. Gatekeeper expects this one.
const API_SERVER: &str = "kube-apiserver";

/// Fills `folder` with the application's serving certificate.
pub(super) fn provide(folder: &Path, host: String, aliases: &[Alias]) -> Result<(), Error> {
    let hosts = [host, "localhost".into(), "127.0.0.1".into(), "::1".into()];
    fill(folder, |root, now| root.issue(&hosts, now, LIFETIME))?;
    let refuse = |cause| unwritable(folder, &cause);
    for Alias { name: alias, file } in aliases {
        let (contents, old) = (fs::read(folder.join(file)).map_err(refuse)?, folder.join(alias));
        if fs::read(old).ok().as_ref() != Some(&contents) {
            replace(folder, alias, &contents).map_err(refuse)?;
        }
    }
    Ok(())
}

/// Fills `folder` with the sidecar's client certificate, and returns that. It has the first of the
/// `names` that a caller may have, since the application may check those too.
pub(super) fn provide_for_client(folder: &Path, names: &[String]) -> Result<Chain, Error> {
    let name = names.first().map_or(API_SERVER, String::as_str);
    fill(folder, |root, now| root.issue_client(name, now, LIFETIME))?;
    let read = |file| fs::read(folder.join(file)).map_err(|cause| unwritable(folder, &cause));
    let [_, key, certificate] = FILES;
    Chain::from_pem(&[read(certificate)?, read(key)?].concat()).map_err(|error| {
        Error::Start(format!("cannot use the certificate in {}: {error}", folder.display()))
    })
}

/// A whole set that is there stays, since the application may have loaded it.
fn fill(
    folder: &Path,
    issue: impl FnOnce(&Root, Timestamp) -> Result<Chain, pki::Error>,
) -> Result<(), Error> {
    if FILES.iter().all(|file| folder.join(file).is_file()) {
        return Ok(());
    }
    let (now, cannot_issue) =
        (Timestamp::now(), |error: pki::Error| Error::Start(error.to_string()));
    let root = Root::generate("the application's pod", now, LIFETIME).map_err(cannot_issue)?;
    let chain = issue(&root, now).map_err(cannot_issue)?;
    let contents = [root.certificate().to_pem(), chain.key().expose_pem(), chain.leaf().to_pem()];
    let refuse = |cause| unwritable(folder, &cause);
    fs::create_dir_all(folder).map_err(refuse)?;
    // Without the last file, a set that a crash cuts short is not taken for a whole one.
    _ = fs::remove_file(folder.join(FILES[2]));
    for (file, contents) in FILES.into_iter().zip(contents) {
        replace(folder, file, contents.as_bytes()).map_err(refuse)?;
    }
    Ok(())
}

fn unwritable(folder: &Path, cause: &io::Error) -> Error {
    Error::Start(format!(
        "cannot write the application's certificate into {}: {cause}; mount a writable emptyDir there",
        folder.display()
    ))
}

/// Readable by all, since the application may run as any user.
fn replace(folder: &Path, file: &str, contents: &[u8]) -> io::Result<()> {
    let partial = folder.join(".partial");
    fs::write(&partial, contents)?;
    fs::set_permissions(&partial, Permissions::from_mode(0o644))?;
    fs::rename(partial, folder.join(file))
}
