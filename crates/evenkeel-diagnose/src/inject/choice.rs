//! Decides each group's mode, and plans its sidecars. Nothing is changed yet.

use std::collections::BTreeSet;
use std::sync::Arc;

use evenkeel_core::install::container::Ports;
use evenkeel_sidecar::Config;

use super::client_auth::ClientAuth;
use super::draft::{Refusal, Refusals};
use super::group::Group;
use super::hook::Hook;
use super::mount::Mount;
use super::options::{Consumer, Mode, Options};
use super::sidecar::{Ordinal, Sidecar};
use super::site::Site;
use super::{dependents, hazards, mount, obstacles, ports, rerun, secrets, sidecar};
use crate::hosting::Workload;
use crate::inventory::Inventory;
use crate::object::Object;
use crate::webhook::Webhook;

/// What one group gets.
pub(super) struct Choice {
    pub mode: Mode,
    /// Why it gets no other, if it had the choice.
    pub reason: Option<String>,
    /// One for each site. There are none in mode `pod`, or if they are there already.
    pub sidecars: Vec<Sidecar>,
}

impl Choice {
    fn no_sidecar(unfit: &Refusals) -> Self {
        let reason = Some(format!("no sidecar fits {}", unfit.first_cause()));
        Self { mode: Mode::Pod, reason, sidecars: Vec::new() }
    }
}

struct Chooser<'a> {
    options: &'a Options,
    objects: &'a [Arc<Object>],
    /// The webhooks that get no bundle from a sidecar.
    unowned: Vec<&'a Webhook>,
    /// The ports that pods with the node's network have.
    on_nodes: BTreeSet<u16>,
}

/// A choice for each of `groups`.
pub(super) fn choose<'a>(
    options: &'a Options,
    objects: &'a [Arc<Object>],
    inventory: &'a Inventory,
    groups: &[Group<'a>],
) -> Result<Vec<Choice>, Refusals> {
    let mut owning = Vec::from_iter(groups);
    // A group that leaves its trust to an injector can keep another from taking that injector away.
    loop {
        let is_owned = |webhook: &Webhook| {
            owning.iter().flat_map(|it| it.webhooks()).any(|it| std::ptr::eq(it, webhook))
        };
        let unowned = inventory.webhooks.iter().filter(|webhook| !is_owned(webhook)).collect();
        let mut chooser =
            Chooser { options, objects, unowned, on_nodes: ports_on_nodes(inventory, groups) };
        let (mut choices, mut refusals) = (Vec::new(), Vec::new());
        for group in groups {
            match chooser.choose(group) {
                Ok(choice) => choices.push(choice),
                Err(Refusals(more)) => refusals.extend(more),
            }
        }
        Refusals::unless_empty(refusals)?;
        let still_owning = groups.iter().zip(&choices).filter(|(_, it)| it.mode == Mode::Own);
        let still_owning = Vec::from_iter(still_owning.map(|(group, _)| group));
        if still_owning.len() >= owning.len() {
            return Ok(choices);
        }
        owning = still_owning;
    }
}

