//! Has Helm phase a webhook in only where that spares calls: in the upgrade that adds it.

use evenkeel_core::registration::Entry;
use serde_json::Value;

use super::template::{HAS_CLUSTER, Slots, crd_exists};
use crate::manifests::phasing::named;

/// On a configuration, the webhooks whose rules Helm has left to the replicas. It goes on leaving them,
/// since a rollback would otherwise take them away.
const LEFT: &str = "evenkeel.dev/phased-in";

/// Turns the rules of the webhooks with these `names` into slots. Returns what must come before those in the
/// template. `operator` is the name of the Deployment.
pub(super) fn fill(
    slots: &mut Slots,
    configurations: &mut [Value],
    names: &[String],
    crds: &[Value],
    operator: &str,
) -> String {
    let mut text = String::new();
    for configuration in configurations {
        let kind = configuration["kind"].as_str().unwrap_or_default().to_owned();
        let (left, mut choices) = (format!("$leftIn{kind}"), String::new());
        let name = configuration["metadata"]["name"].clone();
        for webhook in named(configuration, names) {
            let name = webhook["name"].clone();
            choices += &format!(
                "{{{{- if {} }}}}{{{{ {left} = append {left} {name} }}}}{{{{ end }}}}\n",
                is_left(webhook, crds, operator)
            );
            let rules = Value::from(webhook["rules"].to_string());
            let pipeline = format!("ternary list (fromJsonArray {rules}) (has {name} {left})");
            slots.nested(webhook, "rules", &pipeline);
        }
        if choices.is_empty() {
            continue;
        }
        let annotations = &mut configuration["metadata"]["annotations"];
        slots.nested(annotations, LEFT, &format!(r#"join "," {left}"#));
        text += &format!(
            "{{{{- {left} := list }}}}\n\
             {{{{- $live := lookup \"admissionregistration.k8s.io/v1\" {kind:?} \"\" {name} }}}}\n\
             {{{{- $names := list }}}}\n\
             {{{{- range $live.webhooks }}}}{{{{ $names = append $names .name }}}}{{{{ end }}}}\n\
             {{{{- $wereLeft := splitList \",\" (dig \"metadata\" \"annotations\" {LEFT:?} \"\" $live) }}}}\n\
             {choices}\n"
        );
    }
    text
}

/// A fresh install stays closed, and so do the objects of a CRD that is new too.
fn is_left(webhook: &Value, crds: &[Value], operator: &str) -> String {
    let name = &webhook["name"];
    let entry: Entry = serde_json::from_value(webhook.clone()).unwrap_or_default();
    let mut is_added = format!(
        r#"and (not (has {name} $names)) (lookup "apps/v1" "Deployment" .Release.Namespace {operator:?})"#
    );
    for crd in crds.iter().filter(|crd| entry.sees_new_objects_of(crd)) {
        is_added += &format!(" ({})", crd_exists(&crd["metadata"]["name"]));
    }
    format!("or (not ({HAS_CLUSTER})) (has {name} $wereLeft) ({is_added})")
}
