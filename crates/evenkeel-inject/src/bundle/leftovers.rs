//! What an earlier run has left in a bundle whose CSV has since been generated again.

use evenkeel_core::guard;
use evenkeel_core::install::olm_bundle;
use evenkeel_objects::olm::Csv;
use evenkeel_objects::{Object, added_name, items};

use super::revision::Revision;

/// Whether `object` is a sidecar's Role or binding, and the CSV has no sidecar.
pub(super) fn is_stale_access(object: &Object, csv: &Csv<'_>) -> bool {
    let mut pods = csv.deployments.iter().filter_map(|it| it.spec.get("template"));
    let has_a_sidecar = pods
        .any(|pod| items(&pod["spec"]["initContainers"]).iter().any(|it| it["name"] == "evenkeel"));
    ["Role", "RoleBinding"].contains(&object.kind())
        && object.name().ends_with(&added_name(""))
        && !has_a_sidecar
}

/// For a bundle that gets no sidecar. Nothing would lift its barriers.
pub(super) fn clear(csv: &Csv<'_>, revision: &mut Revision<'_>) {
    if csv.definitions.iter().any(|(_, it)| it.generate_name == guard::NAME) {
        return;
    }
    for (original, value) in revision.originals.iter().zip(&mut revision.values) {
        let name = original.reference();
        if is_stale_access(original, csv) {
            revision.warnings.push(format!("{name} is of a sidecar that has gone: delete it"));
        } else if original.kind() == "CustomResourceDefinition" && olm_bundle::release(value) {
            revision.notes.push(format!("{name}: removed what was there for a sidecar"));
        }
    }
}
