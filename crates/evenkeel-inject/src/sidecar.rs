//! The sidecar that is planned for one site, and the names that it takes in the pod.

use std::collections::BTreeSet;

use evenkeel_core::install::container::Ports;
use evenkeel_core::registration::TargetKind;
use evenkeel_core::spec::root_secret_of;
use evenkeel_sidecar::Config;

use crate::client_auth::ClientAuth;
use crate::draft::distinct;
use crate::mount::Mount;
use crate::site::Site;

pub(crate) struct Sidecar {
    pub ordinal: Ordinal,
    pub ports: Ports,
    /// What all the site's pods have in common.
    pub config: Config,
    /// The volume whose place it takes in each application, if it takes any.
    pub mounts: Vec<Mount>,
    /// For each application, how it checks its callers, if the sidecar is to do that in its place.
    pub client_auth: Vec<Option<ClientAuth>>,
}

impl Sidecar {
    /// Where its certificate comes from, and where it listens.
    pub fn summary(&self) -> String {
        let Config { tls_secrets, follow, secret, services, .. } = &self.config;
        let root = || services.first().map(|service| root_secret_of(service));
        let secrets = match &tls_secrets[..] {
            [] => follow.clone().or(secret.clone()).or_else(root).unwrap_or_default(),
            some => some.join(" or "),
        };
        format!("Secret {secrets} on port {}", self.ports.webhook)
    }
}

/// Which of a pod's sidecars one is, from 0.
#[derive(Clone, Copy)]
pub(crate) struct Ordinal(pub usize);

impl Ordinal {
    /// That of its container, and of its port where the application's has none to pass on.
    pub fn name(self) -> String {
        match self.0 {
            0 => "evenkeel".into(),
            later => format!("evenkeel-{}", later + 1),
        }
    }

    /// A port's name has at most 15 characters.
    pub fn health_port_name(self) -> String {
        format!("{}-{}", self.name(), if self.0 == 0 { "health" } else { "hlth" })
    }

    pub fn volume(self, purpose: &str) -> String {
        format!("{}-{purpose}", self.name())
    }
}

/// For mode `own`. `secret` holds the certificate so far.
pub(crate) fn owning(site: &Site<'_>, secret: Option<String>, keep_issuer: bool) -> Config {
    let targets = Vec::from_iter(site.targets());
    let converts = targets.iter().any(|target| target.kind == TargetKind::Crd);
    let crd_guard = converts.then(|| format!("{}.{}.evenkeel.dev", site.name, site.namespace()));
    let (adopt, follow) = if keep_issuer { (None, secret) } else { (secret, None) };
    let has_own_name = site.name != site.routes[0].reference.name && !keep_issuer;
    let secret = has_own_name.then(|| root_secret_of(&site.name));
    Config { targets, secret, adopt, follow, crd_guard, ..behind(site, site.shares_a_service) }
}

/// For mode `follow`, where whatever points at another port of the Service would be taken for a target.
pub(crate) fn following(site: &Site<'_>, tls_secrets: Vec<String>) -> Config {
    let has_other_ports = site.routes.iter().any(|route| route.service.ports.len() > 1);
    Config { tls_secrets, olm: site.is_of_olm(), ..behind(site, has_other_ports) }
}

fn behind(site: &Site<'_>, names_ports: bool) -> Config {
    let references = site.routes.iter().map(|route| &route.reference);
    // The first names the root Secret, so their order stays.
    let services = distinct(references.clone().map(|it| it.name.clone()));
    let ports = BTreeSet::from_iter(references.map(|it| it.port()).filter(|_| names_ports));
    Config { services, service_ports: Vec::from_iter(ports), ..Config::default() }
}