impl Chooser<'_> {
    fn choose(&mut self, group: &Group<'_>) -> Result<Choice, Refusals> {
        if let Some(mode) = rerun::mode_so_far(group) {
            return Ok(Choice { mode, reason: None, sidecars: Vec::new() });
        }
        let options = self.options;
        let asked = match group.asked {
            Mode::Auto if options.plain_http || options.keep_issuer => Mode::Own,
            Mode::Auto if group.sites.iter().any(|it| !secrets::named(options, it).is_empty()) => {
                Mode::Follow
            }
            asked => asked,
        };
        let choice = match asked {
            Mode::Auto if options.consumer == Consumer::Helm => self.best_without_crds(group),
            Mode::Auto => self.best(group),
            Mode::Own | Mode::Follow => {
                Choice { mode: asked, reason: None, sidecars: self.plan(group, asked)? }
            }
            Mode::Pod | Mode::None => Choice { mode: asked, reason: None, sidecars: Vec::new() },
        };
        if group.workloads().into_iter().any(Workload::has_host_network) {
            let chosen = choice.sidecars.iter().map(|sidecar| sidecar.ports);
            self.on_nodes.extend(chosen.flat_map(|Ports { webhook, health }| [webhook, health]));
        }
        Ok(choice)
    }

    fn best(&self, group: &Group<'_>) -> Choice {
        let choice =
            |mode, reason: &str, sidecars| Choice { mode, reason: Some(reason.into()), sidecars };
        match (self.plan(group, Mode::Own), self.plan(group, Mode::Follow), reason_to_follow(group))
        {
            (Ok(_), Ok(sidecars), Some(reason)) => choice(Mode::Follow, &reason, sidecars),
            (Ok(sidecars), ..) => {
                choice(Mode::Own, "nothing else writes or relies on its certificate", sidecars)
            }
            (Err(unfit), Ok(sidecars), _) => choice(
                Mode::Follow,
                &format!("own does not fit {}", unfit.first_obstacle()),
                sidecars,
            ),
            (Err(_), Err(unfit), _) => Choice::no_sidecar(&unfit),
        }
    }

    /// Mode `own` would leave a CRD that it has not seen with the old CA.
    fn best_without_crds(&self, group: &Group<'_>) -> Choice {
        match self.plan(group, Mode::Follow) {
            Ok(sidecars) => {
                let reason = Some("Helm lets nothing change a chart's crds/".into());
                Choice { mode: Mode::Follow, reason, sidecars }
            }
            Err(unfit) => Choice::no_sidecar(&unfit),
        }
    }

    fn plan(&self, group: &Group<'_>, mode: Mode) -> Result<Vec<Sidecar>, Refusals> {
        let mut refusals = Vec::from_iter(group.sites.iter().flat_map(obstacles::check));
        if group.asked == Mode::Auto && !self.options.client_auth {
            refusals.extend(group.applications().filter_map(obstacles::client_certificate));
        }
        Refusals::unless_empty(refusals)?;
        let ports = ports::choose(self.options, group, mode, &self.on_nodes)?;
        let mut sidecars = Vec::new();
        for (at, (site, ports)) in group.sites.iter().zip(ports).enumerate() {
            let client_auth = site.applications.iter().map(|it| ClientAuth::find(self.options, it));
            let client_auth = client_auth.collect::<Result<Vec<_>, _>>()?;
            let (config, mounts) = match mode {
                Mode::Own => self.owning(site, &client_auth)?,
                _ => (sidecar::following(site, secrets::find(self.options, site)?), Vec::new()),
            };
            sidecars.push(Sidecar { ordinal: Ordinal(at), ports, config, mounts, client_auth });
        }
        Ok(sidecars)
    }

    fn owning(
        &self,
        site: &Site<'_>,
        client_auth: &[Option<ClientAuth>],
    ) -> Result<(Config, Vec<Mount>), Refusals> {
        let Options { plain_http, keep_issuer, cert_volume, .. } = self.options;
        let speaking_tls = site.applications.iter().filter(|_| !plain_http);
        let mounts = speaking_tls.map(|it| mount::find(site, it, cert_volume.as_deref()));
        let mounts: Result<Vec<_>, Refusal> = mounts.collect();
        let secret = mounts.iter().flatten().find_map(|mount| mount.secret.clone());
        let mut refusals = hazards::check(self.options, site, secret.as_deref(), &self.unowned);
        if let Some(secret) = secret.as_ref().filter(|_| !keep_issuer) {
            refusals.extend(dependents::check(site, secret, self.objects));
        }
        for ((application, auth), mount) in
            site.applications.iter().zip(client_auth).zip(mounts.iter().flatten())
        {
            if auth.as_ref().is_some_and(|auth| auth.mount["name"] == *mount.volume) {
                refusals.push(application.refuse(
                    "the callers' CA is in the volume of its certificate, which would be replaced: \
                     give that CA a volume of its own",
                ));
            }
        }
        // An application that makes its own certificate has no mount yet, and that is no news.
        Refusals::unless_empty(refusals)?;
        Ok((sidecar::owning(site, secret, *keep_issuer), mounts?))
    }
}

/// Why trust is better left alone, although the sidecar could take it over.
fn reason_to_follow(group: &Group<'_>) -> Option<String> {
    let [site] = &group.sites[..] else { return Some("it has several webhook ports".into()) };
    if site.routes.len() > 1 {
        return Some("several Service ports lead to its webhooks".into());
    }
    site.applications.iter().find_map(|application| {
        if let Some((service, entry)) = site.other_ways_to(application).first() {
            return Some(format!(
                "port {} of {} relies on its certificate",
                entry["port"],
                service.reference()
            ));
        }
        let has_own_hook =
            !matches!(Hook::of(application.container()), Ok(Hook::Absent | Hook::Sleep(_)));
        has_own_hook.then(|| "its own preStop hook may rely on its certificate".into())
    })
}

fn ports_on_nodes(inventory: &Inventory, groups: &[Group<'_>]) -> BTreeSet<u16> {
    let namespaces = BTreeSet::from_iter(groups.iter().map(|group| group.sites[0].namespace()));
    let workloads =
        namespaces.into_iter().flat_map(|namespace| Workload::all(inventory, namespace));
    workloads.filter(Workload::has_host_network).flat_map(|it| ports::declared_by(&it)).collect()
}
