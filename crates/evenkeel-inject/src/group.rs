//! Sorts an input's webhooks into groups that share no workload, and reads the mode asked of each.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;

use clap::ValueEnum;
use evenkeel_objects::{Webhook, Workload};

use crate::draft::{Draft, Refusal, Refusals, refusal};
use crate::links::Links;
use crate::mode::Mode;
use crate::options::Options;
use crate::route::Route;
use crate::self_registering;
use crate::site::{Application, Site};
use crate::tuning::annotation;

/// The annotation by which a workload chooses its mode.
pub(crate) const MODE: &str = "evenkeel.dev/mode";

/// Keeps the names of a pod's sidecars and their ports within what Kubernetes takes.
const MOST_SITES: usize = 9;

/// The sites that share workloads. It has at least one.
pub(crate) struct Group<'a> {
    pub sites: Vec<Site<'a>>,
    /// By its annotations, or else by the policy or the flag.
    pub asked: Mode,
}

impl<'a> Group<'a> {
    pub fn all(
        options: &Options,
        links: &'a Links<'a>,
        draft: &mut Draft<'_>,
    ) -> Result<Vec<Self>, Refusals> {
        let inventory = links.inventory;
        let mut refusals = Vec::new();
        let mut routes =
            Refusals::sift(Route::all_declared(options, inventory, draft), &mut refusals);
        let more = self_registering::routes(options, links, &routes);
        routes.extend(Refusals::sift(more, &mut refusals));
        if routes.is_empty() && refusals.is_empty() && !options.is_for_helm() {
            refusals.push(self_registering::none_found(inventory));
        }
        let has_mode_none =
            |it: &Workload<'_>, namespace: &str| asked_of(options, it, namespace) == Ok(Mode::None);
        for route in &routes {
            let opted_out =
                route.workloads.iter().filter(|it| has_mode_none(it, &route.reference.namespace));
            opted_out.for_each(|workload| draft.summarize(workload.object, "mode none"));
        }
        leave_out(&mut routes, has_mode_none, "its mode is none", draft);
        leave_out(&mut routes, |it, _| it.runs_the_library(), "it runs evenkeel's library", draft);
        let sites = routes.into_iter().map(|route| Site::new(options, links, route));
        let sites = clusters(Refusals::sift(sites, &mut refusals), Application::id);
        let mut sites = Vec::from_iter(sites.into_iter().filter_map(merged));
        tell_apart(&mut sites);
        let groups = clusters(sites, |application| std::ptr::from_ref(application.object()));
        let groups = groups.into_iter().map(|sites| Self::new(options, sites));
        let groups = Refusals::sift(groups, &mut refusals);
        Refusals::unless_empty(refusals).map(|()| groups)
    }

    pub fn applications(&self) -> impl Iterator<Item = &Application<'a>> {
        self.sites.iter().flat_map(|site| &site.applications)
    }

    pub fn webhooks(&self) -> impl Iterator<Item = &'a Webhook> {
        self.sites.iter().flat_map(Site::webhooks)
    }

    /// One application for each of its workloads.
    pub fn members(&self) -> impl Iterator<Item = &Application<'a>> {
        let mut seen = HashSet::new();
        self.applications().filter(move |it| seen.insert(std::ptr::from_ref(it.object())))
    }

    pub fn is_on_a_node(&self) -> bool {
        self.applications().any(|it| it.workload.spec.host_network)
    }

    fn new(options: &Options, sites: Vec<Site<'a>>) -> Result<Self, Refusal> {
        let mut asking = Vec::new();
        for site in &sites {
            for Application { workload, .. } in &site.applications {
                asking.push((workload.object, asked_of(options, workload, site.namespace())?));
            }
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
        if sites.len() > MOST_SITES {
            let cause =
                format!("it has webhooks on more than {MOST_SITES} ports: serve them on fewer");
            return Err(refusal(first, "", cause));
        }
        Ok(Self { sites, asked: mode })
    }
}

/// Drops the routes whose workloads all meet `applies`, and says `why`.
fn leave_out<'a>(
    routes: &mut Vec<Route<'a>>,
    applies: impl Fn(&Workload<'a>, &str) -> bool,
    why: &str,
    draft: &mut Draft<'_>,
) {
    for route in routes.extract_if(.., |route| {
        route.workloads.iter().all(|it| applies(it, &route.reference.namespace))
    }) {
        for workload in route.workloads {
            draft.explain(workload.object, format!("left as it is, since {why}"));
        }
    }
}

fn asked_of(options: &Options, workload: &Workload<'_>, namespace: &str) -> Result<Mode, Refusal> {
    let Some(text) = annotation(workload, MODE) else {
        return Ok(options.chosen_for(workload, namespace).mode.unwrap_or(options.mode));
    };
    Mode::from_str(text.trim(), true).map_err(|_| {
        let cause = format!("its {MODE} is {text:?}: make it auto, own, follow, pod or none");
        refusal(workload.object, "/metadata", cause)
    })
}

/// Puts together the sites whose applications share a `key`, also by way of others, and keeps their order.
fn clusters<'a, K: Eq + Hash>(
    sites: Vec<Site<'a>>,
    key: impl Fn(&Application<'a>) -> K,
) -> Vec<Vec<Site<'a>>> {
    let mut sharing = HashMap::<K, Vec<usize>>::new();
    for (at, site) in sites.iter().enumerate() {
        site.applications.iter().for_each(|it| sharing.entry(key(it)).or_default().push(at));
    }
    let mut rest = Vec::from_iter(sites.into_iter().map(Some));
    let mut clusters = Vec::new();
    for first in 0..rest.len() {
        let mut cluster = Vec::new();
        let mut linked = BTreeSet::from([first]);
        while let Some(at) = linked.pop_first() {
            let Some(site) = rest[at].take() else { continue };
            linked
                .extend(site.applications.iter().flat_map(|it| sharing.remove(&key(it))).flatten());
            cluster.push(site);
        }
        clusters.extend((!cluster.is_empty()).then_some(cluster));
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
    let mut firsts = HashMap::new();
    for at in 0..sites.len() {
        for service in Vec::from_iter(sites[at].routes.iter().map(|it| it.reference.host())) {
            let first = *firsts.entry(service).or_insert(at);
            if first != at {
                sites[first].shares_a_service = true;
                sites[at].shares_a_service = true;
                let reference = &sites[at].routes[0].reference;
                sites[at].name = format!("{}-{}", reference.name, reference.port());
            }
        }
    }
}
