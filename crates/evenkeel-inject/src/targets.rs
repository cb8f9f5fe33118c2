//! Takes out of the configurations and CRDs what would fight with the sidecar.

use evenkeel_core::registration::TargetKind;
use evenkeel_objects::INJECTOR_ANNOTATIONS;

use crate::draft::{Draft, remove};
use crate::issuer::carries_a_ca;
use crate::site::Site;

const ANNOTATIONS: &str = "/metadata/annotations";

pub(crate) fn clear(site: &Site<'_>, draft: &mut Draft<'_>) {
    for webhook in site.webhooks() {
        let target = &*webhook.object;
        let config = format!("{}/clientConfig", webhook.pointer);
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

/// For mode `follow` over what may be an install in mode `own`, whose pods need their root in the
/// live bundles until they have gone.
pub(crate) fn hand_back(site: &Site<'_>, draft: &mut Draft<'_>) {
    for webhook in site.webhooks() {
        let target = &*webhook.object;
        let config = format!("{}/clientConfig", webhook.pointer);
        if carries_a_ca(webhook) {
            draft.warn(format!(
                "{} sets its caBundle, so over an install in mode own, calls fail until the old \
                 sidecars notice: there, roll out the output of --keep-issuer first",
                target.reference()
            ));
        } else if webhook.kind != TargetKind::Crd && target.at(&config).get("caBundle").is_some() {
            // The API server itself keeps a placeholder from replacing a CRD's bundle.
            remove(draft.change(target, "removed the placeholder caBundle"), &config, "caBundle");
        }
    }
}
