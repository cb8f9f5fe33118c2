//! Objects by kind, so that a look-up costs no more in a large input than in a small one.

use std::collections::BTreeMap;
use std::sync::Arc;

use evenkeel_core::registration::Labels;

use crate::kinds::Kind;
use crate::object::Object;
use crate::selectors::Selectors;

/// The objects of one kind. Each look-up gives them in the order in which they came.
#[derive(Debug, Clone, Default)]
pub(crate) struct Store {
    by_namespace: BTreeMap<String, Namespace>,
    by_name: BTreeMap<String, Vec<Arc<Object>>>,
}

#[derive(Debug, Clone, Default)]
struct Namespace {
    objects: Vec<Arc<Object>>,
    /// By the key and the value of each label of their pods.
    by_pod_label: BTreeMap<(String, String), Vec<Arc<Object>>>,
    /// Those that apply to other objects.
    selectors: Selectors<Arc<Object>>,
}

impl Store {
    pub fn add(&mut self, object: Arc<Object>, namespace: &str) {
        self.by_name.entry(object.name().into()).or_default().push(object.clone());
        let within = self.by_namespace.entry(namespace.into()).or_default();
        for label in object.pod_labels().unwrap_or_default() {
            within.by_pod_label.entry(label).or_default().push(object.clone());
        }
        if let Some(required) = required_by(&object) {
            within.selectors.add(required, object.clone());
        }
        within.objects.push(object);
    }

    pub fn everywhere(&self) -> impl Iterator<Item = &Object> {
        self.by_namespace.values().flat_map(|within| &within.objects).map(Arc::as_ref)
    }

    pub fn named<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Object> + use<'a> {
        self.by_name.get(name).into_iter().flatten().map(Arc::as_ref)
    }

    pub fn within<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a Object> + use<'a> {
        self.near(namespace).flat_map(|within| &within.objects).map(Arc::as_ref)
    }

    /// Those in `namespace` whose pods have all these `labels`. With no label there is none.
    pub fn with_pod_labels(&self, namespace: &str, labels: &Labels) -> Vec<&Object> {
        let has_all = |object: &&Object| {
            let own = object.pod_labels().unwrap_or_default();
            labels.iter().all(|(key, value)| own.get(key) == Some(value))
        };
        let mut found = Vec::new();
        for within in self.near(namespace) {
            let lists = labels.clone().into_iter().map(|label| within.by_pod_label.get(&label));
            let shortest = lists.min_by_key(|list| list.map_or(0, Vec::len)).flatten();
            found.extend(shortest.into_iter().flatten().map(Arc::as_ref).filter(has_all));
        }
        found
    }

    /// Those in `namespace` that select `labels`, and perhaps others.
    pub fn aimed_at(&self, namespace: &str, labels: &Labels) -> Vec<&Object> {
        self.near(namespace)
            .flat_map(|it| it.selectors.candidates(labels))
            .map(Arc::as_ref)
            .collect()
    }

    /// An object that names no namespace may be applied to any.
    fn near<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a Namespace> + use<'a> {
        let unplaced = self.by_namespace.get("").filter(|_| !namespace.is_empty());
        self.by_namespace.get(namespace).into_iter().chain(unplaced)
    }
}

/// The labels that a pod needs for `object` to apply to it. An autoscaler goes by a workload's name, and
/// so does what borrows a workload's template.
fn required_by(object: &Object) -> Option<Labels> {
    Some(match object.kind() {
        "Service" => object.labels("/spec/selector"),
        "NetworkPolicy" => object.labels("/spec/podSelector/matchLabels"),
        "PodDisruptionBudget" => {
            let mut labels = object.labels("/spec/selector/matchLabels");
            for added in Kind::workloads().flat_map(Kind::added_labels) {
                labels.remove(*added);
            }
            labels
        }
        "HorizontalPodAutoscaler" => name_as_label(object.text("/spec/scaleTargetRef/name")),
        _ => name_as_label(object.at("/spec/workloadRef/name").as_str()?),
    })
}

/// What [`Store::aimed_at`] takes to find what refers to the workload with this `name`.
pub(crate) fn name_as_label(name: &str) -> Labels {
    Labels::from([("name".into(), name.into())])
}
