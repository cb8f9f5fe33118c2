//! Compares the pods that run with the pods that their owners would get now.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use evenkeel_admission::audit::{
    Comparison, Gap, Incomplete, Part, Refused, Report, Restart, parts_of,
};
use evenkeel_admission::{copy_of_pod, first_pod_of, is_outdated, pod_of};
use evenkeel_diagnose::Request;
use evenkeel_objects::{Object, Resource};
use kube::api::DynamicObject;
use serde_json::Value;

use super::census::{Selection, Tick};
use super::owners::{Origin, Owners};
use super::tester::{Miss, Tester};

/// All that is kept of a pod. Most parts are shared by many.
struct Pod {
    name: String,
    parts: Vec<Arc<Part>>,
}

/// What a new pod is made of.
enum Source {
    Template { owner: Object, template: Value },
    ThePodItself(Object),
}

struct Auditor<'a, 'b> {
    owners: Owners<'a>,
    resource: &'a Resource,
    tester: &'a mut Tester<'b>,
    report: &'a mut Report,
}

pub(super) async fn audit(
    selection: &Selection<'_>,
    tester: &mut Tester<'_>,
    report: &mut Report,
) -> Result<()> {
    let catalog = &tester.inventory.catalog;
    let resource = catalog.find("v1", "Pod").context("no pods are served")?;
    let groups = read(selection, resource).await?;
    let total = Some(groups.len());
    let owners = Owners { client: selection.client, catalog };
    let mut auditor = Auditor { owners, resource, tester, report };
    for (done, (origin, pods)) in groups.into_iter().enumerate() {
        (selection.tick)(Tick { what: "owners of pods", done, total });
        if !auditor.check(&origin, &pods).await && origin.kind.is_some() {
            for pod in pods.chunks(1) {
                auditor.check(&Origin::alone(&origin.namespace, &pod[0].name), pod).await;
            }
        }
    }
    Ok(())
}

/// The pods that run or will, by the template that they were made of.
async fn read(
    selection: &Selection<'_>,
    resource: &Resource,
) -> Result<BTreeMap<Origin, Vec<Pod>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    let mut known = BTreeSet::<Arc<Part>>::new();
    let mut shared = |part: Part| {
        let part = known.get(&part).cloned().unwrap_or_else(|| Arc::new(part));
        known.insert(part.clone());
        part
    };
    let keep = |pod: Object| {
        // The kubelet runs a static pod from its file, whatever admission makes of its mirror.
        if pod.is_a_current_pod() && pod.annotation("kubernetes.io/config.mirror").is_none() {
            let parts = parts_of(pod.at("/spec")).into_iter().map(&mut shared).collect();
            groups
                .entry(Origin::of(&pod))
                .or_default()
                .push(Pod { name: pod.name().into(), parts });
        }
    };
    selection.read::<DynamicObject>(resource, keep).await?;
    Ok(groups)
}

impl Auditor<'_, '_> {
    /// Reports on `pods`. Returns `false` if their origin is gone.
    async fn check(&mut self, origin: &Origin, pods: &[Pod]) -> bool {
        let miss = match self.source_of(origin).await {
            Ok(None) => return false,
            Ok(Some(source)) => self.compare(origin, source, pods).await.err(),
            Err(error) => Some(Miss::Unseen(format!("{error:#}"))),
        };
        let object = origin.reference();
        let place = format!("{object} in {}", origin.namespace);
        let why = match miss {
            None => {
                self.report.pods_checked += pods.len();
                return true;
            }
            Some(Miss::Denied(message) | Miss::DeniedEarlier(message)) => {
                self.note_refusal(origin, object.clone(), message);
                "a new pod is refused, so there is none to compare with".into()
            }
            Some(Miss::Refused(why))
                if origin.kind.is_none() && why.contains("Duplicate value") =>
            {
                let why =
                    "it has no template, and a mutator adds to a copy what the pod has already";
                Gap::note(&mut self.report.not_tested, why, Some(place));
                return true;
            }
            Some(Miss::Exists) => "the name for a new pod is taken".into(),
            Some(Miss::Refused(why) | Miss::Unseen(why)) => why,
        };
        Gap::note(&mut self.report.not_seen, why, Some(place));
        true
    }

