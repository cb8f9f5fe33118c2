//! The defaults of built-in kinds that are the same for every object. A test holds them to the API server's.

use evenkeel_objects::{Kind, Update};

/// A path and its default as JSON, one to a line. `*` is each member or item. A default is set only
/// where its parent exists.
pub(super) type Table = &'static str;

pub(super) const POD_SPEC: Table = r#"
    dnsPolicy "ClusterFirst"
    restartPolicy "Always"
    schedulerName "default-scheduler"
    securityContext {}
    terminationGracePeriodSeconds 30
    volumes/*/configMap/defaultMode 420
    volumes/*/downwardAPI/defaultMode 420
    volumes/*/downwardAPI/items/*/fieldRef/apiVersion "v1"
    volumes/*/downwardAPI/items/*/resourceFieldRef/divisor "0"
    volumes/*/ephemeral/volumeClaimTemplate/spec/volumeMode "Filesystem"
    volumes/*/hostPath/type ""
    volumes/*/projected/defaultMode 420
    volumes/*/projected/sources/*/downwardAPI/items/*/fieldRef/apiVersion "v1"
    volumes/*/projected/sources/*/serviceAccountToken/expirationSeconds 3600
    volumes/*/secret/defaultMode 420"#;

pub(super) const CONTAINER: Table = r#"
    env/*/valueFrom/fieldRef/apiVersion "v1"
    env/*/valueFrom/resourceFieldRef/divisor "0"
    lifecycle/*/httpGet/path "/"
    lifecycle/*/httpGet/scheme "HTTP"
    ports/*/protocol "TCP"
    resources {}
    terminationMessagePath "/dev/termination-log"
    terminationMessagePolicy "File""#;

pub(super) const PROBE: Table = r#"
    failureThreshold 3
    grpc/service ""
    httpGet/path "/"
    httpGet/scheme "HTTP"
    periodSeconds 10
    successThreshold 1
    timeoutSeconds 1"#;

const BY_STRATEGY: Table = r#"
    spec/progressDeadlineSeconds 600
    spec/replicas 1
    spec/revisionHistoryLimit 10
    spec/strategy {}
    spec/strategy/type "RollingUpdate"
    status {}"#;

const IN_TURN: Table = r#"
    spec/persistentVolumeClaimRetentionPolicy {}
    spec/persistentVolumeClaimRetentionPolicy/whenDeleted "Retain"
    spec/persistentVolumeClaimRetentionPolicy/whenScaled "Retain"
    spec/podManagementPolicy "OrderedReady"
    spec/replicas 1
    spec/revisionHistoryLimit 10
    spec/updateStrategy {"rollingUpdate":{}}
    spec/updateStrategy/rollingUpdate/partition 0
    spec/updateStrategy/type "RollingUpdate"
    spec/volumeClaimTemplates/*/apiVersion "v1"
    spec/volumeClaimTemplates/*/kind "PersistentVolumeClaim"
    spec/volumeClaimTemplates/*/spec/volumeMode "Filesystem"
    spec/volumeClaimTemplates/*/status {"phase":"Pending"}
    status {}"#;

const ON_EACH_NODE: Table = r#"
    metadata/annotations {}
    metadata/annotations/deprecated.daemonset.template.generation "0"
    spec/revisionHistoryLimit 10
    spec/updateStrategy {}
    spec/updateStrategy/type "RollingUpdate"
    status {}"#;

const JOB: Table = r#"
    spec/backoffLimit 6
    spec/completionMode "NonIndexed"
    spec/manualSelector false
    spec/parallelism 1
    spec/podReplacementPolicy "TerminatingOrFailed"
    spec/suspend false
    status {}"#;

const CRON_JOB: Table = r#"
    spec/concurrencyPolicy "Allow"
    spec/failedJobsHistoryLimit 1
    spec/successfulJobsHistoryLimit 3
    spec/suspend false
    status {}"#;

const SERVICE: Table = r#"
    spec {}
    spec/ports/*/protocol "TCP"
    spec/sessionAffinity "None"
    spec/type "ClusterIP"
    status {"loadBalancer":{}}"#;

const CLAIM: Table = r#"
    metadata/finalizers ["kubernetes.io/pvc-protection"]
    spec/volumeMode "Filesystem"
    status {"phase":"Pending"}"#;

const NAMESPACE: Table = r#"
    metadata/labels {}
    spec {}
    status {"phase":"Active"}"#;

const BINDING: Table = r#"roleRef/apiGroup "rbac.authorization.k8s.io""#;

/// `None` for a kind whose defaults are not known.
pub(super) fn table_of(kind: &Kind) -> Option<Table> {
    Some(match (kind.update(), kind.name) {
        (Some(Update::ByStrategy), _) => BY_STRATEGY,
        (Some(Update::InTurn), _) => IN_TURN,
        (Some(Update::OnEachNode), _) => ON_EACH_NODE,
        (Some(Update::Never), _) => "spec/replicas 1\nstatus {}",
        (_, "Job") => JOB,
        (_, "CronJob") => CRON_JOB,
        (_, "Pod") => "spec/enableServiceLinks true\nstatus {}",
        (_, "Service") => SERVICE,
        (_, "PersistentVolumeClaim") => CLAIM,
        (_, "Namespace") => NAMESPACE,
        (_, "Secret") => r#"type "Opaque""#,
        (_, "RoleBinding" | "ClusterRoleBinding") => BINDING,
        (_, "Ingress" | "Node" | "PodDisruptionBudget") => "spec {}\nstatus {}",
        (_, "ConfigMap" | "ServiceAccount" | "Role" | "ClusterRole" | "Lease") => "",
        _ => return None,
    })
}
