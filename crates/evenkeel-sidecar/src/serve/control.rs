//! Starts the drain when the pod begins to end.
//!
//! SIGTERM reaches a native sidecar last, but its `preStop` hook runs at once. The hook connects to
//! a socket in a folder of the pod's, so nothing on the network can do that.

use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use evenkeel_runtime::Error;
use tokio::net::{UnixListener, UnixStream};

use crate::config::SELF_LINK;

const SOCKET: &str = "drain.sock";

/// Asks the sidecar with this control `folder` to drain.
pub async fn request_drain(folder: &Path) -> io::Result<()> {
    UnixStream::connect(folder.join(SOCKET)).await.map(drop)
}

/// A future that completes when a drain is asked for.
pub(super) fn listen(folder: Option<&Path>) -> Result<impl Future<Output = ()> + use<>, Error> {
    let open = |folder: &Path| {
        open(folder).map_err(|cause| {
            let folder = folder.display();
            Error::Start(format!("cannot use {folder}: {cause}; mount a writable emptyDir there"))
        })
    };
    let listener = folder.map(open).transpose()?;
    Ok(async move {
        let Some(listener) = listener else { return std::future::pending().await };
        // An error also means that the hook has connected, since nothing else can.
        _ = listener.accept().await;
    })
}

fn open(folder: &Path) -> io::Result<UnixListener> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    // The folder outlives a restart of the container.
    for left_over in [SELF_LINK, SOCKET] {
        _ = std::fs::remove_file(folder.join(left_over));
    }
    std::os::unix::fs::symlink(std::env::current_exe()?, folder.join(SELF_LINK))?;
    UnixListener::bind(folder.join(SOCKET))
}
