//! What the tools read of a ClusterServiceVersion.

#![expect(missing_docs, reason = "named as in a CSV")]

use evenkeel_core::install::olm_bundle::TYPES;
use evenkeel_core::olm::{CSV_KIND, GROUP};
use evenkeel_core::registration::{Labels, Rule, TargetKind};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::object::{BadInput, Object};

pub const DEFINITIONS: &str = "/spec/webhookdefinitions";
pub const DEPLOYMENTS: &str = "/spec/install/spec/deployments";
pub const PERMISSIONS: &str = "/spec/install/spec/permissions";
pub const CLUSTER_PERMISSIONS: &str = "/spec/install/spec/clusterPermissions";

pub struct Csv<'a> {
    pub object: &'a Object,
    pub deployments: Vec<Deployment>,
    /// Each with the kind of object that OLM registers it in.
    pub definitions: Vec<(TargetKind, Definition)>,
    pub permissions: Vec<Permission>,
    pub cluster_permissions: Vec<Permission>,
    pub api_services: Vec<ApiService>,
    install_modes: Vec<InstallMode>,
}

#[derive(Deserialize)]
pub struct Deployment {
    pub name: String,
    #[serde(default)]
    pub label: Labels,
    pub spec: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Definition {
    #[serde(rename = "type")]
    kind: String,
    pub generate_name: String,
    #[serde(default)]
    pub deployment_name: String,
    /// The Service's port.
    #[serde(default = "https")]
    pub container_port: u16,
    target_port: Option<Value>,
    pub webhook_path: Option<String>,
    #[serde(default)]
    pub rules: Vec<Rule>,
    #[serde(default, rename = "conversionCRDs")]
    pub conversion_crds: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Permission {
    pub service_account_name: String,
    #[serde(default)]
    pub rules: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ApiService {
    pub group: String,
    pub version: String,
    pub deployment_name: String,
    pub container_port: Option<u16>,
}

#[derive(Deserialize)]
struct InstallMode {
    #[serde(rename = "type")]
    name: String,
    supported: bool,
}

/// Whether `object` is a ClusterServiceVersion.
pub fn is_a_csv(object: &Object) -> bool {
    // OLM takes a bundle's CSV whatever its group, and many have only a version there.
    object.kind() == CSV_KIND && ["", GROUP].contains(&object.group())
}

impl<'a> Csv<'a> {
    /// Fails on a field of the wrong type, and on a webhook that OLM could not register.
    pub fn read(object: &'a Object) -> Result<Self, BadInput> {
        let mut this = Self {
            object,
            deployments: object.parse(DEPLOYMENTS)?,
            definitions: Vec::new(),
            permissions: object.parse(PERMISSIONS)?,
            cluster_permissions: object.parse(CLUSTER_PERMISSIONS)?,
            api_services: object.parse("/spec/apiservicedefinitions/owned")?,
            install_modes: object.parse("/spec/installModes")?,
        };
        for (at, definition) in
            object.parse::<Vec<Definition>>(DEFINITIONS)?.into_iter().enumerate()
        {
            let refuse = |field: &str, cause: String| {
                let name = &definition.generate_name;
                object.refuse(
                    &format!("{DEFINITIONS}/{at}/{field}"),
                    format!("the webhook {name} {cause}"),
                )
            };
            let Some((kind, _)) = TYPES.iter().find(|(_, name)| *name == definition.kind) else {
                let known = TYPES.map(|(_, name)| name).join(", ");
                return Err(refuse("type", format!("has an unknown type: use one of {known}")));
            };
            if this.deployments.iter().all(|it| it.name != definition.deployment_name) {
                let cause = format!(
                    "is served by the Deployment {:?}, which the CSV lacks: correct its deploymentName",
                    definition.deployment_name
                );
                return Err(refuse("deploymentName", cause));
            }
            this.definitions.push((*kind, definition));
        }
        Ok(this)
    }

    /// Whether it can be installed in this `mode`, such as `AllNamespaces`.
    pub fn supports(&self, mode: &str) -> bool {
        self.install_modes.iter().any(|it| it.name == mode && it.supported)
    }
}

impl Definition {
    /// The pods' port, by name or by number.
    pub fn target_port(&self) -> Value {
        self.target_port.clone().unwrap_or(self.container_port.into())
    }
}

fn https() -> u16 {
    443
}
