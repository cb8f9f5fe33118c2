//! The one declaration from which the manifests and the server both come.

use std::collections::BTreeSet;

use evenkeel_core::peers::Repertoire;
use evenkeel_core::text::{is_dns_label, is_dns_subdomain};
use evenkeel_core::trust::{TargetId, TargetKind};
use kube::{Client, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::require;
use crate::handlers::{Admission, guard};
use crate::{
    Certificates, Conversion, Denial, Error, Hook, Install, Manifests, Options, Request, Server,
};

/// An operator's webhooks.
///
/// A handler is an async function of the object and the [`Request`]. The object is the new one, or
/// in a deletion the old one. To give a handler state, use a closure that clones it. An
/// `async` closure would borrow it, which `Fn` does not allow:
///
/// ```
/// # use evenkeel::{Denial, Request, Webhooks};
/// # use k8s_openapi::api::core::v1::Pod;
/// # use std::sync::Arc;
/// async fn check(pod: Pod, registries: Arc<Vec<String>>) -> Result<(), Denial> {
///     // ...
/// #   Ok(())
/// }
///
/// let registries = Arc::new(vec!["example.com".to_owned()]);
/// let webhooks = Webhooks::new("pod-policy")
///     .validate("images.pods.example.com", move |pod, _| check(pod, registries.clone()));
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Webhooks {
    pub(crate) name: String,
    pub(crate) service: String,
    pub(crate) secret: String,
    pub(crate) certificates: Certificates,
    pub(crate) admissions: Vec<Admission>,
    pub(crate) conversions: Vec<Conversion>,
    /// The targets that no conversion implies.
    pub(crate) named_targets: Vec<TargetId>,
    guards_crds: bool,
}

impl Webhooks {
    /// Starts a declaration. The Service, the Deployment and the webhook configurations are called
    /// `name`, and the root Secret `name-root`.
    pub fn new(name: impl Into<String>) -> Self {
        let name = name.into();
        Self {
            service: name.clone(),
            secret: root_secret_of(&name),
            name,
            certificates: Certificates::default(),
            admissions: Vec::new(),
            conversions: Vec::new(),
            named_targets: Vec::new(),
            guards_crds: true,
        }
    }

    /// Adds a validating webhook. Unless the [`Hook`] says otherwise, it sees every `K` that is
    /// created or updated.
    pub fn validate<K, F>(
        self,
        hook: impl Into<Hook>,
        handler: impl Fn(K, Request<K>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Send + 'static,
        F: Future<Output = Result<(), Denial>> + Send + 'static,
    {
        self.validate_as(hook.into().or_resource::<K>(), handler)
    }

    /// Adds a mutating webhook, whose handler returns the edited object. The patch holds only what
    /// it changed, so fields that `K` doesn't know survive.
    pub fn mutate<K, F>(
        self,
        hook: impl Into<Hook>,
        handler: impl Fn(K, Request<K>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Serialize + Send + 'static,
        F: Future<Output = Result<K, Denial>> + Send + 'static,
    {
        self.mutate_as(hook.into().or_resource::<K>(), handler)
    }

    /// As [`validate`](Self::validate), for any type that the object decodes to: a `DynamicObject`,
    /// a JSON value, or a struct with just the fields you need. The hook names the resources.
    pub fn validate_as<T, F>(
        mut self,
        hook: impl Into<Hook>,
        handler: impl Fn(T, Request<T>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        T: DeserializeOwned + Send + 'static,
        F: Future<Output = Result<(), Denial>> + Send + 'static,
    {
        self.admissions.push(Admission::validating(hook.into(), handler));
        self
    }

    /// As [`mutate`](Self::mutate), for any type that the object decodes to. The hook names the
    /// resources.
    pub fn mutate_as<T, F>(
        mut self,
        hook: impl Into<Hook>,
        handler: impl Fn(T, Request<T>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        T: DeserializeOwned + Serialize + Send + 'static,
        F: Future<Output = Result<T, Denial>> + Send + 'static,
    {
        self.admissions.push(Admission::mutating(hook.into(), handler));
        self
    }

    /// Adds a CRD and the conversion between its versions, usually as a [`Hub`](crate::Hub).
    pub fn convert(mut self, conversion: impl Into<Conversion>) -> Self {
        self.conversions.push(conversion.into());
        self
    }

    /// Says where the serving certificate comes from.
    pub fn certificates(self, certificates: Certificates) -> Self {
        Self { certificates, ..self }
    }

    /// Names the Service.
    pub fn service(self, name: impl Into<String>) -> Self {
        Self { service: name.into(), ..self }
    }

    /// Names the Secret in which the replicas keep their root. They create it themselves.
    pub fn secret(self, name: impl Into<String>) -> Self {
        Self { secret: name.into(), ..self }
    }

    /// Names the `MutatingWebhookConfiguration`. With your own YAML, call it once for each.
    pub fn mutating_configuration(mut self, name: impl Into<String>) -> Self {
        self.named_targets.push(TargetId { kind: TargetKind::Mutating, name: name.into() });
        self
    }

    /// Names the `ValidatingWebhookConfiguration`. With your own YAML, call it once for each.
    pub fn validating_configuration(mut self, name: impl Into<String>) -> Self {
        self.named_targets.push(TargetId { kind: TargetKind::Validating, name: name.into() });
        self
    }

    /// Leaves out the CRD guard: the fail-open mutating webhook that keeps a CRD's `caBundle`
    /// through a write that drops it. Call this if your own YAML has no mutating configuration.
    pub fn without_crd_guard(self) -> Self {
        Self { guards_crds: false, ..self }
    }

    /// The manifests that install these webhooks.
    pub fn manifests(&self, install: Install) -> Result<Manifests, Error> {
        Manifests::new(&self.clone().complete()?, install)
    }

    /// Opens the ports, with [`Options::from_env`]. Nothing is served or written until the
    /// [`Server`] runs.
    pub async fn bind(self, client: Client) -> Result<Server, Error> {
        self.bind_with(client, Options::from_env()?).await
    }

    /// As [`bind`](Self::bind), with the given options.
    pub async fn bind_with(self, client: Client, options: Options) -> Result<Server, Error> {
        Server::bind(self.complete()?, None, client, options)
    }

    /// Adds what the declaration implies, and refuses what the API server would.
    pub(crate) fn complete(mut self) -> Result<Self, Error> {
        let crds: Vec<&str> = self.converted().map(|c| c.crd_name.as_str()).collect();
        if self.guards_crds && !crds.is_empty() {
            let guard = guard::admission(&crds);
            self.admissions.push(guard);
        }
        for kind in [TargetKind::Mutating, TargetKind::Validating] {
            let used = self.admissions.iter().any(|admission| admission.kind == kind);
            if used && !self.named_targets.iter().any(|named| named.kind == kind) {
                self.named_targets.push(TargetId { kind, name: self.name.clone() });
            }
        }
        self.check_names()?;
        self.check_handlers()?;
        Ok(self)
    }

    /// The conversions that need a webhook. A CRD with one version doesn't.
    pub(crate) fn converted(&self) -> impl Iterator<Item = &Conversion> {
        self.conversions.iter().filter(|conversion| conversion.versions.len() > 1)
    }

    /// Every object whose `caBundle` must trust us.
    pub(crate) fn targets(&self) -> BTreeSet<TargetId> {
        let crd = |c: &Conversion| TargetId { kind: TargetKind::Crd, name: c.crd_name.clone() };
        self.named_targets.iter().cloned().chain(self.conversions.iter().map(crd)).collect()
    }

    /// Whether `target` is a CRD with one version. It has no conversion to register, and is
    /// watched in case it gains one.
    pub(crate) fn needs_no_entry(&self, target: &TargetId) -> bool {
        let is_it = |crd: &Conversion| crd.crd_name == target.name && crd.versions.len() == 1;
        target.kind == TargetKind::Crd && self.conversions.iter().any(is_it)
    }

    /// Every call that there is a handler for.
    pub(crate) fn repertoire(&self) -> Repertoire {
        let admissions = self.admissions.iter().map(|admission| admission.path.clone());
        let conversions = self.conversions.iter();
        Repertoire {
            paths: admissions.chain(conversions.clone().map(|c| c.path.clone())).collect(),
            versions: (conversions.flat_map(|c| c.versions.iter().map(move |v| (c, v))))
                .map(|(conversion, version)| format!("{}/{version}", conversion.crd_name))
                .collect(),
        }
    }

    pub(crate) fn check_names(&self) -> Result<(), Error> {
        for (what, name) in [("operator", &self.name), ("Service", &self.service)] {
            require(
                is_dns_label(name) && name.starts_with(|c: char| c.is_ascii_lowercase()),
                || {
                    format!(
                        "the {what} cannot be called {name:?}: use up to 63 lowercase letters, \
                         digits and '-', starting with a letter"
                    )
                },
            )?;
        }
        let targets = self.targets();
        let names = targets.iter().map(|target| target.name.as_str());
        for name in names.chain([self.secret.as_str()]).chain(self.certificates.outside_secret()) {
            require(is_dns_subdomain(name), || {
                format!(
                    "no object can be called {name:?}: use lowercase letters, digits, '-' and '.'"
                )
            })?;
        }
        let shared = self.certificates.outside_secret() == Some(&self.secret);
        require(!(shared && self.certificates.has_own_root()), || {
            format!(
                "the Secret {} cannot be both adopted and ours: name another for the root",
                self.secret
            )
        })
    }

    fn check_handlers(&self) -> Result<(), Error> {
        require(!self.admissions.is_empty() || !self.conversions.is_empty(), || {
            format!("{} has no webhooks: add one with validate, mutate or convert", self.name)
        })?;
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
            let (name, path) = (&admission.hook.name, &admission.path);
            require(names.insert((admission.kind, name)), || {
                format!("two webhooks are called {name}: rename one")
            })?;
            require(paths.insert(path), || {
                format!("two webhooks have the path {path}: change one")
            })?;
        }
        paths.into_iter().try_for_each(|path| crate::server::check_path(path))
    }
}

/// The usual name of the root Secret.
pub fn root_secret_of(name: &str) -> String {
    format!("{name}-root")
}
