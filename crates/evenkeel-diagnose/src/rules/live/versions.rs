//! Versions in which a CRD may still have objects stored.

use evenkeel_objects::Object;

use crate::command::Step;
use crate::finding::Severity::Warning;
use crate::finding::{Code, Finding, waives};
use crate::fix::Fix;

pub(super) fn check(crd: &Object) -> Vec<Finding> {
    let (mut findings, target) = (Vec::new(), format!("crd/{}", crd.name()));
    for (index, version) in crd.items("/spec/versions").iter().enumerate() {
        let (name, field) = (&version["name"], format!("/spec/versions/{index}/served"));
        if !crd.items("/status/storedVersions").contains(name) {
            continue;
        }
        let (code, state, fix) = if version["served"] == false {
            let advice = format!(
                "serve it again with this command, so that losses can be seen, and run evenkeel migrate {target}"
            );
            let fix = Fix::advice(advice).setting(crd, &field, true.into());
            (Code::UnservedStoredVersion, "served", fix)
        } else if version["storage"] != true {
            let advice =
                "rewrite every object, and only then take the version out of status.storedVersions";
            let command = Some(Step::Own(vec!["migrate".into(), target.clone()]).into());
            (Code::OldStoredVersion, "the storage version", Fix { command, ..Fix::advice(advice) })
        } else {
            continue;
        };
        let message = format!(
            "objects may still be stored as {name}, which is no longer {state}, so an upgrade that \
             drops it is refused or strands them"
        );
        if !waives(crd, code) {
            findings.push(Finding::at(crd, &field, Warning, code, message, fix));
        }
    }
    findings
}
