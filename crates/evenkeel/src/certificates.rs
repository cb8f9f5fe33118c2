//! Where the serving certificate comes from.

use std::path::PathBuf;

use evenkeel_core::trust::Authority;

/// Where the serving certificate comes from. The default is a root of evenkeel's own.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Certificates {
    pub(crate) authority: Authority,
    pub(crate) outside: Option<Outside>,
}

/// Where another tool keeps a certificate. It is only ever read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Outside {
    Secret(String),
    Folder(PathBuf),
}

impl Default for Certificates {
    fn default() -> Self {
        Self { authority: Authority::Own, outside: None }
    }
}

impl Certificates {
    /// Takes over from the tool that wrote `secret`, in the operator's namespace.
    ///
    /// Its certificate is served for as long as its pods are behind the Service. Then the replicas
    /// move to a root of their own, and keep its certificate as a fallback. If the Secret does not
    /// exist, there is nothing to adopt and the replicas start with their own root.
    pub fn adopting(secret: impl Into<String>) -> Self {
        Self { authority: Authority::Adopting, outside: Some(Outside::Secret(secret.into())) }
    }

    /// Serves what cert-manager, OLM or service-ca keeps in `secret`, in the operator's namespace.
    /// That tool stays the owner of the bundles.
    pub fn from_secret(secret: impl Into<String>) -> Self {
        Self::external(Outside::Secret(secret.into()))
    }

    /// Serves the certificate and key among the files in `folder`.
    ///
    /// Prefer [`from_secret`](Self::from_secret): a mounted Secret can be 90 s late.
    pub fn from_folder(folder: impl Into<PathBuf>) -> Self {
        Self::external(Outside::Folder(folder.into()))
    }

    /// Also adds the issuer's CA to the bundles, for an issuer that has no injector of its own. The
    /// CA must be in the Secret or folder. evenkeel's own root is always injected.
    #[must_use]
    pub fn inject_bundles(mut self) -> Self {
        if let Authority::External { inject } = &mut self.authority {
            *inject = true;
        }
        self
    }

    pub(crate) fn has_own_root(&self) -> bool {
        !matches!(self.authority, Authority::External { .. })
    }

    pub(crate) fn writes_bundles(&self) -> bool {
        self.authority != Authority::External { inject: false }
    }

    pub(crate) fn outside_secret(&self) -> Option<&str> {
        match &self.outside {
            Some(Outside::Secret(name)) => Some(name),
            _ => None,
        }
    }

    fn external(outside: Outside) -> Self {
        Self { authority: Authority::External { inject: false }, outside: Some(outside) }
    }
}
