//! Leader election, around the controller alone. The webhooks never wait for it.

use std::time::Duration;

use evenkeel::Handle;
use evenkeel::kube::Client;
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder, LeaseManagerError};
use tokio::time::{sleep, timeout};

/// The Lease's name.
pub const LEASE: &str = "proxy-operator";

/// How soon a replica that does not lead tries again.
const RETRY: Duration = Duration::from_secs(2);

/// Runs `lead` whenever the replica called `name` holds the lease, until the server starts to drain.
///
/// The drain takes ten seconds or more. The lease is given up at its start, so that the next leader need
/// not wait for that.
pub async fn elect(client: Client, name: &str, server: Handle, lead: impl AsyncFn()) {
    while server.ready().await {
        if let Err(error) = stand(&client, name, &server, &lead).await {
            tracing::warn!(%error, "cannot take part in the election");
            sleep(RETRY).await;
        }
    }
}

async fn stand(
    client: &Client,
    name: &str,
    server: &Handle,
    lead: &impl AsyncFn(),
) -> Result<(), LeaseManagerError> {
    let lease = LeaseManagerBuilder::new(client.clone(), LEASE)
        .with_namespace(client.default_namespace())
        .with_identity(name)
        .with_duration(15)
        .with_grace(5)
        .build()
        .await?;
    tokio::select! {
        ended = lead_if_elected(&lease, lead) => ended,
        // The controller has been dropped by the time this runs.
        () = server.draining() => lease.release().await,
    }
}

async fn lead_if_elected(
    lease: &LeaseManager,
    lead: &impl AsyncFn(),
) -> Result<(), LeaseManagerError> {
    // By itself, the manager would look again only when the lease is due to expire.
    let Ok(is_elected) = timeout(RETRY, lease.changed()).await else { return Ok(()) };
    if !is_elected? {
        return Ok(());
    }
    tokio::select! {
        // An error ends the lead too, since a lease that cannot be renewed will soon be another's.
        lost = lease.changed() => lost.map(drop),
        () = lead() => lease.release().await,
    }
}
