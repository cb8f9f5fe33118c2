//! The choices that an install makes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use evenkeel_core::install::container::Ports;
use evenkeel_core::text::{is_dns_label, is_dns_subdomain};
use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::chart_value::ChartValue;
use super::edit::{Common, Edit};
use crate::declaration::Operator;
use crate::error::{Error, require};

type PodEdit = Arc<dyn Fn(&mut PodTemplateSpec) + Send + Sync>;

/// Where and how to install the webhooks.
#[derive(Clone)]
#[must_use]
pub struct Install {
    pub(super) namespace: String,
    pub(super) placement: Placement,
    pub(super) replicas: u16,
    pub(super) args: Vec<String>,
    pub(super) ports: Ports,
    service_port: Option<u16>,
    pub(super) fixed_user: bool,
    pub(super) has_bundle_guard: bool,
    pub(super) steers: bool,
    pub(super) cluster_rules: Vec<PolicyRule>,
    pub(super) namespace_rules: Vec<PolicyRule>,
    pub(super) annotations: BTreeMap<String, String>,
    pub(super) dormant: Vec<String>,
    pub(super) phased_in: Vec<String>,
    pub(super) values: Vec<ChartValue>,
    pub(super) pod_edits: Vec<PodEdit>,
    pub(super) common: Common,
    pub(super) edits: Vec<Edit>,
    pub(super) client_ca: Option<ClientCa>,
    /// Each as JSON, or why it has no such form.
    pub(super) objects: Vec<Result<Value, Arc<serde_json::Error>>>,
}

#[derive(Clone)]
pub(super) struct ClientCa {
    pub config_map: String,
    pub names: Vec<String>,
}

#[derive(Debug, Clone)]
pub(super) enum Placement {
    Pods { image: String },
    Url(String),
}

impl Install {
    /// Two replicas of `image` in `namespace`, which must exist. The image's entrypoint must be the
    /// operator's binary.
    ///
    /// Give the operator a namespace of its own: webhooks on built-in kinds skip it, so that they
    /// cannot block their own pods.
    pub fn in_cluster(namespace: impl Into<String>, image: impl Into<String>) -> Self {
        Self::new(namespace.into(), Placement::Pods { image: image.into() })
    }

    /// Only the registration, for a process outside the cluster that the API server reaches at
    /// `url`, such as `https://192.0.2.1:9443`. The process keeps its root Secret in `namespace`.
    pub fn at_url(namespace: impl Into<String>, url: impl Into<String>) -> Self {
        Self::new(namespace.into(), Placement::Url(url.into()))
    }

    /// How many replicas to run.
    pub fn replicas(self, replicas: u16) -> Self {
        Self { replicas, ..self }
    }

    /// The arguments that make the binary serve.
    pub fn args(self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { args: args.into_iter().map(Into::into).collect(), ..self }
    }

    /// The ports for webhooks and for probes and metrics, in place of 9443 and 8081. The Service
    /// uses the webhook's port too, unless it has [its own](Self::service_port).
    pub fn ports(self, webhook_port: u16, health_port: u16) -> Self {
        Self { ports: Ports { webhook: webhook_port, health: health_port }, ..self }
    }

    /// The Service's port, such as 443. The pods go on listening on [theirs](Self::ports).
    pub fn service_port(self, port: u16) -> Self {
        Self { service_port: Some(port), ..self }
    }

    /// Has the pods [check their callers](crate::Options::client_ca) against `ca.crt` in this ConfigMap.
    /// A certificate must have one of the `names`, unless there are none.
    pub fn client_ca(
        self,
        config_map: impl Into<String>,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let names = names.into_iter().map(Into::into).collect();
        Self { client_ca: Some(ClientCa { config_map: config_map.into(), names }), ..self }
    }

