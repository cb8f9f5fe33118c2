//! What [`Webhooks`](crate::Webhooks) has been told, what that implies, and whether it can work.

use std::collections::BTreeSet;

use evenkeel_core::olm;
use evenkeel_core::registration::{TargetId, TargetKind};
use evenkeel_core::spec::{CertificateSource, Outside, Spec, root_secret_of};
use evenkeel_core::text::is_service_path;
use evenkeel_runtime::REPORT_PATH;

use crate::caches;
use crate::error::{Error, require};
use crate::handlers::{Admission, Conversion, State};

/// Paths that no webhook can have.
const RESERVED: [&str; 3] = ["/livez", "/readyz", REPORT_PATH];

#[derive(Debug, Clone)]
pub(crate) struct Declaration {
    pub name: String,
    pub service: String,
    pub secret: String,
    pub certificates: CertificateSource,
    pub admissions: Vec<Admission>,
    pub conversions: Vec<Conversion>,
    /// The targets that no conversion implies.
    pub named_targets: Vec<TargetId>,
    pub guards_crds: bool,
    pub is_under_olm: bool,
    pub state: State,
    pub caches: Vec<caches::Declared>,
}

/// A declaration that can work, with all that it implies.
pub(crate) struct Operator {
    pub spec: Spec,
    /// Those that its manifests have. Under OLM they are no targets, since OLM renames them.
    pub configurations: Vec<TargetId>,
    pub admissions: Vec<Admission>,
    pub conversions: Vec<Conversion>,
    pub state: State,
    pub caches: Vec<caches::Declared>,
}

impl Declaration {
    pub fn new(name: String) -> Self {
        Self {
            service: name.clone(),
            secret: root_secret_of(&name),
            name,
            certificates: CertificateSource::default(),
            admissions: Vec::new(),
            conversions: Vec::new(),
            named_targets: Vec::new(),
            guards_crds: true,
            is_under_olm: false,
            state: State::default(),
            caches: Vec::new(),
        }
    }

    /// The same webhooks behind the `service` that OLM has made, with OLM's certificate.
    pub fn under_olm(self, service: String) -> Self {
        let secret = Outside::Secret(olm::secret_of(&service));
        let certificates = CertificateSource::external(secret, false);
        Self { service, certificates, is_under_olm: true, ..self }
    }

    /// The same webhooks beside an install in the cluster, whose replicas must not take them for theirs.
    pub fn on_a_laptop(mut self) -> Self {
        let name = format!("{}-laptop", self.name);
        self.named_targets.clear();
        for Admission { kind, .. } in &self.admissions {
            self.named_targets.push(TargetId { kind: *kind, name: name.clone() });
        }
        for conversion in &mut self.conversions {
            conversion.path.insert_str(0, "/laptop");
        }
        Self {
            service: "evenkeel-laptop".into(),
            secret: root_secret_of(&name),
            certificates: CertificateSource::default(),
            guards_crds: false,
            ..self
        }
    }

    /// Adds what the declaration implies, and refuses what the API server would.
    pub fn complete(mut self) -> Result<Operator, Error> {
        let converted = self.conversions.iter().filter(|conversion| conversion.needs_webhook());
        let crds = Vec::from_iter(converted.map(|conversion| conversion.crd_name.as_str()));
        // Under OLM the guard also sees to the barriers of the admission webhooks.
        let has_barriers = self.is_under_olm && !self.admissions.is_empty();
        if self.guards_crds && (has_barriers || !crds.is_empty()) {
            self.admissions.push(Admission::guard(&crds));
        }
        for source in self.admissions.iter().flat_map(|admission| &admission.hook.sources) {
            if self.caches.iter().all(|cache| cache.id != source.cache.id) {
                self.caches.push(source.cache.clone());
            }
        }
        let mut targets = BTreeSet::from_iter(self.named_targets.iter().cloned());
        for Admission { kind, .. } in &self.admissions {
            if !self.named_targets.iter().any(|named| named.kind == *kind) {
                targets.insert(TargetId { kind: *kind, name: self.name.clone() });
            }
        }
        for Conversion { crd_name, .. } in &self.conversions {
            targets.insert(TargetId { kind: TargetKind::Crd, name: crd_name.clone() });
        }
        let handlers = self.check_handlers();
        let configurations = targets.iter().filter(|it| it.kind.is_admission()).cloned().collect();
        let spec =
            Spec::new(self.name, vec![self.service], self.secret, self.certificates, targets)
                .map_err(|error| Error::Declaration(error.to_string()))?;
        handlers.map(|()| Operator {
            spec: if self.is_under_olm { spec.under_olm() } else { spec },
            configurations,
            admissions: self.admissions,
            conversions: self.conversions,
            state: self.state,
            caches: self.caches,
        })
    }

    fn check_handlers(&self) -> Result<(), Error> {
        let has_api = self.named_targets.iter().any(|it| it.kind == TargetKind::ApiService);
        require(has_api || !self.admissions.is_empty() || !self.conversions.is_empty(), || {
            format!("{} has no webhooks: add one with validate, mutate or convert", self.name)
        })?;
        let mut cached = BTreeSet::new();
        for cache in &self.caches {
            require(cached.insert(&cache.gate), || {
                format!("the {} is declared twice, or with two types: keep one", cache.gate)
            })?;
        }
        let mut crds = BTreeSet::new();
        for conversion in &self.conversions {
            conversion.check()?;
            require(crds.insert(&conversion.crd_name), || {
                format!(
                    "{} is converted twice: put all its versions in one hub",
                    conversion.crd_name
                )
            })?;
        }
        // Conversions may share a path, since a review says what kind it is for.
        let mut paths: BTreeSet<_> = self.conversions.iter().map(|c| &c.path).collect();
        let mut names = BTreeSet::new();
        for admission in &self.admissions {
            admission.hook.check()?;
            let (name, path) = (&admission.hook.entry.name, &admission.path);
            require(names.insert((admission.kind, name)), || {
                format!("two webhooks are called {name}: rename one")
            })?;
            require(paths.insert(path), || {
                format!("two webhooks have the path {path}: change one")
            })?;
        }
        paths.into_iter().try_for_each(|path| check_path(path))
    }
}

impl Operator {
    /// A declaration has just one.
    pub fn service(&self) -> &str {
        &self.spec.services()[0]
    }
}

/// Refuses a path that a Service reference can't have, or that the server uses itself.
fn check_path(path: &str) -> Result<(), Error> {
    require(is_service_path(path), || {
        format!(
            "a webhook cannot have the path {path:?}: start with '/', and use lowercase letters, \
             digits, '-' and '.'"
        )
    })?;
    require(!RESERVED.contains(&path), || {
        format!("the server uses the path {path} itself: choose another")
    })
}
