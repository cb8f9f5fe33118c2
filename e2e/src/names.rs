//! What the example's objects are called.

/// The operator's namespace.
pub const NAMESPACE: &str = "widgets";
/// The name of the operator, its Service and its ServiceAccount.
pub const NAME: &str = "widget-operator";
/// The image in the manifests.
pub const IMAGE: &str = "evenkeel.invalid/widget-operator:1";
/// The API path of the root Secret.
pub const SECRET: &str = "/api/v1/namespaces/widgets/secrets/widget-operator-root";
/// The API path of the mutating configuration.
pub const MUTATING: &str =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/widget-operator";
/// The API path of the validating configuration.
pub const VALIDATING: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/widget-operator";
/// The API path of the CRD.
pub const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.com";
/// Every object with a bundle.
pub const TARGETS: [&str; 3] = [MUTATING, VALIDATING, CRD];
