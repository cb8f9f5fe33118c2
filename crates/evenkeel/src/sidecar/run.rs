//! The sidecar's process, from the application's certificate to the kubelet's SIGTERM.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use http::Uri;
use kube::Client;

use super::{Application, Sidecar, certificate, control};
use crate::signals::Signals;
use crate::{Error, Options, Server};

/// How long a drained sidecar waits for the kubelet's SIGTERM, which follows the application's
/// exit. If none comes, the pod is not ending, and a restart puts the sidecar back to work.
const AWAIT_SIGTERM: Duration = Duration::from_secs(60);

/// What a sidecar shares with the other containers of its pod.
#[derive(Debug, Clone)]
pub struct Pod {
    /// Where the application listens.
    pub upstream: Uri,
    /// The folder for the application's certificate.
    pub certificate_folder: Option<PathBuf>,
    /// More names for the [`FILES`](super::FILES) in it, each with the file that it stands for.
    pub aliases: BTreeMap<String, String>,
    /// The folder through which the `preStop` hook starts the drain.
    pub control_folder: Option<PathBuf>,
}

impl Sidecar {
    /// Serves until the `preStop` hook, SIGTERM or Ctrl-C, and then drains.
    pub async fn run(self, pod: Pod, client: Client, options: Options) -> Result<(), Error> {
        let signals = Signals::listen()?;
        let webhooks = self.webhooks()?;
        // Before the ports open, since the application starts once the health port answers.
        if let Some(folder) = &pod.certificate_folder {
            let namespace = options.namespace.as_deref().unwrap_or(client.default_namespace());
            let host = format!("{}.{namespace}.svc", self.service);
            certificate::provide(folder, host, &pod.aliases)?;
        }
        let application = Application::new(&pod.upstream)?;
        let server = Server::bind(webhooks, Some(application), client, options)?;
        let asked = control::listen(pod.control_folder.as_deref())?;

        let signalled = signals.stop();
        let shutdown = async { _ = signalled.run_until_cancelled(asked).await };
        let linger = async { _ = tokio::time::timeout(AWAIT_SIGTERM, signalled.cancelled()).await };
        signals.attend(server.run_then(shutdown, linger)).await
    }
}
