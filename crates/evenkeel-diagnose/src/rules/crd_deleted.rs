use serde_json::json;

use crate::command::{Step, Target};
use crate::evidence::Stored;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::CrdDeleted,
    topic: Topic::Preflight,
    severity: Error,
    found_when: "A CRD belongs to the Helm release, may have objects, and is no longer in the manifests.",
    effect: "Helm deletes it, and every object of its kind.",
    reads: &[],
    check: Check::Release(check),
};

fn check(upgrade: &Upgrade) -> Vec<Note> {
    let mut notes = Vec::new();
    for crd in upgrade.removed.iter().filter(|it| it.kind() == "CustomResourceDefinition") {
        let stored = Stored::of(crd, &upgrade.seen.stored);
        let objects = match stored.and_then(|stored| stored.count) {
            Some(0) => continue,
            Some(count) => format!("its objects, of which there are {count}"),
            None => "any objects that it has".into(),
        };
        let message = format!(
            "it belongs to this Helm release and is not in the input, so Helm would delete it with {objects}"
        );
        let pointer = "/metadata/annotations/helm.sh~1resource-policy";
        let keep = Step::Patch(
            vec![Target::of(crd)],
            vec![json!({"op": "add", "path": pointer, "value": "keep"})],
        );
        let undo =
            Step::Patch(vec![Target::of(crd)], vec![json!({"op": "remove", "path": pointer})]);
        let fix = Fix::advice("put it back into the release, or first tell Helm to keep it");
        notes.push(Fault::at(crd, "", message, fix.adding(crd, keep, Some(undo))).into());
    }
    notes
}
