//! What the tools know of each kind. A new kind of workload is one more row.

use self::Lifetime::{Finite, Lasting};

/// Where a rule covers many built-in kinds, a dry run is made of the first.
#[rustfmt::skip]
pub static KINDS: &[Kind] = &[
    namespaced("v1", "ConfigMap"),
    namespaced("v1", "Service"),
    namespaced("v1", "Pod").running(Pods { template: "", lifetime: Finite }),
    namespaced("v1", "ServiceAccount"),
    namespaced("v1", "Secret"),
    namespaced("v1", "PersistentVolumeClaim"),
    namespaced("v1", "LimitRange"),
    namespaced("v1", "ResourceQuota"),
    namespaced("v1", "Endpoints"),
    namespaced("v1", "PodTemplate"),
    namespaced("v1", "ReplicationController"),
    namespaced("v1", "Event"),
    namespaced("v1", "Binding"),
    cluster("v1", "Namespace"),
    cluster("v1", "Node"),
    cluster("v1", "PersistentVolume"),
    namespaced("apps/v1", "Deployment").running(workload(Update::ByStrategy)),
    namespaced("apps/v1", "StatefulSet").running(workload(Update::InTurn)),
    namespaced("apps/v1", "DaemonSet").running(workload(Update::OnEachNode)),
    namespaced("apps/v1", "ReplicaSet").running(workload(Update::Never)),
    namespaced("apps/v1", "ControllerRevision"),
    namespaced("batch/v1", "Job").running(Pods { template: TEMPLATE, lifetime: Finite }),
    namespaced("batch/v1", "CronJob").running(Pods { template: "/spec/jobTemplate/spec/template", lifetime: Finite }),
    namespaced("networking.k8s.io/v1", "Ingress"),
    namespaced("networking.k8s.io/v1", "NetworkPolicy"),
    cluster("networking.k8s.io/v1", "IngressClass"),
    namespaced("policy/v1", "PodDisruptionBudget"),
    namespaced("autoscaling/v2", "HorizontalPodAutoscaler"),
    namespaced("autoscaling/v1", "HorizontalPodAutoscaler"),
    namespaced("rbac.authorization.k8s.io/v1", "Role"),
    namespaced("rbac.authorization.k8s.io/v1", "RoleBinding"),
    cluster("rbac.authorization.k8s.io/v1", "ClusterRole"),
    cluster("rbac.authorization.k8s.io/v1", "ClusterRoleBinding"),
    namespaced("coordination.k8s.io/v1", "Lease"),
    namespaced("discovery.k8s.io/v1", "EndpointSlice"),
    cluster("storage.k8s.io/v1", "StorageClass"),
    cluster("storage.k8s.io/v1", "CSIDriver"),
    cluster("storage.k8s.io/v1", "CSINode"),
    cluster("storage.k8s.io/v1", "VolumeAttachment"),
    cluster("scheduling.k8s.io/v1", "PriorityClass"),
    cluster("node.k8s.io/v1", "RuntimeClass"),
    cluster("certificates.k8s.io/v1", "CertificateSigningRequest"),
    cluster("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
    cluster("apiregistration.k8s.io/v1", "APIService"),
    namespaced("argoproj.io/v1alpha1", "Rollout").running(workload(Update::BySurge)),
    namespaced("cert-manager.io/v1", "Certificate"),
];

const TEMPLATE: &str = "/spec/template";

/// One kind, in one version.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    /// As in an object.
    pub api_version: &'static str,
    /// As in an object.
    pub name: &'static str,
    /// Whether its objects are in a namespace.
    pub is_namespaced: bool,
    /// The pods that it runs, if it runs any.
    pub pods: Option<Pods>,
}

/// Where a kind keeps its pods, and how it runs them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pods {
    /// The JSON pointer of the pod template.
    pub template: &'static str,
    /// Whether they are replaced when they end.
    pub lifetime: Lifetime,
}

/// Whether a kind's pods are replaced when they end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lifetime {
    /// They are not, as with a Job or a bare pod.
    Finite,
    /// They are, which makes the kind a workload.
    Lasting(Update),
}

/// How a workload moves its pods to a new template.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Update {
    /// As its `strategy` says: a rolling update, or `Recreate`.
    ByStrategy,
    /// New pods start beside the old ones.
    BySurge,
    /// Each pod is made again once it has gone.
    InTurn,
    /// It has one pod on each node, and no count of replicas.
    OnEachNode,
    /// The pods that run stay as they are.
    Never,
}

impl Kind {
    /// The row of an object's group and kind. A CRD may reuse a kind's name, as Knative's `Service` does.
    pub fn of(group: &str, name: &str) -> Option<&'static Self> {
        KINDS.iter().find(|kind| kind.name == name && kind.group() == group)
    }

    /// The row with this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        KINDS.iter().find(|kind| kind.name == name)
    }

    /// The kinds that can stand behind a webhook's Service.
    pub fn workloads() -> impl Iterator<Item = &'static Self> {
        KINDS.iter().filter(|kind| kind.update().is_some())
    }

    /// How it updates its pods, if it is a workload.
    pub fn update(&self) -> Option<Update> {
        match self.pods?.lifetime {
            Lasting(update) => Some(update),
            Finite => None,
        }
    }

    /// The labels that its controller gives to its pods, and that are in no template.
    pub fn added_labels(&self) -> &'static [&'static str] {
        match self.update() {
            Some(Update::ByStrategy) => &["pod-template-hash"],
            Some(Update::BySurge) => &["rollouts-pod-template-hash"],
            Some(Update::InTurn) => &[
                "apps.kubernetes.io/pod-index",
                "controller-revision-hash",
                "statefulset.kubernetes.io/pod-name",
            ],
            Some(Update::OnEachNode) => &["controller-revision-hash", "pod-template-generation"],
            Some(Update::Never) | None => &[],
        }
    }

    /// Its API group, which is empty for the core one.
    pub fn group(&self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// Its version.
    pub fn version(&self) -> &'static str {
        self.api_version.split_once('/').map_or(self.api_version, |(_, version)| version)
    }

    /// The name of its resource.
    pub fn plural(&self) -> String {
        let word = self.name.to_lowercase();
        match word.strip_suffix('y') {
            Some(stem) => format!("{stem}ies"),
            None if word.ends_with("ss") => format!("{word}es"),
            None => format!("{}s", word.trim_end_matches('s')),
        }
    }

    /// Whether every supported Kubernetes has it. Any other kind needs a CRD.
    pub fn is_built_in(&self) -> bool {
        !self.group().contains('.') || self.group().ends_with(".k8s.io")
    }

    const fn running(self, pods: Pods) -> Self {
        Self { pods: Some(pods), ..self }
    }
}

const fn namespaced(api_version: &'static str, name: &'static str) -> Kind {
    Kind { api_version, name, is_namespaced: true, pods: None }
}

const fn cluster(api_version: &'static str, name: &'static str) -> Kind {
    Kind { api_version, name, is_namespaced: false, pods: None }
}

const fn workload(update: Update) -> Pods {
    Pods { template: TEMPLATE, lifetime: Lasting(update) }
}
