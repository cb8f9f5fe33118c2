//! Decides each group's mode, and plans its sidecars. Nothing is changed yet.

use std::collections::{BTreeSet, HashSet};
use std::ptr::from_ref;

use evenkeel_core::install::container::Ports;
use evenkeel_objects::{Installer, Inventory};
use evenkeel_sidecar::Config;

use crate::client_auth::ClientAuth;
use crate::draft::{Refusal, Refusals};
use crate::group::Group;
use crate::hazards::Unowned;
use crate::hook::Hook;
use crate::mode::Mode;
use crate::mount::Mount;
use crate::options::Options;
use crate::sidecar::{Ordinal, Sidecar};
use crate::site::Site;
use crate::{dependents, hazards, issuer, live, mount, obstacles, ports, rerun, secrets, sidecar};

/// What one group gets.
pub(crate) struct Choice {
    pub mode: Mode,
    /// Why it gets no other, if it had the choice.
    pub reason: Option<String>,
    /// One for each site. There are none in mode `pod`, or if they are there already.
    pub sidecars: Vec<Sidecar>,
    /// Whether `own` fits too, and was passed over. The live install may then be in that mode.
    pub passes_over_own: bool,
}

impl Choice {
    fn new(mode: Mode, sidecars: Vec<Sidecar>) -> Self {
        Self { mode, reason: None, sidecars, passes_over_own: false }
    }

    fn since(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    fn no_sidecar(unfit: &Refusals) -> Self {
        Self::new(Mode::Pod, Vec::new()).since(format!("no sidecar fits {}", unfit.first_cause()))
    }
}

struct Chooser<'a> {
    options: &'a Options,
    unowned: Unowned<'a>,
    /// The ports that pods with the node's network have.
    on_nodes: BTreeSet<u16>,
}

/// A choice for each of `groups`.
pub(crate) fn choose<'a>(
    options: &'a Options,

    inventory: &'a Inventory,
    groups: &[Group<'a>],
) -> Result<Vec<Choice>, Refusals> {
    let on_nodes = ports_on_nodes(inventory, groups);
    let mut owning = Vec::from_iter(groups);
    // A group that leaves its trust to an injector can keep another from taking that injector away.
    loop {
        let owned: HashSet<_> = owning.iter().flat_map(|it| it.webhooks()).map(from_ref).collect();
        let mut unowned = Unowned::new();
        for webhook in inventory.webhooks.iter().filter(|it| !owned.contains(&from_ref(it))) {
            unowned.entry(from_ref(&*webhook.object)).or_default().push(webhook);
        }
        let mut chooser = Chooser { options, unowned, on_nodes: on_nodes.clone() };
        let mut choices = Vec::new();
        let mut refusals = Vec::new();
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
            return Ok(Choice::new(mode, Vec::new()));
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
            Mode::Auto => self.best(group)?,
            Mode::Own | Mode::Follow => {
                let sidecars = self.plan(group, asked)?;
                if group.asked == Mode::Auto {
                    live::check(options, group, asked, &sidecars)?;
                }
                Choice::new(asked, sidecars)
            }
            Mode::Pod | Mode::None => Choice::new(asked, Vec::new()),
        };
        if group.is_on_a_node() {
            let chosen = choice.sidecars.iter().map(|sidecar| sidecar.ports);
            self.on_nodes.extend(chosen.flat_map(|Ports { webhook, health }| [webhook, health]));
        }
        Ok(choice)
    }

    fn best(&self, group: &Group<'_>) -> Result<Choice, Refusals> {
        let choice = match self.best_sidecars(group) {
            Ok(choice) => choice,
            Err(unfit) => return Ok(Choice::no_sidecar(&unfit)),
        };
        let checked = live::check(self.options, group, choice.mode, &choice.sidecars);
        // Mode `pod` would lead calls past live sidecars, to a certificate that nobody trusts.
        if choice.mode == Mode::Own || choice.passes_over_own {
            return checked.map(|()| choice);
        }
        Ok(match checked.and_then(|()| live::check_names(group)) {
            Ok(()) => choice,
            Err(harm) => Choice::no_sidecar(&harm),
        })
    }

    fn best_sidecars(&self, group: &Group<'_>) -> Result<Choice, Refusals> {
        let is_for_olm = self.options.installer == Some(Installer::Olm);
        let reason = if is_for_olm {
            "OLM installs no policy to restrain mode own"
        } else {
            "that leaves trust alone, and writes nothing"
        };
        let follow = |sidecars| Choice::new(Mode::Follow, sidecars).since(reason);
        let following = self.plan(group, Mode::Follow);
        // Helm hides `crds/`, where mode `own` would leave a CRD with the old CA.
        let is_ruled_out = self.options.is_for_helm()
            || is_for_olm
            || (!self.options.rotation_off && group.sites.iter().any(hazards::has_a_rival));
        let Some(Ok(owning)) = (!is_ruled_out).then(|| self.plan(group, Mode::Own)) else {
            return following.map(follow);
        };
        let mut following = match following {
            Ok(sidecars) => sidecars,
            Err(unfit) => {
                let reason = format!("follow does not fit {}", unfit.first_obstacle());
                return Ok(Choice::new(Mode::Own, owning).since(reason));
            }
        };
        if has_more_to_certify(group) {
            return Ok(follow(following));
        }
        let is_issued = |(site, sidecar): (&Site<'_>, &Sidecar)| {
            issuer::is_in_sight(site, &sidecar.config.tls_secrets)
        };
        if self.options.rotation_off || !group.sites.iter().zip(&following).any(is_issued) {
            let reason = "nothing in the input issues its certificate or writes its caBundle";
            return Ok(Choice::new(Mode::Own, owning).since(reason));
        }
        // Policies and firewalls admit the ports of the sidecars that may be live.
        for (sidecar, other) in following.iter_mut().zip(owning) {
            sidecar.ports = other.ports;
        }
        Ok(Choice { passes_over_own: true, ..follow(following) })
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
            refusals.extend(dependents::check(site, secret));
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

/// Whether the application's certificate may serve more than one webhook port.
fn has_more_to_certify(group: &Group<'_>) -> bool {
    let [site] = &group.sites[..] else { return true };
    site.routes.len() > 1
        || site.applications.iter().any(|application| {
            !site.other_ways_to(application).is_empty()
                || !matches!(Hook::in_input(application), Ok(Hook::Absent | Hook::Sleep(_)))
        })
}

fn ports_on_nodes(inventory: &Inventory, groups: &[Group<'_>]) -> BTreeSet<u16> {
    let namespaces = BTreeSet::from_iter(groups.iter().map(|group| group.sites[0].namespace()));
    let workloads = namespaces.into_iter().flat_map(|namespace| inventory.workloads(namespace));
    let on_nodes = Vec::from_iter(workloads.filter(|it| it.spec.host_network));
    on_nodes.iter().flat_map(|it| it.spec.ports()).map(|port| port.number).collect()
}
