//! The sidecar's own `preStop` hook, which starts the drain when the pod begins to end.
//!
//! The hook connects to a socket in a folder of the pod's, so nothing on the network can do that. A
//! native sidecar needs it since SIGTERM comes last, when the application has exited. An ordinary
//! container gets SIGTERM when its hook ends, so there the hook stays for as long as the application.

use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use evenkeel_runtime::Error;
use tokio::io::AsyncReadExt;
use tokio::net::{UnixListener, UnixStream};

use crate::config::SELF_LINK;

const SOCKET: &str = "drain.sock";

/// The connection between the hook and the sidecar. Nothing is sent on it, and either may drop it.
#[derive(Debug)]
pub struct DrainRequest(UnixStream);

impl DrainRequest {
    /// Asks the sidecar with this control `folder` to drain.
    pub async fn send(folder: &Path) -> io::Result<Self> {
        UnixStream::connect(folder.join(SOCKET)).await.map(Self)
    }

    /// Waits until the other side has dropped it. The sidecar does once the application has stopped.
    pub async fn dropped(mut self) {
        _ = self.0.read_u8().await;
    }
}

/// Whether an earlier container of this pod has listened in `folder`.
pub(super) fn was_used(folder: &Path) -> bool {
    folder.join(SOCKET).exists()
}

/// A future that completes when a drain is asked for.
pub(super) fn listen(
    folder: Option<&Path>,
) -> Result<impl Future<Output = io::Result<DrainRequest>> + use<>, Error> {
    let open = |folder: &Path| {
        open(folder).map_err(|cause| {
            let folder = folder.display();
            Error::Start(format!("cannot use {folder}: {cause}; mount a writable emptyDir there"))
        })
    };
    let listener = folder.map(open).transpose()?;
    Ok(async move {
        let Some(listener) = listener else { return std::future::pending().await };
        listener.accept().await.map(|(stream, _)| DrainRequest(stream))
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
