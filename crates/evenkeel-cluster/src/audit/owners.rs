//! Finds the template that a pod was made of. In a rollout that is not its workload's present one.

use anyhow::{Context, Result};
use evenkeel_objects::{Catalog, Kind, Object, Update, text};
use kube::Client;
use serde_json::Value;

use crate::api::get_object;
use crate::snapshot::path_of;

const REVISION_LABEL: &str = "controller-revision-hash";

/// What pods have in common that were made of one template.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Origin {
    pub namespace: String,
    /// Their controller's kind. A pod with no template that we can find has none, and stands alone.
    pub kind: Option<&'static Kind>,
    /// The controller's name, or else the pod's.
    pub name: String,
    uid: String,
    /// The ControllerRevision that holds the template, for a kind that keeps those.
    revision: Option<String>,
}

/// Reads owners.
pub(super) struct Owners<'a> {
    pub client: &'a Client,
    pub catalog: &'a Catalog,
}

impl Origin {
    pub fn of(pod: &Object) -> Self {
        let Some((kind, owner)) = controller_of(pod) else {
            return Self::alone(pod.namespace(), pod.name());
        };
        let name = text(&owner["name"]);
        let label = pod.at("/metadata/labels")[REVISION_LABEL].as_str();
        let revision = match kind.update() {
            Some(Update::InTurn) => label.map(Into::into),
            Some(Update::OnEachNode) => label.map(|hash| format!("{name}-{hash}")),
            _ => None,
        };
        let uid = text(&owner["uid"]).into();
        Self {
            namespace: pod.namespace().into(),
            kind: Some(kind),
            name: name.into(),
            uid,
            revision,
        }
    }

    pub fn alone(namespace: &str, pod: &str) -> Self {
        Self {
            namespace: namespace.into(),
            kind: None,
            name: pod.into(),
            uid: String::new(),
            revision: None,
        }
    }

    /// As `kind/name`.
    pub fn reference(&self) -> String {
        format!("{}/{}", self.kind.map_or("pod".into(), |kind| kind.name.to_lowercase()), self.name)
    }
}

impl Owners<'_> {
    /// The controller and the template of `origin`, unless either is gone.
    pub async fn template_of(
        &self,
        origin: &Origin,
        kind: &Kind,
    ) -> Result<Option<(Object, Value)>> {
        let owner = self.get(kind.api_version, kind.name, &origin.namespace, &origin.name).await?;
        let Some(owner) = owner.filter(|it| it.text("/metadata/uid") == origin.uid) else {
            return Ok(None);
        };
        let template = match &origin.revision {
            Some(name) => {
                let revision =
                    self.get("apps/v1", "ControllerRevision", &origin.namespace, name).await?;
                revision.unwrap_or_default().at("/data/spec/template").clone()
            }
            None => owner.at(kind.pods.map_or("", |pods| pods.template)).clone(),
        };
        Ok(template["spec"].is_object().then_some((owner, template)))
    }

    /// The workload to restart: a ReplicaSet's Deployment, and otherwise `owner` itself.
    pub async fn workload_of(&self, owner: Object) -> Object {
        let Some((kind, above)) = controller_of(&owner).filter(|_| owner.belongs_to_a_workload())
        else {
            return owner;
        };
        let above =
            self.get(kind.api_version, kind.name, owner.namespace(), text(&above["name"])).await;
        above.ok().flatten().unwrap_or(owner)
    }

    pub async fn get(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Object>> {
        let resource = self
            .catalog
            .find(api_version, kind)
            .with_context(|| format!("{kind} is not served"))?;
        get_object(self.client, &path_of(resource, namespace, Some(name))).await
    }
}

/// The reference to the controller of `object`, if that is of a kind that makes pods of a template.
fn controller_of(object: &Object) -> Option<(&'static Kind, &Value)> {
    let owner =
        object.items("/metadata/ownerReferences").iter().find(|it| it["controller"] == true)?;
    let group = text(&owner["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
    let kind = Kind::of(group, text(&owner["kind"]))?;
    kind.pods.is_some_and(|pods| !pods.template.is_empty()).then_some((kind, owner))
}
