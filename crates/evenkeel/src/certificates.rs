//! Where the serving certificate comes from.

use std::path::PathBuf;

use evenkeel_core::spec::{CertificateSource, Outside};
use evenkeel_core::trust::Authority;

/// Where the serving certificate comes from. The default is a root of evenkeel's own.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Certificates(pub(crate) CertificateSource);

impl Certificates {
    /// Takes over from the tool that wrote `secret`, in the operator's namespace.
    ///
    /// Its certificate is served for as long as its pods are behind the Service. Then the replicas
    /// move to a root of their own, and keep its certificate as a fallback. If the Secret does not
    /// exist, there is nothing to adopt and the replicas start with their own root.
    pub fn adopting(secret: impl Into<String>) -> Self {
        Self(CertificateSource::adopting(secret.into()))
    }

    /// Serves what cert-manager or service-ca keeps in `secret`, in the operator's namespace. That tool
    /// stays the owner of the bundles. For OLM, make an [`OlmBundle`](crate::OlmBundle).
    pub fn from_secret(secret: impl Into<String>) -> Self {
        Self(CertificateSource::external(Outside::Secret(secret.into()), false))
    }

    /// Serves the certificate and key among the files in `folder`.
    ///
    /// Prefer [`from_secret`](Self::from_secret): a mounted Secret can be 90 s late.
    pub fn from_folder(folder: impl Into<PathBuf>) -> Self {
        Self(CertificateSource::external(Outside::Folder(folder.into()), false))
    }

    /// Also adds the issuer's CA to the bundles, for an issuer that has no injector of its own. The
    /// CA must be in the Secret or folder. evenkeel's own root is always injected.
    #[must_use]
    pub fn inject_bundles(mut self) -> Self {
        if let Authority::External { inject } = &mut self.0.authority {
            *inject = true;
        }
        self
    }
}
