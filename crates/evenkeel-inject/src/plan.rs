//! The steps of an injection, in order.

use std::sync::Arc;

use evenkeel_core::install::steering;
use evenkeel_objects::{Installer, Inventory, Object, Update};

use crate::choice::{Choice, choose};
use crate::draft::{Draft, Injection, Refusal, Refusals, set};
use crate::group::Group;
use crate::hook::HOST_ON_A_NODE;
use crate::links::Links;
use crate::mode::Mode;
use crate::options::Options;
use crate::sidecar::Sidecar;
use crate::site::{Application, Site};
use crate::{
    access, autoscaler, chart, client_auth, evictions, issuer, istio, limit_range, mesh,
    overwrites, ports, rerun, routing, secrets, targets, template, tuning, without_sidecar,
};

/// Plans the injection into `objects`, of which `inventory` was made.
pub fn plan(
    options: &Options,
    objects: &[Arc<Object>],
    inventory: &Inventory,
) -> Result<Injection, Refusals> {
    let mut draft = Draft::new(objects);
    let links = Links::new(objects, inventory);
    let groups = Group::all(options, &links, &mut draft)?;
    let is_a_rerun = groups.iter().any(|group| rerun::mode_so_far(group).is_some());
    Refusals::unless_empty(secrets::check_flags(options, &groups, is_a_rerun))?;
    let mut applications = groups.iter().flat_map(Group::applications);
    if options.client_auth && !applications.any(|it| client_auth::demand(it).is_some()) {
        let cause =
            "no application has a flag or variable for its callers' CA: leave out --client-auth";
        return Err(Refusal::of_input(cause.into()).into());
    }
    let mut refusals = Vec::new();
    for (group, choice) in groups.iter().zip(choose(options, inventory, &groups)?) {
        if let Err(Refusals(more)) = protect(options, group, &choice, &mut draft) {
            refusals.extend(more);
        }
    }
    Refusals::unless_empty(refusals)?;
    routing::warn_of_unready_pods(inventory, &mut draft);
    if !options.is_for_helm() {
        chart::warn_of_hooks(objects, &mut draft);
    }
    if options.installer == Some(Installer::Kubectl) {
        chart::warn_of_a_release(&groups, &mut draft);
    }
    let injection = draft.finish();
    overwrites::refuse(objects, &injection.edits)?;
    Ok(injection)
}

fn protect(
    options: &Options,
    group: &Group<'_>,
    choice: &Choice,
    draft: &mut Draft<'_>,
) -> Result<(), Refusals> {
    let Choice { mode, reason, sidecars, passes_over_own } = choice;
    for Application { workload, tuning, .. } in group.members() {
        let name = workload.object.reference();
        let since = reason.as_ref().map(|reason| format!(", since {reason}")).unwrap_or_default();
        // Under Helm, a warning is all that the user sees.
        if options.is_for_helm() && *mode == Mode::Pod && group.asked != Mode::Pod {
            draft.warn(format!("{name}: mode {mode}{since}"));
        } else {
            draft.explain(workload.object, format!("mode {mode}{since}"));
        }
        let own =
            group.sites.iter().zip(sidecars).filter(|(site, _)| site.runs_in(workload.object));
        let sidecars =
            String::from_iter(own.map(|(_, sidecar)| format!(", {}", sidecar.summary())));
        draft.summarize(workload.object, format_args!("mode {mode}{sidecars}"));
        tuning::warn_of_unknown_annotations(workload, draft);
        if tuning.budget == Some(false) {
            evictions::check_no_budget(&group.sites[0], workload)?;
        }
        if *mode == Mode::Own && reason.is_some() {
            draft.warn(format!(
                "{name}: mode own lets its account patch its webhook configurations: if something \
                 outside this input issues its certificate, say --secret NAME"
            ));
        }
    }
    warn_of_gaps(group, draft);
    if *mode == Mode::Pod {
        return Ok(without_sidecar::protect(group, draft)?);
    }
    if *mode == Mode::Own {
        group.sites.iter().for_each(|site| targets::clear(site, draft));
    } else if *passes_over_own {
        group.sites.iter().for_each(|site| targets::hand_back(site, draft));
    }
    if sidecars.is_empty() {
        return Ok(rerun::refresh(options, group, *mode, draft)?);
    }
    let each = || group.sites.iter().zip(sidecars);
    Refusals::unless_empty(each().flat_map(|(site, it)| template::clashes(site, it)))?;
    Refusals::unless_empty(each().filter_map(|(site, it)| secrets::hashed_later(site, it)))?;
    for (site, sidecar) in each() {
        add_sidecar(options, site, sidecar, draft);
    }
    for (site, sidecar) in each() {
        for application in &site.applications {
            template::hold_the_rest(&application.workload, sidecar.ports.health, draft);
        }
    }
    for member in group.members() {
        adapt_to_sidecars(&group.sites[0], member, draft)?;
    }
    access::grant(group, sidecars, draft)
}

