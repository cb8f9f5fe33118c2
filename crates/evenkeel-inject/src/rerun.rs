//! A run over what an earlier one printed. Of its sidecars only the image can change, since what that
//! run replaced is gone.

use std::collections::BTreeMap;

use evenkeel_core::install::container::STEER;
use evenkeel_objects::{args, items, port_of};
use evenkeel_sidecar::Config;
use serde_json::Value;

use crate::container::as_text;
use crate::draft::{Draft, Refusal, refusal, set};
use crate::group::Group;
use crate::mode::Mode;
use crate::options::Options;
use crate::site::Site;
use crate::tuning::{Tuning, by_resource};
use crate::{autoscaler, routing, secrets};

/// The mode of the sidecars that `group` has already, if it has any.
pub(crate) fn mode_so_far(group: &Group<'_>) -> Option<Mode> {
    let (_, sidecar) = group.applications().flat_map(|it| it.workload.sidecars()).next()?;
    let follows = args(sidecar).iter().any(|arg| arg.starts_with("--tls-secret="));
    Some(if follows { Mode::Follow } else { Mode::Own })
}

pub(crate) fn refresh(
    options: &Options,
    group: &Group<'_>,
    mode: Mode,
    draft: &mut Draft<'_>,
) -> Result<(), Refusal> {
    for (at, site) in group.sites.iter().enumerate() {
        for application in &site.applications {
            let object = application.object();
            let is_in_front =
                |(_, it): &(String, &Value)| port_of(it, "readinessProbe") == application.port;
            let found = application.workload.sidecars().find(is_in_front).filter(|(_, sidecar)| {
                [Mode::Auto, mode].contains(&group.asked)
                    && is_as_asked(options, site, mode, sidecar)
                    && is_tuned(&application.tuning, application.workload.pod(), sidecar)
                    && (at > 0 || has_ports_as_asked(options, sidecar))
            });
            let Some((pointer, sidecar)) = found else {
                let cause = "its Service was injected for other webhooks, workloads or flags: run \
                             inject on the original manifests";
                return Err(refusal(object, &application.workload.pod_pointer(), cause));
            };
            if sidecar["image"] != application.image(options) {
                let value = draft.change(object, "changed the sidecar's image");
                set(value, &pointer, "image", application.image(options));
            }
            autoscaler::exempt_sidecars(site, &application.workload, draft)?;
            if let Some(behind) = upstream_port(sidecar) {
                routing::open_added_policies(site, application, behind, draft);
            }
        }
    }
    Ok(())
}

fn upstream_port(sidecar: &Value) -> Option<u16> {
    let upstream = args(sidecar).into_iter().find_map(|arg| arg.strip_prefix("--upstream="))?;
    upstream.parse::<http::Uri>().ok()?.port_u16()
}

/// A flag that is left out asks for nothing.
fn is_as_asked(options: &Options, site: &Site<'_>, mode: Mode, sidecar: &Value) -> bool {
    let args = args(sidecar);
    let has = |flag: String| args.contains(&flag.as_str());
    let has_any = |start: &str| args.iter().any(|arg| arg.starts_with(start));
    let knows =
        |target| has(Config::target_flag(target)) || has(format!("--crd-guard={}", target.name));
    let has_trust = match mode {
        Mode::Own => site.targets().iter().all(knows),
        _ => secrets::named(options, site).iter().all(|name| has(format!("--tls-secret={name}"))),
    };
    has_trust
        && site.routes.iter().all(|route| has(format!("--service={}", route.reference.name)))
        && (!options.keep_issuer || has_any("--follow=") || mode == Mode::Follow)
        && (!options.plain_http || has_any("--upstream=http:") || mode == Mode::Follow)
}

fn is_tuned(tuning: &Tuning, pod: &Value, sidecar: &Value) -> bool {
    let has_amounts = |field: &str, amounts| {
        let given = &sidecar["resources"][field];
        by_resource(amounts).iter().all(|(resource, it)| given[resource] == **it)
    };
    let variable = |name: &str| items(&sidecar["env"]).iter().find(|it| it["name"] == name);
    let asked = BTreeMap::from_iter(tuning.env.iter().map(|it| (&it.name, as_text(&it.value))));
    let has_secret =
        |name: &String| items(&pod["imagePullSecrets"]).iter().any(|it| it["name"] == **name);
    has_amounts("requests", &tuning.requests)
        && has_amounts("limits", &tuning.limits)
        && asked.iter().all(|(name, value)| variable(name).is_some_and(|it| it["value"] == **value))
        && tuning.pull_secrets.iter().all(has_secret)
        && (!tuning.steer || variable(STEER).is_some())
        && tuning.check_route.is_none_or(|asked| asked == args(sidecar).contains(&"--check-route"))
}

fn has_ports_as_asked(options: &Options, sidecar: &Value) -> bool {
    options.port.is_none_or(|port| port_of(sidecar, "readinessProbe") == port)
        && options.health_port.is_none_or(|port| port_of(sidecar, "livenessProbe") == port)
}