    /// Labels every object, and the pods. No selector changes, and an object's own label wins.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.common.labels.insert(key.into(), value.into());
        self
    }

    /// Annotates every object. An object's own annotation wins.
    pub fn annotation(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.common.annotations.insert(key.into(), value.into());
        self
    }

    /// Sets no user id on the pod, for OpenShift, which assigns one.
    pub fn without_user_id(self) -> Self {
        Self { fixed_user: false, ..self }
    }

    /// Adds a policy that keeps each `caBundle` through a `kubectl replace`. The manifests then need
    /// Kubernetes 1.36. A [`Chart`](crate::Chart) has it without this, wherever the cluster can take it.
    pub fn bundle_guard(self) -> Self {
        Self { has_bundle_guard: true, ..self }
    }

    /// For an API server that picks endpoints itself, as on GKE and k3s. A sole replica then gets calls
    /// while it drains, and one on a dead node stops getting them within seconds.
    ///
    /// The account may then write an EndpointSlice of its Service, and mark its own pods as not Ready. A
    /// ValidatingAdmissionPolicy holds it to those.
    pub fn steer(self) -> Self {
        Self { steers: true, ..self }
    }

    /// Grants the operator `rule` in every namespace.
    pub fn cluster_rule(mut self, rule: PolicyRule) -> Self {
        self.cluster_rules.push(rule);
        self
    }

    /// Grants the operator `rule` in its own namespace.
    pub fn namespace_rule(mut self, rule: PolicyRule) -> Self {
        self.namespace_rules.push(rule);
        self
    }

    /// Annotates every object that holds a `caBundle`, as an outside injector needs.
    pub fn annotate_targets(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.annotations.insert(key.into(), value.into());
        self
    }

    /// Registers the webhook called `name` with no rules. Applying that first gets a new webhook
    /// its bundle and its pods before any request depends on it.
    pub fn dormant(mut self, name: impl Into<String>) -> Self {
        self.dormant.push(name.into());
        self
    }

    /// Has the replicas switch on the webhook called `name` once all of them can answer it, so that the
    /// upgrade that adds it loses no call. Until then it checks nothing, so use this for a new check, and not
    /// for one that moves from another webhook.
    ///
    /// Helm does that only in such an upgrade, and a [`Chart`](crate::Chart) can keep it for good. Any other
    /// installer does it in a fresh install too, so there take it out once every cluster has the webhook.
    pub fn phase_in(mut self, name: impl Into<String>) -> Self {
        self.phased_in.push(name.into());
        self
    }

    /// Adds a value of your own to the [`Chart`](crate::Chart).
    pub fn value(mut self, value: ChartValue) -> Self {
        self.values.push(value);
        self
    }

    /// Edits the pod after it has been generated.
    pub fn edit_pod(mut self, edit: impl Fn(&mut PodTemplateSpec) + Send + Sync + 'static) -> Self {
        self.pod_edits.push(Arc::new(edit));
        self
    }

    /// Edits each object of kind `K`, after all else. A [`Chart`](crate::Chart)'s hooks are made later,
    /// from the results.
    ///
    /// ```
    /// # use k8s_openapi::api::apps::v1::Deployment;
    /// let install = evenkeel::Install::in_cluster("shop", "example.com/shop:1").edit(
    ///     |deployment: &mut Deployment| {
    ///         deployment.spec.get_or_insert_default().revision_history_limit = Some(3);
    ///     },
    /// );
    /// ```
    pub fn edit<K>(mut self, edit: impl Fn(&mut K) + Send + Sync + 'static) -> Self
    where
        K: kube::Resource<DynamicType = ()> + Serialize + DeserializeOwned,
    {
        self.edits.push(Edit::new(edit));
        self
    }

    /// Adds an object of your own after the generated ones, such as a `Certificate` or a
    /// `NetworkPolicy`.
    pub fn object(mut self, object: impl Serialize) -> Self {
        self.objects.push(serde_json::to_value(object).map_err(Arc::new));
        self
    }

    /// For a takeover. The URL has no slash at its end.
    pub(crate) fn namespace_and_url(&self) -> Result<(&str, &str), Error> {
        match &self.placement {
            Placement::Url(url) => Ok((&self.namespace, url.trim_end_matches('/'))),
            Placement::Pods { .. } => {
                Err(Error::Declaration("a takeover has no pods: give it an Install::at_url".into()))
            }
        }
    }

    pub(super) fn port_of_service(&self) -> u16 {
        self.service_port.unwrap_or(self.ports.webhook)
    }

    pub(super) fn check(&self, operator: &Operator) -> Result<(), Error> {
        let Self { namespace, ports: Ports { webhook: webhook_port, health: health_port }, .. } =
            self;
        require(is_dns_label(namespace), || {
            format!(
                "a namespace cannot be called {namespace:?}: use up to 63 lowercase letters, \
                 digits and '-'"
            )
        })?;
        require(self.replicas > 0, || {
            "with 0 replicas every call would fail: run at least 1".into()
        })?;
        require(*webhook_port != 0 && *health_port != 0 && webhook_port != health_port, || {
            format!("the ports {webhook_port} and {health_port} must differ, and neither can be 0")
        })?;
        require(self.port_of_service() != 0, || "the Service's port cannot be 0: use 443".into())?;
        self.common.check()?;
        if let Some(ClientCa { config_map, names }) = &self.client_ca {
            require(is_dns_subdomain(config_map), || {
                format!(
                    "a ConfigMap cannot be called {config_map:?}: give client_ca its name alone"
                )
            })?;
            require(
                names.iter().all(|name| !name.trim().is_empty() && !name.contains(',')),
                || {
                    format!(
                        "one of the client names {names:?} is blank or has a comma: give each by itself"
                    )
                },
            )?;
        }
        for (names, state) in [(&self.dormant, "dormant"), (&self.phased_in, "phased in")] {
            for name in names {
                require(
                    operator.admissions.iter().any(|admission| admission.hook.entry.name == *name),
                    || format!("{name:?} cannot be {state}, because no webhook has that name"),
                )?;
            }
        }
        let (mut names, mut variables) = (BTreeSet::new(), BTreeSet::new());
        for value in &self.values {
            value.check()?;
            let is_new =
                names.insert(&value.name) && value.variable.iter().all(|it| variables.insert(it));
            require(is_new, || {
                format!(
                    "the value {} has the name or the variable of another: change one",
                    value.name
                )
            })?;
        }
        match &self.placement {
            Placement::Pods { image } => {
                require(!image.is_empty() && image.chars().all(|c| c.is_ascii_graphic()), || {
                    format!(
                        "{image:?} is not an image reference: use one such as \
                         example.com/operator:1.0"
                    )
                })
            }
            Placement::Url(_) if self.steers => Err(Error::Declaration(
                "an install at a URL has no Service to steer: leave out steer".into(),
            )),
            Placement::Url(url) => require(is_https_origin(url), || {
                format!("the URL {url:?} must be https://HOST or https://HOST:PORT, with no path")
            }),
        }
    }

    fn new(namespace: String, placement: Placement) -> Self {
        Self {
            namespace,
            placement,
            replicas: 2,
            args: Vec::new(),
            ports: Ports::default(),
            service_port: None,
            fixed_user: true,
            has_bundle_guard: false,
            steers: false,
            cluster_rules: Vec::new(),
            namespace_rules: Vec::new(),
            annotations: BTreeMap::new(),
            dormant: Vec::new(),
            phased_in: Vec::new(),
            values: Vec::new(),
            pod_edits: Vec::new(),
            common: Common::default(),
            edits: Vec::new(),
            client_ca: None,
            objects: Vec::new(),
        }
    }
}

impl fmt::Debug for Install {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Install")
            .field("namespace", &self.namespace)
            .field("placement", &self.placement))
        .finish_non_exhaustive()
    }
}

fn is_https_origin(url: &str) -> bool {
    let authority = url.strip_prefix("https://").map(|rest| rest.trim_end_matches('/'));
    let authority = authority.and_then(|rest| rest.parse::<http::uri::Authority>().ok());
    authority.is_some_and(|authority| {
        let (host, whole) = (authority.host(), authority.as_str());
        !host.is_empty()
            && !whole.contains('@')
            && (whole == host || authority.port_u16().is_some())
    })
}