/// What a workload needs once, however many sidecars it has.
fn adapt_to_sidecars(
    site: &Site<'_>,
    member: &Application<'_>,
    draft: &mut Draft<'_>,
) -> Result<(), Refusal> {
    let Application { workload, tuning, .. } = member;
    limit_range::check(site, workload, draft)?;
    template::lengthen_grace(workload, tuning.drain_seconds(workload), draft);
    if workload.spec.host_network {
        let what = format!("its preStop hooks call {HOST_ON_A_NODE}, as hostNetwork needs");
        draft.change(workload.object, what);
    }
    template::keep_restarts_quick(workload, draft);
    template::add_pull_secrets(site, workload, &tuning.pull_secrets, draft);
    istio::keep_proxy(workload, tuning.drain_seconds(workload).min(istio::LONGEST_STAY), draft);
    if tuning.steer {
        let changed = draft.change(workload.object, "its replicas steer");
        set(
            changed,
            &format!("{}/metadata/labels", workload.template),
            steering::POD_LABEL,
            "true",
        );
    }
    evictions::declare_volumes(workload, draft);
    let scaler = site.inventory.scaler_of(workload, site.namespace());
    if let Some(scaler) = scaler {
        autoscaler::leave_out_sidecars(scaler, workload, draft)?;
    }
    autoscaler::exempt_sidecars(site, workload, draft)?;
    let may_have_several = workload.replicas > Some(1) || scaler.is_some();
    if tuning.budget.unwrap_or(may_have_several) {
        evictions::add_budget(site, workload, draft)?;
    }
    Ok(())
}

fn add_sidecar(options: &Options, site: &Site<'_>, sidecar: &Sidecar, draft: &mut Draft<'_>) {
    let config = &sidecar.config;
    let follows = config.follows_application();
    let may_be_live = issuer::may_be_live(options, site, follows);
    if may_be_live && !follows && config.adopt.is_none() && config.follow.is_none() {
        draft.warn(format!(
            "there is no Secret to adopt for service {}, so over a live install its old pods are \
             trusted only while their CA stays in the caBundle",
            site.routes[0].reference
        ));
    }
    routing::point_at_sidecar(site, sidecar, may_be_live, draft);
    for (at, application) in site.applications.iter().enumerate() {
        if follows {
            let secrets = config.tls_secrets.join(" or secret/");
            let port = application.port;
            let what = format!("the key for port {port} is taken to be in secret/{secrets}");
            draft.explain(application.object(), what);
        }
        ports::explain(site, application, sidecar.ports.webhook, draft);
        template::add_sidecar(options, site, sidecar, at, draft);
        mesh::exempt(site, application, sidecar, draft);
        istio::bypass_proxy(&application.workload, sidecar.ports.health, draft);
    }
}

/// A drain needs a successor to hand over to. A strategy that leaves none stays all the same: no
/// default does that, so the chart may have a reason, such as a singleton.
fn warn_of_gaps(group: &Group<'_>, draft: &mut Draft<'_>) {
    let site = &group.sites[0];
    for Application { workload, .. } in group.members() {
        let name = workload.object.reference();
        let replicas = site.inventory.least_replicas(workload, site.namespace());
        if let Some(gap) = replicas.and_then(|replicas| workload.rollout_gap(replicas)) {
            draft.warn(format!(
                "{name}: {gap}, and that stays, so every rollout fails calls from when the old pods \
                 stop until a new one is Ready: if old and new may run at once, use RollingUpdate \
                 with maxUnavailable: 0"
            ));
        } else if workload.object.text("/spec/updateStrategy/type") == "OnDelete" {
            draft.warn(format!(
                "{name}: no rollout replaces its pods: after each apply, delete them one at a time"
            ));
        } else if workload.kind.update() == Some(Update::InTurn) && replicas == Some(1) {
            draft.warn(format!(
                "{name}: its only pod is replaced after it has gone: run at least two"
            ));
        }
    }
}
