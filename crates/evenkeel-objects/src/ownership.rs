//! Who has written which field of a webhook, by its object's `managedFields`.

use evenkeel_core::registration::TargetKind;
use serde_json::{Value, json};

use crate::object::{Object, text};
use crate::webhook::Webhook;

/// Where an object lists its field managers.
pub const OWNERS: &str = "/metadata/managedFields";

/// How the name of a field manager starts, and the installer that it belongs to.
const RECONCILERS: [(&str, &str); 4] = [
    ("argocd", "Argo CD"),
    ("kustomize-controller", "Flux"),
    ("helm-controller", "Flux"),
    ("helm", "Helm"),
];

/// One field manager's share of one webhook.
pub struct Owner<'a> {
    /// Its place in `managedFields`.
    pub index: usize,
    /// Its name.
    pub manager: &'a str,
    /// Whether it writes by server-side apply.
    pub applies: bool,
    /// When it last wrote.
    pub time: &'a str,
    fields: &'a Value,
}

impl<'a> Owner<'a> {
    /// Those of `webhook` in `object`, which is its own or a later revision of that.
    pub fn all(webhook: &Webhook, object: &'a Object) -> Vec<Self> {
        let key = format!("k:{}", json!({"name": webhook.name}));
        let owner = |(index, entry): (usize, &'a Value)| Self {
            index,
            manager: text(&entry["manager"]),
            applies: entry["operation"] == "Apply",
            time: text(&entry["time"]),
            fields: match webhook.kind {
                TargetKind::Crd => &entry["fieldsV1"]["f:spec"]["f:conversion"]["f:webhook"],
                _ => &entry["fieldsV1"]["f:webhooks"][&key],
            },
        };
        let all = object.items(OWNERS).iter().enumerate().map(owner);
        all.filter(|owner| !owner.fields.is_null()).collect()
    }

    /// Whether it owns `field`, which is a path such as `clientConfig.caBundle`, or a part of that.
    pub fn owns(&self, field: &str) -> bool {
        !field.split('.').fold(self.fields, |within, step| &within[format!("f:{step}")]).is_null()
    }

    /// Whether it has written the webhook itself, and not just some field of it.
    pub fn has_installed(&self) -> bool {
        self.owns("admissionReviewVersions") || self.owns("conversionReviewVersions")
    }

    /// Its fields, with those of `clientConfig` one by one.
    pub fn fields(&self) -> Vec<String> {
        let names = |within: &'a Value| {
            within.as_object().into_iter().flatten().filter_map(|(key, _)| key.strip_prefix("f:"))
        };
        let outer = names(self.fields).filter(|name| !["name", "clientConfig"].contains(name));
        let inner = names(&self.fields["f:clientConfig"]).map(|it| format!("clientConfig.{it}"));
        outer.map(str::to_owned).chain(inner).collect()
    }
}

impl Object {
    /// The installer that puts back whatever is changed by hand, or that stops at the conflict.
    pub fn reconciler(&self) -> Option<&'static str> {
        let managers = || self.items(OWNERS).iter().map(|entry| text(&entry["manager"]));
        let mut known = RECONCILERS.into_iter();
        known.find(|(prefix, _)| managers().any(|it| it.starts_with(prefix))).map(|(_, name)| name)
    }
}