    async fn source_of(&self, origin: &Origin) -> Result<Option<Source>> {
        let Some(kind) = origin.kind else {
            let pod = self.owners.get("v1", "Pod", &origin.namespace, &origin.name).await?;
            return Ok(pod.map(Source::ThePodItself));
        };
        let found = self.owners.template_of(origin, kind).await?;
        Ok(found.map(|(owner, template)| Source::Template { owner, template }))
    }

    async fn compare(&mut self, origin: &Origin, source: Source, pods: &[Pod]) -> Result<(), Miss> {
        let [request, another] = [0, 1].map(|attempt| {
            let pod = match &source {
                Source::Template { owner, template } => pod_of(owner, template, attempt),
                Source::ThePodItself(pod) => copy_of_pod(pod),
            };
            Request::create(self.resource, &pod, "")
        });
        if self.tester.reached_by(&request).is_empty() {
            return Ok(());
        }
        let first = match self.tester.test(&request).await {
            Err(Miss::Denied(_)) if self.is_admitted_as(&request, &pods[0].name).await => {
                return Err(Miss::Unseen(
                    "a validator takes no other name than the pod's own, which is taken".into(),
                ));
            }
            first => parts_of(&first?["spec"]),
        };
        let template = parts_of(request.object.at("/spec"));
        let mut comparison = Comparison { template, second: first.clone(), first };
        let mut lacking = by_what_they_lack(pods, &comparison);
        if lacking.is_empty() {
            return Ok(());
        }
        comparison.second = parts_of(&self.tester.test(&another).await?["spec"]);
        lacking = by_what_they_lack(pods, &comparison);

        if lacking.is_empty() {
            return Ok(());
        }
        let workload = match source {
            Source::Template { owner, template } => {
                Some((self.owners.workload_of(owner).await, template))
            }
            Source::ThePodItself(_) => None,
        };
        for (lacks, pods) in lacking {
            let (owner, restart) = match &workload {
                Some((workload, template)) => {
                    (workload.reference(), self.restart(origin, workload, template, &pods).await)
                }
                None => (origin.reference(), Restart::by_hand()),
            };
            let namespace = origin.namespace.clone();
            self.report.incomplete.push(Incomplete { namespace, owner, pods, lacks, restart });
        }
        Ok(())
    }

    /// Whether the pod of `request` would pass under a `name` that is not made up.
    async fn is_admitted_as(&mut self, request: &Request, name: &str) -> bool {
        let mut named = request.clone();
        named.object.value["metadata"]["name"] = name.into();
        matches!(self.tester.test(&named).await, Ok(_) | Err(Miss::Exists))
    }

    /// A restart makes pods of the workload's present template, which need not be the one just tested.
    async fn restart(
        &mut self,
        origin: &Origin,
        workload: &Object,
        template: &Value,
        pods: &[String],
    ) -> Restart {
        let next = first_pod_of(workload).filter(|_| is_outdated(template, workload));
        let Some(next) = next else { return Restart::of(workload, pods, false) };
        match self.tester.test(&Request::create(self.resource, &next, "")).await {
            Ok(_) => return Restart::of(workload, pods, true),
            Err(Miss::Denied(why) | Miss::DeniedEarlier(why)) => {
                self.note_refusal(origin, workload.reference(), why)
            }
            Err(_) => {}
        }
        Restart::withheld()
    }

    fn note_refusal(&mut self, origin: &Origin, object: String, message: String) {
        let namespace = Some(origin.namespace.clone());
        if !self
            .report
            .refused
            .last()
            .is_some_and(|it| it.object == object && it.namespace == namespace)
        {
            self.report.refused.push(Refused { namespace, object, write: "new-pod", message });
        }
    }
}

/// The names of the pods that lack something.
fn by_what_they_lack(pods: &[Pod], comparison: &Comparison) -> BTreeMap<Vec<Part>, Vec<String>> {
    let mut lacking = BTreeMap::<_, Vec<_>>::new();
    for pod in pods {
        let lacks = comparison.lacking_in(&pod.parts.iter().map(Arc::as_ref).collect());
        if !lacks.is_empty() {
            lacking.entry(lacks).or_default().push(pod.name.clone());
        }
    }
    lacking
}
