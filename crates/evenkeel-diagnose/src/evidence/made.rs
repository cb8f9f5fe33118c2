//! The made-up object of one resource, for one webhook in a cluster.

use evenkeel_core::review::specimen::{Specimen, Subject};
use evenkeel_objects::{EXAMPLE, EXAMPLE_IS_VALID, Inventory, NAME_LABEL, Resource, Webhook};

pub(crate) struct Made {
    pub specimen: Specimen,
    /// Whether it is known to be valid. Otherwise only the API server may be shown it.
    pub is_valid: bool,
}

impl Made {
    /// An object of `resource` that the webhook's selectors take.
    pub fn of(resource: &Resource, webhook: &Webhook, inventory: &Inventory) -> Option<Self> {
        let mut labels = webhook.entry.object_selector.example();
        let mut namespace = String::new();
        if resource.namespaced {
            namespace = namespace_for(webhook, inventory)?;
        } else if resource.name == "namespaces" {
            labels.extend(webhook.entry.namespace_selector.example());
        }
        let made = Self::anywhere(resource, inventory)?;
        Some(Self { specimen: made.specimen.placed(&namespace, labels), ..made })
    }

    fn anywhere(resource: &Resource, inventory: &Inventory) -> Option<Self> {
        let subject = Subject {
            group: resource.group.clone(),
            version: resource.version.clone(),
            resource: resource.name.clone(),
            kind: resource.kind.clone(),
            is_namespaced: resource.namespaced,
        };
        let name = format!("{}.{}", resource.name, resource.group);
        let Some(crd) = inventory.crds.iter().find(|crd| crd.name() == name) else {
            return Some(Self { specimen: Specimen::of_built_in(&subject)?, is_valid: true });
        };
        let version =
            crd.items("/spec/versions").iter().find(|it| it["name"] == resource.version)?;
        let specimen = Specimen::new(subject, version[EXAMPLE].as_object()?.clone());
        Some(Self { specimen, is_valid: version[EXAMPLE_IS_VALID] == true })
    }
}

/// A namespace that the webhook's selector takes, and where objects can still be made.
fn namespace_for(webhook: &Webhook, inventory: &Inventory) -> Option<String> {
    let selector = &webhook.entry.namespace_selector;
    if inventory.all("Namespace", "").next().is_none() {
        return Some(selector.example().remove(NAME_LABEL).unwrap_or("default".into()));
    }
    let open = inventory.all("Namespace", "").filter(|namespace| {
        namespace.at("/metadata/deletionTimestamp").is_null()
            && selector.selects(&namespace.labels("/metadata/labels"))
    });
    // Many webhooks pass over the system's namespaces in their own code.
    let best = open.min_by_key(|it| (it.name() != "default", it.name().starts_with("kube-")));
    best.map(|namespace| namespace.name().into())
}
