//! A pod's volumes, and where its containers mount them.

use serde::Deserialize;

/// One of a pod's volumes.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Volume<'a> {
    /// Its name.
    pub name: &'a str,
    /// The Secret that it shows, if it is of that type.
    pub secret: Option<SecretSource<'a>>,
    projected: Option<Projected<'a>>,
}

/// A Secret that a volume or a variable is filled from.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SecretSource<'a> {
    name: Option<&'a str>,
    secret_name: Option<&'a str>,
    /// Whether the pod can start without it.
    pub optional: bool,
    /// The keys that a volume shows, if not all.
    pub items: Vec<KeyToPath<'a>>,
}

/// A Secret's key, and the file that shows it.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "named as in Kubernetes")]
pub struct KeyToPath<'a> {
    pub key: &'a str,
    pub path: &'a str,
}

/// Where a container has a volume.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "named as in Kubernetes")]
pub struct VolumeMount<'a> {
    pub name: &'a str,
    pub mount_path: &'a str,
    pub sub_path: Option<&'a str>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Projected<'a> {
    #[serde(borrow)]
    sources: Vec<Source<'a>>,
}

/// Where a variable, a set of variables or a part of a projected volume comes from.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Source<'a> {
    #[serde(borrow, alias = "secretRef", alias = "secretKeyRef")]
    pub secret: Option<SecretSource<'a>>,
}

impl<'a> Volume<'a> {
    /// The name of its Secret, if it is of that type.
    pub fn secret_name(&self) -> Option<&'a str> {
        self.secret.as_ref()?.name()
    }

    /// Whether it gathers several sources.
    pub fn is_projected(&self) -> bool {
        self.projected.is_some()
    }

    /// The Secrets that it shows, projected or not.
    pub fn secrets(&self) -> impl Iterator<Item = &SecretSource<'a>> {
        let sources = self.projected.iter().flat_map(|projected| &projected.sources);
        sources.flat_map(|source| &source.secret).chain(&self.secret)
    }
}

impl<'a> SecretSource<'a> {
    /// The Secret's name.
    pub fn name(&self) -> Option<&'a str> {
        self.secret_name.or(self.name)
    }
}
