//! What an admission webhook is registered for.

use std::time::Duration;

use evenkeel_core::registration::{Entry, FailurePolicy, MatchCondition, Rule};
use evenkeel_core::review::admission::{Operation, name_of};
use evenkeel_core::text::is_dns_subdomain;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::ApiResource;
use serde_json::json;

use super::kinds::Typed;
use crate::caches::Cached;
use crate::error::{Error, require};
use crate::rules::Source;

/// An admission webhook's name and registration. A plain name converts into one with the defaults.
///
/// ```
/// use evenkeel::{Hook, Operation};
///
/// let hook = Hook::new("exec.pods.example.com")
///     .resource("", "v1", "pods/exec")
///     .operations([Operation::Connect])
///     .needs("policy cache");
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Hook {
    /// All that needs no checking, and does not depend on the install.
    pub(crate) entry: Entry,
    pub(crate) path: Option<String>,
    /// For each of the entry's rules that has none.
    pub(crate) operations: Vec<Operation>,
    pub(crate) namespace_selector: LabelSelector,
    pub(crate) object_selector: LabelSelector,
    pub(crate) timeout: Duration,
    pub(crate) gates: Vec<String>,
    pub(crate) scope: Option<Scope>,
    pub(crate) includes_kube_system: bool,
    pub(crate) reads_managed_fields: bool,
    /// Whether it is a fault if the cluster has no rule for it.
    pub(crate) needs_rules: bool,
    /// The only kind that its handler can take, if there is one.
    pub(crate) handles: Option<ApiResource>,
    pub(crate) sources: Vec<Source>,
}

/// The resources that a [`Hook`] sees, among those that it names. A subresource has its resource's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// Those that are in a namespace.
    Namespaced,
    /// Those that are in none, as Namespaces themselves are.
    Cluster,
}

impl Hook {
    /// A webhook called `name`: a domain name of three or more labels, which users see in denials.
    pub fn new(name: impl Into<String>) -> Self {
        Self::of(Entry::new(name.into()))
    }

    /// Registers for a resource such as `pods`, or a subresource such as `pods/eviction`, in place
    /// of the handler's own type. Call it once for each. Any part may be `*`.
    pub fn resource(mut self, group: &str, version: &str, resource: &str) -> Self {
        self.entry.rules.push(Rule::for_resource(group, version, resource));
        self
    }

    /// As [`resource`](Self::resource), with operations for that resource alone.
    pub fn resource_for(
        mut self,
        group: &str,
        version: &str,
        resource: &str,
        operations: impl IntoIterator<Item = Operation>,
    ) -> Self {
        let operations = operations.into_iter().map(|it| name_of(it).into()).collect();
        self.entry.rules.push(Rule { operations, ..Rule::for_resource(group, version, resource) });
        self
    }

    /// Narrows the hook at run time, to the requests that some object of the kind `K` asks for. That kind is
    /// [cached](crate::Webhooks::cache). Call it once for each kind.
    ///
    /// The hook's own resources and operations are the most that it can be sent, and it is sent all of those
    /// until a replica has read the objects. So its handler must admit what no object asks for.
    ///
    /// ```
    /// # use evenkeel::{Hook, Rule};
    /// # use k8s_openapi::api::core::v1::ConfigMap;
    /// let hook = Hook::new("policy.example.com").resource("apps", "v1", "*").rules_from(
    ///     |map: &ConfigMap| Some(Rule::new("apps", map.data.as_ref()?.get("checks")?)),
    /// );
    /// ```
    pub fn rules_from<K: Cached, I: IntoIterator<Item = crate::rules::Rule>>(
        mut self,
        rules_of: impl Fn(&K) -> I + Send + Sync + 'static,
    ) -> Self {
        self.sources.push(Source::new(rules_of));
        self
    }

    /// Registers for these operations, in place of create and update.
    pub fn operations(self, operations: impl IntoIterator<Item = Operation>) -> Self {
        Self { operations: operations.into_iter().collect(), ..self }
    }

    /// Sees only resources of this scope, which matters where the resource is `*`.
    pub fn scope(self, scope: Scope) -> Self {
        Self { scope: Some(scope), ..self }
    }

    /// Sees only requests in the very version that it names (`matchPolicy: Exact`). By default the API
    /// server converts those in other versions, so that none gets past.
    pub fn exact_match(mut self) -> Self {
        self.entry.match_policy = Some("Exact".into());
        self
    }

