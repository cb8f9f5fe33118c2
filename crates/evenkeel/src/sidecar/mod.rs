//! The library with a forwarding handler, for `evenkeel sidecar` and `evenkeel inject`. It is not a
//! stable interface.

mod application;
#[cfg(unix)]
mod certificate;
#[cfg(unix)]
mod control;
mod forward;
mod hold;
mod pool;
#[cfg(unix)]
mod run;

use std::collections::BTreeSet;

use evenkeel_core::trust::{TargetId, TargetKind};
use serde_json::Value;

pub(crate) use self::application::Application;
pub use self::hold::HOLD_PATH;
pub(crate) use self::hold::hold;
#[cfg(unix)]
pub use self::{certificate::FILES, control::SELF_LINK, control::request_drain, run::Pod};
use crate::handlers::guard;
use crate::manifests::{rbac, registration};
pub use crate::options::{BODY_LIMIT, HEALTH_LISTEN, LISTEN, POD_NAME};
pub use crate::webhooks::root_secret_of;
use crate::{Certificates, Error, Install, Webhooks};

/// Where the webhook's port answers the readiness probe. `/readyz` is the application's.
pub const READY_PATH: &str = "/evenkeel/readyz";

/// What a sidecar looks after.
#[derive(Debug, Clone)]
pub struct Sidecar {
    /// The Service that the webhooks are called through.
    pub service: String,
    /// The root Secret.
    pub secret: String,
    /// Where its certificate comes from.
    pub certificates: Certificates,
    /// The configurations and CRDs that point at the Service.
    pub targets: BTreeSet<TargetId>,
    /// The name of the mutating configuration that holds the CRD guard, if there is one.
    pub guard: Option<String>,
}

impl Sidecar {
    /// The rules of its Role, and those of its ClusterRole.
    pub fn rules(&self) -> Result<[Vec<Value>; 2], Error> {
        let webhooks = self.webhooks()?;
        Ok([rbac::namespace_rules(&webhooks), rbac::cluster_rules(&webhooks)])
    }

    /// The CRD guard's entry in its configuration, for the Service's `port` in `namespace`.
    pub fn guard_entry(&self, namespace: &str, port: u16) -> Result<Option<Value>, Error> {
        let (webhooks, install) = (self.webhooks()?, Install::in_cluster(namespace, ""));
        let install = install.ports(port, 0);
        let entry = |guard| registration::entry(guard, &webhooks, &install);
        webhooks.admissions.first().map(entry).transpose()
    }

    fn webhooks(&self) -> Result<Webhooks, Error> {
        let mut webhooks = Webhooks::new(&self.service)
            .secret(&self.secret)
            .certificates(self.certificates.clone());
        webhooks.named_targets.extend(self.targets.iter().cloned());
        let crds = self.targets.iter().filter(|target| target.kind == TargetKind::Crd);
        let crds: Vec<&str> = crds.map(|crd| crd.name.as_str()).collect();
        if let Some(name) = self.guard.as_ref().filter(|_| !crds.is_empty()) {
            webhooks.admissions.push(guard::admission(&crds));
            webhooks = webhooks.mutating_configuration(name);
        }
        webhooks.check_names()?;
        Ok(webhooks)
    }
}
