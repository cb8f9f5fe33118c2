//! Who is asked to write a `caBundle`.

use crate::object::Object;

/// The annotations by which an injector is asked to write the bundle.
pub const INJECTOR_ANNOTATIONS: [&str; 4] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "cert-manager.io/inject-apiserver-ca",
    "service.beta.openshift.io/inject-cabundle",
];

/// The annotation with which `target` asks for an injector.
pub fn injector_annotation(target: &Object) -> Option<&'static str> {
    let asks = |key: &&str| target.annotation(key).is_some_and(|value| value != "false");
    INJECTOR_ANNOTATIONS.into_iter().find(asks)
}
