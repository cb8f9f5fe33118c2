//! A replica's tasks under [OLM](evenkeel_core::olm).

mod barriers;
mod board;
mod guarded;
mod secret;
mod storage;

use evenkeel_core::readiness::OlmTasks;
use evenkeel_core::spec::Spec;
use kube::Client;
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::barriers::Lifter;
use self::board::Board;
use self::secret::Custodian;
use crate::handle::Handle;
use crate::settings::Settings;

/// Starts them if the replica is under OLM, and returns how they stand.
pub fn spawn(
    tasks: &mut JoinSet<()>,
    spec: &Spec,
    settings: &Settings,
    client: &Client,
    replica: &Handle,
) -> Option<watch::Receiver<OlmTasks>> {
    let service = spec.olm_service()?;
    let namespace = settings.namespace_for(client);
    let board = Board::default();
    let (found, crds) = watch::channel(None);
    tasks.spawn(guarded::follow(client.clone(), service.into(), found));
    let lifter = Lifter::new(client, namespace, settings.lifetimes.settle, board.clone());
    tasks.spawn(lifter.run(crds.clone()));
    tasks.spawn(storage::keep_current(client.clone(), crds, replica.clone(), board.clone()));
    let custodian = Custodian::new(client, namespace, service, board.clone());
    tasks.spawn(custodian.run(replica.trust.clone()));
    Some(board.subscribe())
}
