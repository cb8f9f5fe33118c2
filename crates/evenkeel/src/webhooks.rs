//! The one declaration from which the manifests and the server both come.

use evenkeel_core::lazy::Lazy;
use evenkeel_core::olm;
use evenkeel_core::registration::{TargetId, TargetKind};
use evenkeel_core::review::Denial;
use kube::runtime::watcher;
use kube::{Client, CustomResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::caches::{self, Cached};
use crate::certificates::Certificates;
use crate::declaration::Declaration;
use crate::error::{Error, require};
use crate::handlers::{Admission, Conversion, Hook, Request, Typed};
use crate::laptop::Laptop;
use crate::manifests::{Chart, Install, Manifests, OlmBundle};
use crate::options::Options;
use crate::release;
use crate::server::Server;

/// An operator's webhooks.
///
/// A handler is an async function of the object and the [`Request`]. The object is the new one, or
/// in a deletion the old one. It finds its [state](Self::state) in the request. A closure that clones
/// the state will do too, but an `async` closure would borrow it, which `Fn` does not allow:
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
pub struct Webhooks(pub(crate) Declaration);

impl Webhooks {
    /// Starts a declaration. The Service, the Deployment and the webhook configurations are called
    /// `name`, and the root Secret `name-root`.
    pub fn new(name: impl Into<String>) -> Self {
        Self(Declaration::new(name.into()))
    }

    /// Adds a validating webhook. Unless the [`Hook`] says otherwise, it sees every `K` that is
    /// created or updated.
    pub fn validate<K, F>(
        self,
        hook: impl Into<Hook>,
        handler: impl Fn(K, Request<K>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        K: Typed + Send + 'static,
        F: Future<Output = Result<(), Denial>> + Send + 'static,
    {
        self.validate_as(hook.into().handling::<K>(), handler)
    }

    /// Adds a mutating webhook, whose handler returns the edited object. The patch holds only what
    /// it changed, so fields that `K` doesn't know survive.
    pub fn mutate<K, F>(
        self,
        hook: impl Into<Hook>,
        handler: impl Fn(K, Request<K>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        K: Typed + Serialize + Send + 'static,
        F: Future<Output = Result<K, Denial>> + Send + 'static,
    {
        self.mutate_as(hook.into().handling::<K>(), handler)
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
        self.0.admissions.push(Admission::validating(hook.into(), handler));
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
        self.0.admissions.push(Admission::mutating(hook.into(), handler));
        self
    }

    /// As [`validate`](Self::validate), with an object that is decoded only where the handler looks.
    /// The hook names the resources.
    pub fn validate_lazily<F>(
        mut self,
        hook: Hook,
        handler: impl Fn(Lazy, Request<Lazy>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), Denial>> + Send + 'static,
    {
        self.0.admissions.push(Admission::validating_lazily(hook, handler));
        self
    }

    /// As [`mutate`](Self::mutate), with an object that is decoded only where the handler looks, and
    /// whose edits are the patch. The hook names the resources.
    ///
    /// ```
    /// use evenkeel::{Denial, Hook, Lazy, Request, Webhooks};
    ///
    /// async fn always_pull(mut pod: Lazy, _: Request<Lazy>) -> Result<Lazy, Denial> {
    ///     for container in pod["spec"]["containers"].items_mut()? {
    ///         container["imagePullPolicy"].set("Always")?;
    ///     }
    ///     Ok(pod)
    /// }
    ///
    /// let hook = Hook::new("pull.pods.example.com").resource("", "v1", "pods");
    /// let webhooks = Webhooks::new("pod-policy").mutate_lazily(hook, always_pull);
    /// ```
    pub fn mutate_lazily<F>(
        mut self,
        hook: Hook,
        handler: impl Fn(Lazy, Request<Lazy>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Lazy, Denial>> + Send + 'static,
    {
        self.0.admissions.push(Admission::mutating_lazily(hook, handler));
        self
    }

    /// Adds the CRD of `K`, which has one version.
    pub fn crd<K: CustomResourceExt>(self) -> Self {
        self.convert(Conversion::none(K::crd()))
    }

    /// Adds a CRD and the conversion between its versions, usually as a [`Hub`](crate::Hub).
    pub fn convert(mut self, conversion: impl Into<Conversion>) -> Self {
        self.0.conversions.push(conversion.into());
        self
    }

    /// Registers the aggregated API `group/version`, as an APIService that trusts the replicas. Its
    /// requests go to your [routes](Server::routes), under `/apis/GROUP/VERSION`.
    pub fn api_service(mut self, group: &str, version: &str) -> Self {
        let name = format!("{version}.{group}");
        self.0.named_targets.push(TargetId { kind: TargetKind::ApiService, name });
        self
    }

    /// Gives the admission handlers a value, which they get from [`Request::state`] by its type. Add
    /// it just before [`bind`](Self::bind), and printing the manifests will not need it.
    pub fn state<S: Send + Sync + 'static>(mut self, state: S) -> Self {
        self.0.state.insert(state);
        self
    }

    /// Keeps every `K` in the cluster in a cache, which handlers get from [`Request::cache`]. The manifests
    /// grant reading them, and a [gate](crate::Gate) holds a rollout until the cache has synced.
    pub fn cache<K: Cached>(self) -> Self {
        self.cache_with::<K>(watcher::Config::default())
    }

    /// As [`cache`](Self::cache), with only the objects that `config` selects.
    pub fn cache_with<K: Cached>(mut self, config: watcher::Config) -> Self {
        self.0.caches.push(caches::Declared::new::<K>(config));
        self
    }

    /// Says where the serving certificate comes from.
    pub fn certificates(self, certificates: Certificates) -> Self {
        Self(Declaration { certificates: certificates.0, ..self.0 })
    }

    /// Names the Service.
    pub fn service(self, name: impl Into<String>) -> Self {
        Self(Declaration { service: name.into(), ..self.0 })
    }

    /// Names the Secret in which the replicas keep their root. They create it themselves.
    pub fn secret(self, name: impl Into<String>) -> Self {
        Self(Declaration { secret: name.into(), ..self.0 })
    }

    /// Names the `MutatingWebhookConfiguration`. With your own YAML, call it once for each.
    pub fn mutating_configuration(mut self, name: impl Into<String>) -> Self {
        self.0.named_targets.push(TargetId { kind: TargetKind::Mutating, name: name.into() });
        self
    }

    /// Names the `ValidatingWebhookConfiguration`. With your own YAML, call it once for each.
    pub fn validating_configuration(mut self, name: impl Into<String>) -> Self {
        self.0.named_targets.push(TargetId { kind: TargetKind::Validating, name: name.into() });
        self
    }

    /// Leaves out the CRD guard: the fail-open mutating webhook that keeps a CRD's `caBundle`
    /// through a write that drops it. Call this if your own YAML has no mutating configuration.
    pub fn without_crd_guard(self) -> Self {
        Self(Declaration { guards_crds: false, ..self.0 })
    }

    /// The manifests that install these webhooks.
    pub fn manifests(&self, install: Install) -> Result<Manifests, Error> {
        Manifests::new(&self.0.clone().complete()?, &install)
    }

    /// A Helm chart with this `version` that installs these webhooks. `install` is given what stands
    /// for the release's namespace, and its choices become the defaults of the chart's values.
    ///
    /// ```no_run
    /// # use evenkeel::{Install, Webhooks};
    /// # fn example(webhooks: Webhooks) -> Result<(), Box<dyn std::error::Error>> {
    /// let install = |namespace: &str| Install::in_cluster(namespace, "example.com/pod-policy:1");
    /// webhooks.chart("1.0.0", install)?.write_to("charts/pod-policy")?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn chart(
        &self,
        version: &str,
        install: impl FnOnce(&str) -> Install,
    ) -> Result<Chart, Error> {
        Chart::new(&self.0.clone().complete()?, version, install)
    }

    /// An OLM bundle with this `version` that installs these webhooks. `install` is given what stands
    /// for the namespace, which a bundle cannot know. OLM names the Service and issues the certificate,
    /// so [`service`](Self::service) and [`certificates`](Self::certificates) do not apply.
    ///
    /// ```no_run
    /// # use evenkeel::{Install, Webhooks};
    /// # fn example(webhooks: Webhooks) -> Result<(), Box<dyn std::error::Error>> {
    /// let install = |namespace: &str| Install::in_cluster(namespace, "example.com/shop:1.1.0");
    /// webhooks.bundle("1.1.0", install)?.replaces("shop.v1.0.0")?.write_to("bundle")?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn bundle(
        &self,
        version: &str,
        install: impl FnOnce(&str) -> Install,
    ) -> Result<OlmBundle, Error> {
        require(self.0.guards_crds, || {
            "OLM overwrites the CRDs in each upgrade, so a bundle needs the CRD guard: leave out \
             without_crd_guard"
                .into()
        })?;
        let declaration = self.0.clone().under_olm(olm::service_of(&self.0.name));
        OlmBundle::new(&declaration.complete()?, version, install)
    }

    /// Opens the ports, with [`Options::from_env`]. Nothing is served or written until the
    /// [`Server`] runs.
    pub async fn bind(self, client: Client) -> Result<Server, Error> {
        self.bind_with(client, Options::from_env()?).await
    }

    /// As [`bind`](Self::bind), with the given options.
    pub async fn bind_with(self, client: Client, options: Options) -> Result<Server, Error> {
        let declaration = match release::olm::service(&self.0.certificates)? {
            Some(service) => self.0.under_olm(service),
            None => self.0,
        };
        Server::bind(declaration.complete()?, client, options.0, None)
    }

    /// As [`bind`](Self::bind), for a process outside a **development** cluster. `install` is an
    /// [`Install::at_url`]. While the server runs, the cluster calls it in place of any installed release.
    /// When it stops, all is put back.
    ///
    /// If the process is killed outright, the webhooks refuse every write until it is run and stopped again.
    pub async fn take_over(self, client: Client, install: Install) -> Result<Server, Error> {
        let mut settings = Options::from_env()?.0;
        let (laptop, operator) = Laptop::plan(self.0, &install, client.clone(), &mut settings)?;
        Server::bind(operator, client, settings, Some(laptop))
    }
}