    /// Admits a request that the handler could not judge, with a warning (`failurePolicy: Ignore`).
    ///
    /// That covers a server that is out of reach, a panic, a timeout, a gate that stays closed, an
    /// object that does not fit the handler's type, and [`Denial::failed`](crate::Denial::failed). Any
    /// other denial stands.
    pub fn fail_open(mut self) -> Self {
        self.entry.failure_policy = Some(FailurePolicy::Ignore);
        self
    }

    /// Sees built-in kinds in `kube-system` too. Unless it [fails open](Self::fail_open), an outage of
    /// the webhook can then keep the cluster's network or DNS from starting.
    pub fn include_kube_system(self) -> Self {
        Self { includes_kube_system: true, ..self }
    }

    /// Sees only objects in namespaces with these labels. A webhook on built-in kinds still skips
    /// its own namespace, `kube-node-lease` and [`kube-system`](Self::include_kube_system).
    pub fn namespace_selector(self, selector: impl Into<LabelSelector>) -> Self {
        Self { namespace_selector: selector.into(), ..self }
    }

    /// Sees only objects with these labels. Whoever writes an object chooses its labels.
    pub fn object_selector(self, selector: impl Into<LabelSelector>) -> Self {
        Self { object_selector: selector.into(), ..self }
    }

    /// Sees only requests for which the CEL `expression` holds.
    pub fn match_condition(
        mut self,
        name: impl Into<String>,
        expression: impl Into<String>,
    ) -> Self {
        self.entry
            .match_conditions
            .push(MatchCondition { name: name.into(), expression: expression.into() });
        self
    }

    /// How long the API server waits: whole seconds from 1 to 30, and 10 by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Declares that the handler changes something, except when
    /// [`Request::dry_run`](crate::Request::dry_run) is set.
    pub fn side_effects(mut self) -> Self {
        self.entry.side_effects = "NoneOnDryRun".into();
        self
    }

    /// Runs a mutator again if a later one has changed the object.
    pub fn reinvoked(mut self) -> Self {
        self.entry.reinvocation_policy = Some("IfNeeded".into());
        self
    }

    /// Makes each call wait, within its timeout, until the [`Gate`](crate::Gate) of this name
    /// opens.
    pub fn needs(mut self, gate: impl Into<String>) -> Self {
        self.gates.push(gate.into());
        self
    }

    /// Gives the handler an empty `metadata.managedFields`, in the old object too. Few handlers read
    /// them, and they are half the time of decoding a Pod. The stored object keeps them.
    pub fn without_managed_fields(self) -> Self {
        Self { reads_managed_fields: false, ..self }
    }

    /// Serves at `path`, in place of `/validate/NAME` or `/mutate/NAME`.
    pub fn path(self, path: impl Into<String>) -> Self {
        Self { path: Some(path.into()), ..self }
    }

    pub(crate) fn of(entry: Entry) -> Self {
        Self {
            path: None,
            operations: vec![Operation::Create, Operation::Update],
            namespace_selector: LabelSelector::default(),
            object_selector: LabelSelector::default(),
            timeout: Duration::from_secs(entry.timeout_seconds.unwrap_or(10).into()),
            gates: Vec::new(),
            scope: None,
            includes_kube_system: false,
            reads_managed_fields: true,
            needs_rules: true,
            handles: None,
            sources: Vec::new(),
            entry,
        }
    }

    /// The hook for a handler that takes a `K`.
    pub(crate) fn handling<K: Typed>(mut self) -> Self {
        if self.entry.rules.is_empty() {
            return self.resource(&K::group(&()), &K::version(&()), &K::plural(&()));
        }
        // A type such as `PartialObjectMeta` takes any kind.
        let other = json!({"apiVersion": "example.com/v1", "kind": "Other", "metadata": {}});
        self.handles =
            serde_json::from_value::<K>(other).is_err().then(|| ApiResource::erase::<K>(&()));
        self
    }

    /// Its rules, each with its operations.
    pub(crate) fn rules(&self) -> Vec<Rule> {
        let mut rules = self.entry.rules.clone();
        for rule in rules.iter_mut().filter(|rule| rule.operations.is_empty()) {
            rule.operations = self.operations.iter().map(|&it| name_of(it).into()).collect();
        }
        rules
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let (name, timeout) = (&self.entry.name, self.timeout);
        require(is_dns_subdomain(name) && name.split('.').count() >= 3, || {
            format!(
                "a webhook cannot be called {name:?}: use a name such as check.pods.example.com"
            )
        })?;
        require((1..=30).contains(&timeout.as_secs()) && timeout.subsec_nanos() == 0, || {
            format!("the timeout of {name} is {timeout:?}: use whole seconds from 1 to 30")
        })
    }
}

impl From<&str> for Hook {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl From<String> for Hook {
    fn from(name: String) -> Self {
        Self::new(name)
    }
}
