//! The webhooks. This one declaration gives both the manifests and the running server.

use evenkeel::{Denial, Hub, Request, Webhooks};

use crate::widget::{v1, v1alpha1};

const MAX_REPLICAS: u32 = 10;

/// Every webhook of the operator.
pub fn webhooks() -> Webhooks {
    Webhooks::new("widget-operator")
        .convert(versions())
        .mutate("default.widgets.example.com", set_defaults)
        .validate("validate.widgets.example.com", check_replicas)
}

/// The Widget's versions.
pub fn versions() -> Hub<v1::Widget> {
    Hub::new().spoke::<v1alpha1::Widget>()
}

/// A Widget is blue unless it says otherwise.
pub async fn set_defaults(
    mut widget: v1::Widget,
    _: Request<v1::Widget>,
) -> Result<v1::Widget, Denial> {
    widget.spec.color.get_or_insert_with(|| "blue".into());
    Ok(widget)
}

/// A Widget has at most ten replicas.
pub async fn check_replicas(widget: v1::Widget, _: Request<v1::Widget>) -> Result<(), Denial> {
    if widget.spec.replicas > MAX_REPLICAS {
        return Err(Denial::field("spec.replicas", format!("must be at most {MAX_REPLICAS}")));
    }
    Ok(())
}
