//! What a NetworkPolicy lets in.

use evenkeel_core::registration::{Labels, Selector};
use serde::Deserialize;
use serde_json::Value;

use crate::object::{BadInput, Object, with_nulls};
use crate::pod::PortRef;

/// A NetworkPolicy.
#[derive(Debug, Clone)]
pub struct NetworkPolicy<'a> {
    /// The object.
    pub object: &'a Object,
    /// What it lets in.
    pub ingress: Vec<IngressRule<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec<'a> {
    #[serde(borrow, deserialize_with = "with_nulls")]
    ingress: Vec<IngressRule<'a>>,
}

/// One way in.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct IngressRule<'a> {
    /// The peers that may use it. With none, all may.
    pub from: Vec<Value>,
    #[serde(borrow, deserialize_with = "with_nulls")]
    ports: Vec<PortRange<'a>>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PortRange<'a> {
    protocol: Option<&'a str>,
    port: Option<PortRef<'a>>,
    end_port: Option<u16>,
}

impl<'a> NetworkPolicy<'a> {
    /// Reads `object`, or names the field that has the wrong type.
    pub fn read(object: &'a Object) -> Result<Self, BadInput> {
        let Spec { ingress } = object.parse("/spec")?;
        Ok(Self { object, ingress })
    }

    /// Whether the policy in `object` limits what reaches the pods with these labels.
    pub fn isolates(object: &Object, labels: &Labels) -> bool {
        let types = object.items("/spec/policyTypes");
        let selector = object.at("/spec/podSelector");
        (types.is_empty() || types.contains(&"Ingress".into()))
            && (selector.is_null() || Selector::in_json_selects(selector, labels))
    }
}

impl IngressRule<'_> {
    /// Whether it covers a TCP port by this number, or by this name.
    pub fn covers(&self, target: PortRef<'_>) -> bool {
        let covers = |range: &PortRange<'_>| match (range.port, target) {
            (None, _) => true,
            (Some(PortRef::Number(start)), PortRef::Number(number)) => {
                (start..=range.end_port.unwrap_or(start)).contains(&number)
            }
            (Some(port), _) => port == target,
        };
        let mut tcp = self.ports.iter().filter(|it| it.protocol.is_none_or(|it| it == "TCP"));
        self.ports.is_empty() || tcp.any(covers)
    }
}
