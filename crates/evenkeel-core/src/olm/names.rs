//! The names that OLM gives to things, and ours beside them.

/// The API group of OLM's kinds.
pub const GROUP: &str = "operators.coreos.com";
/// The version of a CSV in that group.
pub const CSV_VERSION: &str = "v1alpha1";
/// The kind of a CSV.
pub const CSV_KIND: &str = "ClusterServiceVersion";
/// The resource of a CSV.
pub const CSV_RESOURCE: &str = "clusterserviceversions";

/// On a webhook configuration or a Service that OLM has made, the name of its CSV.
pub const OWNER_LABEL: &str = "olm.owner";
/// The field manager of OLM's writes to a CRD's conversion.
pub const FIELD_MANAGER: &str = "olm";

/// On a CRD, the Service whose replicas guard it. A CSV has no `matchConditions`, so the guard selects
/// its CRDs by this label.
pub const GUARD_LABEL: &str = "evenkeel.dev/guarded-by";

/// The Service that OLM makes for a Deployment's webhooks.
pub fn service_of(deployment: &str) -> String {
    format!("{deployment}-service")
}

/// The Secret in which OLM keeps a Service's certificate.
pub fn secret_of(service: &str) -> String {
    format!("{service}-cert")
}
