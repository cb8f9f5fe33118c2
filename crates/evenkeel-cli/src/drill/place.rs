//! Where an object of the user's would be written, and which webhooks it would meet there.

use anyhow::{Context, Result};
use evenkeel_core::registration::Labels;
use evenkeel_objects::{ApiRequest, Inventory, Match, Object, Webhook};
use evenkeel_runtime::api::Address;
use kube::Client;
use kube::discovery::{self, Scope};

use crate::cluster::escape;
use crate::connection::{api_error, in_time};

/// Where an object of the user's would be written.
pub(super) struct Place<'a> {
    pub address: Address,
    object: &'a Object,
    /// As admission sees it: for a Namespace, its own name.
    namespace: &'a str,
    namespace_labels: Option<Labels>,
    versions: Vec<String>,
}

impl<'a> Place<'a> {
    /// An object that names no namespace goes into the client's.
    pub async fn of(client: &'a Client, inventory: &Inventory, object: &'a Object) -> Result<Self> {
        let api_version = object.text("/apiVersion");
        let version = api_version.rsplit('/').next().unwrap_or_default();
        let unserved = || {
            format!("the cluster does not serve the sample {} in {api_version}", object.reference())
        };
        let group = in_time(discovery::group(client, object.group())).await;
        let group = group.map_err(api_error).with_context(unserved)?;
        let mut served = group.versioned_resources(version).into_iter();
        let (resource, capabilities) =
            served.find(|(it, _)| it.kind == object.kind()).with_context(unserved)?;
        let is_namespaced = capabilities.scope == Scope::Namespaced;
        let own = Some(object.namespace()).filter(|name| !name.is_empty());
        let own = own.unwrap_or(client.default_namespace());
        let (namespace, namespace_labels) = match (is_namespaced, &*resource.plural) {
            (true, _) => (own, inventory.labels_of(own)),
            (false, "namespaces") => (object.name(), Some(object.labels("/metadata/labels"))),
            (false, _) => ("", None),
        };
        let address = Address {
            resource,
            namespace: is_namespaced.then(|| escape(own)),
            name: object.name().into(),
        };
        let versions = group.versions().map(String::from).collect();
        Ok(Self { address, object, namespace, namespace_labels, versions })
    }

    /// Whether `webhook` is sent this `operation`, when the object has these `labels`.
    pub fn matches(&self, webhook: &Webhook, operation: &str, labels: &Labels) -> Match {
        let call = ApiRequest {
            operation,
            group: self.object.group(),
            version: &self.address.resource.version,
            resource: &self.address.resource.plural,
            namespace: self.namespace,
            namespace_labels: self.namespace_labels.as_ref(),
            objects: vec![labels],
        };
        webhook
            .matches_any_version(&call, &Vec::from_iter(self.versions.iter().map(String::as_str)))
    }

    /// Whether `webhook` converts the object's kind, and that is stored in another version.
    pub fn needs_conversion_by(&self, webhook: &Webhook) -> bool {
        let mut versions = webhook.object.items("/spec/versions").iter();
        webhook.name == format!("{}.{}", self.address.resource.plural, self.object.group())
            && versions.any(|version| {
                version["name"] == self.address.resource.version && version["storage"] != true
            })
    }
}
