//! Sorts an input's webhooks into groups that share no workload, and reads the mode asked of each.

use clap::ValueEnum;
use evenkeel_objects::{Inventory, Object, Webhook, Workload, account_of};

use crate::draft::{Draft, Refusal, Refusals, refusal};
use crate::options::{Consumer, Mode, Options};
use crate::route::Route;
use crate::self_registering;
use crate::site::{Application, Site};
use crate::tuning::{Tuning, annotation};

/// The annotation by which a workload chooses its mode.
pub(crate) const MODE: &str = "evenkeel.dev/mode";

/// Keeps the names of a pod's sidecars and their ports within what Kubernetes takes.
const MOST_SITES: usize = 9;

/// The sites that share workloads. It has at least one.
pub(crate) struct Group<'a> {
    pub sites: Vec<Site<'a>>,
    /// By its annotations, or else by the flag.
    pub asked: Mode,
    /// For each of its workloads, in their order.
    tunings: Vec<Tuning>,
}

impl<'a> Group<'a> {
    pub fn all(
        options: &Options,
        inventory: &'a Inventory,
        draft: &mut Draft<'_>,
    ) -> Result<Vec<Self>, Refusals> {
        let mut refusals = Vec::new();
        let mut routes =
            Refusals::sift(Route::all_declared(options, inventory, draft), &mut refusals);
        let more = self_registering::routes(options, inventory, &routes);
        routes.extend(Refusals::sift(more, &mut refusals));
        if routes.is_empty() && refusals.is_empty() && options.consumer != Consumer::Helm {
            refusals.push(self_registering::none_found(inventory));
        }
        let has_mode_none = |it: &Workload<'_>| asked_of(options, it.object) == Ok(Mode::None);
        leave_out(&mut routes, has_mode_none, "its mode is none", draft);
        leave_out(&mut routes, Workload::runs_the_library, "it runs evenkeel's library", draft);
        let sites = routes.into_iter().map(|route| Site::new(inventory, route));
        let sites = clusters(Refusals::sift(sites, &mut refusals), Site::overlaps);
        let mut sites = Vec::from_iter(sites.into_iter().filter_map(merged));
        tell_apart(&mut sites);
        let groups = clusters(sites, |one, other| {
            one.applications.iter().any(|application| other.runs_in(application.object()))
        });
        let groups = Refusals::sift(
            groups.into_iter().map(|sites| Self::new(options, sites)),
            &mut refusals,
        );
        Refusals::unless_empty(refusals).map(|()| groups)
    }

    pub fn applications(&self) -> impl Iterator<Item = &Application<'a>> {
        self.sites.iter().flat_map(|site| &site.applications)
    }

    pub fn webhooks(&self) -> impl Iterator<Item = &'a Webhook> {
        self.sites.iter().flat_map(Site::webhooks)
    }

    /// Each of them once.
    pub fn workloads(&self) -> Vec<&Workload<'a>> {
        let mut workloads = Vec::<&Workload<'_>>::new();
        for Application { workload, .. } in self.applications() {
            if !workloads.iter().any(|known| known.object.is(workload.object)) {
                workloads.push(workload);
            }
        }
        workloads
    }

    /// What the user has chosen for one of its workloads.
    pub fn tuning(&self, workload: &Workload<'_>) -> &Tuning {
        let at = self.workloads().iter().position(|known| known.object.is(workload.object));
        &self.tunings[at.unwrap_or_default()]
    }

    /// Whether the sidecars of a workload have the API server dial them before they are Ready.
    pub fn checks_route(&self, workload: &Workload<'_>) -> bool {
        self.tuning(workload).check_route.unwrap_or_else(|| self.may_proxy(workload))
    }

    /// Whether the input lets a workload's account have the API server dial a pod.
    pub fn may_proxy(&self, workload: &Workload<'_>) -> bool {
        let site = &self.sites[0];
        site.inventory.rbac.may_on_pods(
            account_of(workload.pod()),
            site.namespace(),
            "get",
            "proxy",
        )
    }

    fn new(options: &Options, sites: Vec<Site<'a>>) -> Result<Self, Refusal> {
        let mut this = Self { sites, asked: Mode::Auto, tunings: Vec::new() };
        let mut asking = Vec::new();
        for workload in this.workloads() {
            asking.push((workload.object, asked_of(options, workload.object)?));
        }
        let (first, mode) =
            *asking.iter().find(|(_, mode)| *mode != Mode::Auto).unwrap_or(&asking[0]);
        let agrees = |other: Mode| other == mode || (other == Mode::Auto && mode != Mode::None);
        if let Some((other, theirs)) = asking.iter().find(|(_, theirs)| !agrees(*theirs)) {
            let cause = format!(
                "its mode is {theirs}, and that of {} is {mode}, but one Service calls both: give \
                 them the same {MODE}",
                first.reference()
            );
            return Err(refusal(other, "", cause));
        }
        if this.sites.len() > MOST_SITES {
            let cause =
                format!("it has webhooks on more than {MOST_SITES} ports: serve them on fewer");
            return Err(refusal(first, "", cause));
        }
        let tunings = this.workloads().into_iter().map(|it| options.tuning.for_workload(it));
        this.tunings = tunings.collect::<Result<_, _>>()?;
        this.asked = mode;
        Ok(this)
    }
}

/// Drops the routes whose workloads all meet `applies`, and says `why`.
fn leave_out<'a>(
    routes: &mut Vec<Route<'a>>,
    applies: impl Fn(&Workload<'a>) -> bool,
    why: &str,
    draft: &mut Draft<'_>,
) {
    for route in routes.extract_if(.., |route| route.workloads.iter().all(&applies)) {
        for workload in route.workloads {
            draft.explain(workload.object, format!("left as it is, since {why}"));
        }
    }
}

fn asked_of(options: &Options, workload: &Object) -> Result<Mode, Refusal> {
    let Some(text) = annotation(workload, MODE) else { return Ok(options.mode) };
    Mode::from_str(text.trim(), true).map_err(|_| {
        let cause = format!("its {MODE} is {text:?}: make it auto, own, follow, pod or none");
        refusal(workload, "/metadata", cause)
    })
}

/// Puts together the sites that are linked, also by way of others, and keeps their order.
fn clusters<'a>(
    sites: Vec<Site<'a>>,
    are_linked: impl Fn(&Site<'a>, &Site<'a>) -> bool,
) -> Vec<Vec<Site<'a>>> {
    let (mut rest, mut clusters) = (sites, Vec::new());
    while !rest.is_empty() {
        let mut cluster = vec![rest.remove(0)];
        while let Some(at) =
            rest.iter().position(|site| cluster.iter().any(|it| are_linked(it, site)))
        {
            cluster.push(rest.remove(at));
        }
        clusters.push(cluster);
    }
    clusters
}

fn merged(sites: Vec<Site<'_>>) -> Option<Site<'_>> {
    sites.into_iter().reduce(|mut all, site| {
        all.absorb(site);
        all
    })
}

/// Marks the sites that are behind one Service, and names the later ones after their port too.
fn tell_apart(sites: &mut [Site<'_>]) {
    for later in 1..sites.len() {
        let (earlier, rest) = sites.split_at_mut(later);
        let site = &mut rest[0];
        for other in earlier.iter_mut() {
            let is_shared = |route: &Route<'_>| other.has_service(&route.reference.name);
            if other.namespace() == site.namespace() && site.routes.iter().any(is_shared) {
                (site.shares_a_service, other.shares_a_service) = (true, true);
                let first = &site.routes[0].reference;
                site.name = format!("{}-{}", first.name, first.port());
            }
        }
    }
}
