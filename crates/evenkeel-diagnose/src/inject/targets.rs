//! Takes out of the configurations and CRDs what would fight with the sidecar.

use super::draft::{Draft, remove};
use super::site::Site;
use crate::injector::INJECTOR_ANNOTATIONS;

const ANNOTATIONS: &str = "/metadata/annotations";

pub(super) fn clear(site: &Site<'_>, draft: &mut Draft<'_>) {
    for webhook in site.webhooks() {
        let (target, config) = (&*webhook.object, format!("{}/clientConfig", webhook.pointer));
        for key in INJECTOR_ANNOTATIONS {
            if target.at(ANNOTATIONS).get(key).is_some() {
                let value = draft.change(target, format!("removed the annotation {key}"));
                remove(value, ANNOTATIONS, key);
                if value["metadata"]["annotations"].as_object().is_some_and(|all| all.is_empty()) {
                    remove(value, "/metadata", "annotations");
                }
            }
        }
        if target.at(&config).get("caBundle").is_some() {
            remove(draft.change(target, "removed the caBundle"), &config, "caBundle");
            draft.warn(format!(
                "over a live install, this apply empties the caBundle of {}, and calls fail until \
                 the first sidecar starts. To lose none, first delete caBundle from the original \
                 manifests and run `kubectl apply set-last-applied -f` on them",
                target.reference()
            ));
        }
    }
}
