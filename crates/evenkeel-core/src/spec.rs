//! What one replica looks after. With a backend, it is all that the runtime is told.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::registration::{ServiceRef, TargetId, TargetKind};
use crate::text::{is_dns_label, is_dns_subdomain};
use crate::trust::Authority;

/// A replica's Services, root Secret, source of certificates and targets, with valid names.
#[derive(Debug, Clone)]
pub struct Spec {
    name: String,
    services: Vec<String>,
    service_ports: Vec<u16>,
    secret: String,
    certificates: CertificateSource,
    targets: BTreeSet<TargetId>,
    may_lack_targets: bool,
    is_under_olm: bool,
    writes_rules: bool,
}

/// Where the serving certificate comes from.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct CertificateSource {
    /// Who issues it.
    pub authority: Authority,
    /// Where to read it, if that is or was someone else.
    pub outside: Option<Outside>,
}

/// Where another tool keeps a certificate. It is only ever read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outside {
    /// In the replica's namespace.
    Secret(String),
    /// In one of these, which the application's handshake picks out.
    Candidates(Vec<String>),
    /// Among the files there.
    Folder(PathBuf),
}

/// Why a [`Spec`] cannot work.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum InvalidSpec {
    #[error("the {role} cannot be called {name:?}: use up to 63 lowercase letters, digits and '-'")]
    Label { role: &'static str, name: String },
    #[error("no object can be called {0:?}: use lowercase letters, digits, '-' and '.'")]
    Name(String),
    #[error("the Secret {0} cannot be both adopted and ours: name another for the root")]
    SharedSecret(String),
    #[error("a replica needs a Service: name one")]
    NoService,
}

impl Spec {
    /// `name` is the operator's, and `secret` the root's. A Service's name may start with a digit,
    /// which API servers take from 1.36.
    pub fn new(
        name: String,
        services: Vec<String>,
        secret: String,
        certificates: CertificateSource,
        targets: BTreeSet<TargetId>,
    ) -> Result<Self, InvalidSpec> {
        if !is_dns_label(&name) {
            return Err(InvalidSpec::Label { role: "operator", name });
        }
        if let Some(name) = services.iter().find(|name| !is_dns_label(name)) {
            return Err(InvalidSpec::Label { role: "Service", name: name.clone() });
        }
        if services.is_empty() {
            return Err(InvalidSpec::NoService);
        }
        let secrets = [&secret].into_iter().chain(certificates.outside_secrets());
        for name in targets.iter().map(|target| &target.name).chain(secrets) {
            if !is_dns_subdomain(name) {
                return Err(InvalidSpec::Name(name.into()));
            }
        }
        if certificates.has_own_root() && certificates.outside_secrets().contains(&secret) {
            return Err(InvalidSpec::SharedSecret(secret));
        }
        Ok(Self {
            name,
            services,
            service_ports: Vec::new(),
            secret,
            certificates,
            targets,
            may_lack_targets: false,
            is_under_olm: false,
            writes_rules: false,
        })
    }

    /// Says that [OLM](crate::olm) has made its first Service, and names the configurations itself.
    #[must_use]
    pub fn under_olm(mut self) -> Self {
        self.targets.retain(|target| !target.kind.is_admission());
        Self { is_under_olm: true, ..self }
    }

    /// The Service that OLM has made for it, if it is [under OLM](Self::under_olm).
    pub fn olm_service(&self) -> Option<&str> {
        self.services.first().filter(|_| self.is_under_olm).map(String::as_str)
    }

    /// Whether whatever points at its Services is a target.
    pub fn discovers_targets(&self) -> bool {
        self.follows_application() || self.is_under_olm
    }

    /// Says that only these ports of its Services lead to the replica. With none, all do.
    #[must_use]
    pub fn behind_ports(self, service_ports: Vec<u16>) -> Self {
        Self { service_ports, ..self }
    }

    /// Whether calls to `service` come to the replica, which is in `namespace`.
    pub fn is_behind(&self, service: &ServiceRef, namespace: &str) -> bool {
        service.namespace == namespace
            && self.services.contains(&service.name)
            && (self.service_ports.is_empty() || self.service_ports.contains(&service.port()))
    }

    /// Whether trust stays the application's, so that it writes no bundle, and no Event either.
    pub fn follows_application(&self) -> bool {
        self.certificates.authority == Authority::Application
    }

    /// Says that whoever listed the targets may not have seen them all, so that the replica looks
    /// for others that point at its Services.
    #[must_use]
    pub fn perhaps_incomplete(self) -> Self {
        Self { may_lack_targets: true, ..self }
    }

    /// Whether it is [perhaps incomplete](Self::perhaps_incomplete).
    pub fn may_lack_targets(&self) -> bool {
        self.may_lack_targets
    }

    /// Says whether it changes the rules of its webhooks at run time.
    #[must_use]
    pub fn writing_rules(self, writes_rules: bool) -> Self {
        Self { writes_rules, ..self }
    }

    /// Whether it needs the right to patch its targets of this `kind`.
    pub fn may_patch(&self, kind: TargetKind) -> bool {
        self.certificates.authority.writes_bundles() || (self.writes_rules && kind.is_admission())
    }

    /// The operator's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The Services that lead to the replica, in its namespace. There is at least one.
    pub fn services(&self) -> &[String] {
        &self.services
    }

    /// The name of the EndpointSlice through which the replicas [steer](crate::steering) `service`. It
    /// has a dot, so that no slice of Kubernetes' own is called that.
    pub fn steered_slice(&self, service: &str) -> String {
        match self.service_ports.first() {
            Some(port) => format!("{service}.steer-{port}"),
            None => format!("{service}.steer"),
        }
    }

    /// The root Secret's name, whether or not there is to be a root.
    pub fn secret(&self) -> &str {
        &self.secret
    }

    /// Where the serving certificate comes from.
    pub fn certificates(&self) -> &CertificateSource {
        &self.certificates
    }

    /// The objects whose `caBundle` must trust the replica, as far as they are known at its start.
    pub fn targets(&self) -> &BTreeSet<TargetId> {
        &self.targets
    }
}

impl CertificateSource {
    /// Our own root, taking over from the certificate in `secret`.
    pub fn adopting(secret: String) -> Self {
        Self { authority: Authority::Adopting, outside: Some(Outside::Secret(secret)) }
    }

    /// Someone else's certificate. Unless its CA is to be injected, the replica writes nothing.
    pub fn external(outside: Outside, inject: bool) -> Self {
        Self { authority: Authority::External { inject }, outside: Some(outside) }
    }

    /// The application's own certificate, which is in one of `secrets`.
    pub fn of_application(secrets: Vec<String>) -> Self {
        Self { authority: Authority::Application, outside: Some(Outside::Candidates(secrets)) }
    }

    /// Whether there is a root Secret.
    pub fn has_own_root(&self) -> bool {
        self.authority.has_own_root()
    }

    /// The other tool's Secrets.
    pub fn outside_secrets(&self) -> &[String] {
        match &self.outside {
            Some(Outside::Secret(name)) => std::slice::from_ref(name),
            Some(Outside::Candidates(names)) => names,
            _ => &[],
        }
    }
}

/// The usual name of the root Secret.
pub fn root_secret_of(name: &str) -> String {
    format!("{name}-root")
}
