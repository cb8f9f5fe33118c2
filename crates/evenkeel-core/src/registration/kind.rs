//! The kinds of object that hold a `caBundle`. A new kind is a variant, and its row in the table.

use std::fmt;
use std::str::FromStr;

/// A kind of target. Its value is the index of its row.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "the table describes each")]
pub enum TargetKind {
    Mutating,
    Validating,
    Crd,
    ApiService,
}

/// All that sets one kind of target apart.
#[derive(Debug)]
pub struct KindRow {
    id: TargetKind,
    /// The API group.
    pub group: &'static str,
    /// As in an object's `kind`.
    pub name: &'static str,
    /// As in API paths and RBAC rules.
    pub resource: &'static str,
    /// As on our command line, in `crd/NAME`.
    pub short_name: &'static str,
    /// What metrics and JSON call the webhooks in it.
    pub webhook_type: &'static str,
    pub(super) layout: Layout,
}

/// Where an object keeps its entries, by JSON pointer.
#[derive(Debug)]
pub(super) enum Layout {
    /// In a list, each with a name.
    List(&'static str),
    /// It has one, which goes by the object's name, if the field at `switch` is `Webhook`.
    Single { at: &'static str, switch: &'static str },
    /// It has no webhook, and this map is like the `clientConfig` of one.
    Bare(&'static str),
}

const TABLE: &[KindRow] = &[
    KindRow {
        id: TargetKind::Mutating,
        group: "admissionregistration.k8s.io",
        name: "MutatingWebhookConfiguration",
        resource: "mutatingwebhookconfigurations",
        short_name: "mutating",
        webhook_type: "mutating",
        layout: Layout::List("/webhooks"),
    },
    KindRow {
        id: TargetKind::Validating,
        group: "admissionregistration.k8s.io",
        name: "ValidatingWebhookConfiguration",
        resource: "validatingwebhookconfigurations",
        short_name: "validating",
        webhook_type: "validating",
        layout: Layout::List("/webhooks"),
    },
    KindRow {
        id: TargetKind::Crd,
        group: "apiextensions.k8s.io",
        name: "CustomResourceDefinition",
        resource: "customresourcedefinitions",
        short_name: "crd",
        webhook_type: "conversion",
        layout: Layout::Single {
            at: "/spec/conversion/webhook",
            switch: "/spec/conversion/strategy",
        },
    },
    KindRow {
        id: TargetKind::ApiService,
        group: "apiregistration.k8s.io",
        name: "APIService",
        resource: "apiservices",
        short_name: "apiservice",
        webhook_type: "apiservice",
        layout: Layout::Bare("/spec"),
    },
];

impl TargetKind {
    /// Every kind.
    pub fn all() -> impl ExactSizeIterator<Item = Self> {
        TABLE.iter().map(|row| row.id)
    }

    /// The kinds that register webhooks. An APIService is a target only where it is named.
    pub fn with_webhooks() -> impl Iterator<Item = Self> {
        Self::all().filter(|kind| kind.has_webhooks())
    }

    /// Whether the API server sends reviews to what it points at.
    pub fn has_webhooks(self) -> bool {
        !matches!(self.row().layout, Layout::Bare(_))
    }

    /// Whether its webhooks are those of admission.
    pub fn is_admission(self) -> bool {
        matches!(self, Self::Mutating | Self::Validating)
    }

    /// The kind of target that objects of this API group and kind are, if any.
    pub fn of(group: &str, kind: &str) -> Option<Self> {
        TABLE.iter().find(|row| row.group == group && row.name == kind).map(|row| row.id)
    }

    /// Its row in the table.
    pub fn row(self) -> &'static KindRow {
        &TABLE[self as usize]
    }

    /// As in an object's `apiVersion`.
    pub fn api_version(self) -> String {
        format!("{}/v1", self.row().group)
    }
}

/// Names an object that holds a `caBundle`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "named as in Kubernetes")]
pub struct TargetId {
    pub kind: TargetKind,
    pub name: String,
}

impl TargetId {
    /// The group and version that an APIService of this name serves.
    pub fn served_api(&self) -> (&str, &str) {
        let (version, group) = self.name.split_once('.').unwrap_or_default();
        (group, version)
    }
}

impl fmt::Display for TargetId {
    /// As kubectl takes it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.row().name.to_lowercase(), self.name)
    }
}

/// Text that names no target.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum NotATarget {
    #[error("expected mutating/NAME, validating/NAME, crd/NAME or apiservice/NAME")]
    NoKind,
    #[error("the kind must be mutating, validating, crd or apiservice")]
    UnknownKind,
}

impl FromStr for TargetId {
    type Err = NotATarget;

    /// Takes what `kubectl get -o name` prints, and shorter forms.
    fn from_str(text: &str) -> Result<Self, NotATarget> {
        let (word, name) = text.split_once('/').ok_or(NotATarget::NoKind)?;
        let word = word.split('.').next().unwrap_or_default().trim_end_matches('s');
        let is_named = |row: &&KindRow| {
            [row.name, row.short_name, row.webhook_type]
                .iter()
                .any(|it| it.eq_ignore_ascii_case(word))
        };
        let row = TABLE.iter().find(is_named).ok_or(NotATarget::UnknownKind)?;
        Ok(Self { kind: row.id, name: name.into() })
    }
}

#[test]
fn each_kind_finds_its_own_row() {
    assert!(TargetKind::all().enumerate().all(|(index, kind)| kind as usize == index));
}
