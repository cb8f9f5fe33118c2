//! A CRD, as far as its versions go.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::schema::Schema;

/// A CRD.
#[derive(Debug)]
#[expect(missing_docs, reason = "named as in a CRD")]
pub struct Definition {
    pub name: String,
    /// It is empty unless the CRD comes from a cluster.
    pub uid: String,
    pub group: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    pub versions: Vec<Version>,
    pub stored_versions: Vec<String>,
    storage: usize,
}

/// One version of a CRD.
#[derive(Debug)]
#[expect(missing_docs, reason = "named as in a CRD")]
pub struct Version {
    pub name: String,
    pub api_version: String,
    pub served: bool,
    pub schema: Schema,
    /// Whether it has the subresource `status`, which then takes a right of its own to write.
    pub protects_status: bool,
}

/// A CRD that the API server would not take.
#[derive(Debug, thiserror::Error)]
#[error("cannot read the CRD {name}: {cause}")]
pub struct BadDefinition {
    name: String,
    cause: String,
}

impl Definition {
    /// Reads a CRD.
    pub fn read(crd: &Value) -> Result<Self, BadDefinition> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (spec, plural) = (&crd["spec"], text(&crd["spec"]["names"]["plural"]));
        let (group, listed) = (text(&spec["group"]), spec["versions"].as_array());
        let name = format!("{plural}.{group}");
        let bad = |cause: String| BadDefinition { name: name.clone(), cause };
        let mut versions = Vec::new();
        for version in listed.into_iter().flatten() {
            let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
            let schema = version["schema"].get("openAPIV3Schema").unwrap_or(&open);
            let schema = Schema::deserialize(schema).map_err(|error| bad(error.to_string()))?;
            let (name, served) = (text(&version["name"]), version["served"] == true);
            let protects_status = version["subresources"]["status"].is_object();
            versions
                .push(Version { protects_status, ..Version::new(&group, &name, schema, served) });
        }
        let storage =
            listed.and_then(|all| all.iter().position(|version| version["storage"] == true));
        Ok(Self {
            storage: storage.ok_or_else(|| bad("it has no storage version".into()))?,
            stored_versions: Deserialize::deserialize(&crd["status"]["storedVersions"])
                .unwrap_or_default(),
            uid: text(&crd["metadata"]["uid"]),
            kind: text(&spec["names"]["kind"]),
            namespaced: spec["scope"] != "Cluster",
            name,
            group,
            plural,
            versions,
        })
    }

    /// The version in which objects are stored.
    pub fn storage(&self) -> &Version {
        &self.versions[self.storage]
    }

    /// The version with this name, or this `apiVersion`.
    pub fn version(&self, name: &str) -> Option<&Version> {
        self.versions.iter().find(|version| version.name == name || version.api_version == name)
    }

    /// The versions that objects pass through: those that are served or stored.
    pub fn in_use(&self) -> impl Iterator<Item = &Version> {
        self.versions.iter().filter(|version| version.served || self.is_stored(version))
    }

    /// Whether an object may be stored in `version`.
    pub fn is_stored(&self, version: &Version) -> bool {
        version.name == self.storage().name || self.stored_versions.contains(&version.name)
    }
}

impl Version {
    /// A version whose objects have this `schema`.
    pub fn new(group: &str, name: &str, schema: Schema, served: bool) -> Self {
        let mut schema = Schema { is_resource: true, ..schema };
        schema.open_items();
        let api_version = format!("{group}/{name}");
        Self { name: name.into(), api_version, served, schema, protects_status: false }
    }
}
