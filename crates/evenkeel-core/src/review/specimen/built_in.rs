//! An object of each common built-in kind, as a validator is shown it: with the API server's
//! defaults, and with its members in the order of the Go types. A test holds each against a real review.

/// One kind, in one version.
pub(super) struct BuiltIn {
    pub api_version: &'static str,
    pub resource: &'static str,
    pub kind: &'static str,
    pub is_namespaced: bool,
    /// The members after `metadata`.
    body: &'static str,
    /// What the cluster fills in, and may refuse from a client.
    pub filled_in: &'static [&'static str],
}

/// The pod meets the `restricted` standard. Its native sidecar and its scheduling gate are among the
/// fields that a mutator with old types drops.
const PARTS: [(&str, &str); 5] = [
    ("$SELECTOR", r#"{"matchLabels": {"evenkeel.dev/probe": "true"}}"#),
    ("$TEMPLATE", r#""metadata": {"labels": {"evenkeel.dev/probe": "true"}}"#),
    (
        "$POD",
        r#""volumes": [{"name": "scratch", "emptyDir": {}}],
        "initContainers": [{"name": "helper", "image": "example.com/app:1", "resources": {},
          "restartPolicy": "Always", $CONTAINER}],
        "containers": [{"name": "app", "image": "example.com/app:1", "resources": {}, $CONTAINER}]"#,
    ),
    (
        "$CONTAINER",
        r#""volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
        "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
        "imagePullPolicy": "IfNotPresent",
        "securityContext": {"capabilities": {"drop": ["ALL"]}, "allowPrivilegeEscalation": false}"#,
    ),
    (
        "$REST",
        r#""terminationGracePeriodSeconds": 30, "dnsPolicy": "ClusterFirst",
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "schedulerName": "default-scheduler", "schedulingGates": [{"name": "evenkeel.dev/probe"}]"#,
    ),
];

/// Where a rule covers many kinds, the first is used.
pub(super) static ALL: [BuiltIn; 25] = [
    kind("v1", "configmaps", "ConfigMap", r#""data": {"key": "value"}"#),
    kind(
        "v1",
        "services",
        "Service",
        r#""spec": {"ports": [{"protocol": "TCP", "port": 80, "targetPort": 80}],
          "selector": {"evenkeel.dev/probe": "true"}, "clusterIP": "10.0.0.2", "clusterIPs": ["10.0.0.2"],
          "type": "ClusterIP", "sessionAffinity": "None", "ipFamilies": ["IPv4"],
          "ipFamilyPolicy": "SingleStack", "internalTrafficPolicy": "Cluster"},
        "status": {"loadBalancer": {}}"#,
    )
    .filling_in(&["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"]),
    kind(
        "v1",
        "pods",
        "Pod",
        r#""spec": {$POD, "restartPolicy": "Always", "terminationGracePeriodSeconds": 30,
          "dnsPolicy": "ClusterFirst", "serviceAccountName": "default", "serviceAccount": "default",
          "automountServiceAccountToken": false,
          "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
          "schedulerName": "default-scheduler",
          "tolerations": [
            {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute",
             "tolerationSeconds": 300},
            {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute",
             "tolerationSeconds": 300}],
          "priority": 0, "enableServiceLinks": true, "preemptionPolicy": "PreemptLowerPriority",
          "schedulingGates": [{"name": "evenkeel.dev/probe"}]},
        "status": {"phase": "Pending",
          "conditions": [{"type": "PodScheduled", "status": "False", "lastProbeTime": null,
            "lastTransitionTime": "2025-01-01T00:00:00Z", "reason": "SchedulingGated", "message": "gated"}],
          "qosClass": "BestEffort"}"#,
    )
    .filling_in(&["tolerations", "priority", "preemptionPolicy"]),
    kind("v1", "serviceaccounts", "ServiceAccount", r#""automountServiceAccountToken": false"#),
    kind("v1", "secrets", "Secret", r#""data": {"key": "dmFsdWU="}, "type": "Opaque""#),
    kind(
        "v1",
        "persistentvolumeclaims",
        "PersistentVolumeClaim",
        r#""spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}},
          "storageClassName": "evenkeel-probe", "volumeMode": "Filesystem"},
        "status": {}"#,
    )
    .filling_in(&["storageClassName"]),
    kind(
        "v1",
        "limitranges",
        "LimitRange",
        r#""spec": {"limits": [{"type": "Pod", "max": {"cpu": "1"}}]}"#,
    ),
    kind("v1", "resourcequotas", "ResourceQuota", r#""spec": {"hard": {"pods": "1"}}, "status": {}"#),
    kind(
        "v1",
        "endpoints",
        "Endpoints",
        r#""subsets": [{"addresses": [{"ip": "10.0.0.2"}], "ports": [{"port": 80, "protocol": "TCP"}]}]"#,
    ),
    kind(
        "v1",
        "replicationcontrollers",
        "ReplicationController",
        r#""spec": {"replicas": 1, "selector": {"evenkeel.dev/probe": "true"},
          "template": {$TEMPLATE, "spec": {$POD, "restartPolicy": "Always", $REST}}},
        "status": {"replicas": 0}"#,
    ),
    kind(
        "v1",
        "namespaces",
        "Namespace",
        r#""spec": {"finalizers": ["kubernetes"]}, "status": {"phase": "Active"}"#,
    )
    .cluster_scoped(),
    kind(
        "v1",
        "nodes",
        "Node",
        r#""spec": {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]},
        "status": {"daemonEndpoints": {"kubeletEndpoint": {"Port": 0}},
          "nodeInfo": {"machineID": "", "systemUUID": "", "bootID": "", "kernelVersion": "",
            "osImage": "", "containerRuntimeVersion": "", "kubeletVersion": "", "kubeProxyVersion": "",
            "operatingSystem": "", "architecture": ""}}"#,
    )
    .cluster_scoped(),
    kind(
        "apps/v1",
        "deployments",
        "Deployment",
        r#""spec": {"replicas": 1, "selector": $SELECTOR,
          "template": {$TEMPLATE, "spec": {$POD, "restartPolicy": "Always", $REST}},
          "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "25%", "maxSurge": "25%"}},
          "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600},
        "status": {}"#,
    ),
    kind(
        "apps/v1",
        "statefulsets",
        "StatefulSet",
        r#""spec": {"replicas": 1, "selector": $SELECTOR,
          "template": {$TEMPLATE, "spec": {$POD, "restartPolicy": "Always", $REST}},
          "serviceName": "evenkeel-probe", "podManagementPolicy": "OrderedReady",
          "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}},
          "revisionHistoryLimit": 10,
          "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"}},
        "status": {"replicas": 0, "availableReplicas": 0}"#,
    ),
    kind(
        "apps/v1",
        "daemonsets",
        "DaemonSet",
        r#""spec": {"selector": $SELECTOR,
          "template": {$TEMPLATE, "spec": {$POD, "restartPolicy": "Always", $REST}},
          "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}},
          "revisionHistoryLimit": 10},
        "status": {"currentNumberScheduled": 0, "numberMisscheduled": 0, "desiredNumberScheduled": 0,
          "numberReady": 0}"#,
    ),
    kind(
        "apps/v1",
        "replicasets",
        "ReplicaSet",
        r#""spec": {"replicas": 1, "selector": $SELECTOR,
          "template": {$TEMPLATE, "spec": {$POD, "restartPolicy": "Always", $REST}}},
        "status": {"replicas": 0}"#,
    ),
    kind(
        "batch/v1",
        "jobs",
        "Job",
        r#""spec": {"parallelism": 1, "completions": 1, "backoffLimit": 6, "selector": $SELECTOR,
          "manualSelector": true, "template": {$TEMPLATE, "spec": {$POD, "restartPolicy": "Never", $REST}},
          "completionMode": "NonIndexed", "suspend": false, "podReplacementPolicy": "TerminatingOrFailed"},
        "status": {}"#,
    ),
    kind(
        "batch/v1",
        "cronjobs",
        "CronJob",
        r#""spec": {"schedule": "@daily", "concurrencyPolicy": "Allow", "suspend": false,
          "jobTemplate": {$TEMPLATE,
            "spec": {"template": {$TEMPLATE, "spec": {$POD, "restartPolicy": "Never", $REST}}}},
          "successfulJobsHistoryLimit": 3, "failedJobsHistoryLimit": 1},
        "status": {}"#,
    ),
    kind(
        "networking.k8s.io/v1",
        "ingresses",
        "Ingress",
        r#""spec": {"rules": [{"host": "evenkeel-probe.invalid", "http": {"paths": [{"path": "/",
          "pathType": "Prefix", "backend": {"service": {"name": "evenkeel-probe", "port": {"number": 80}}}}]}}]},
        "status": {"loadBalancer": {}}"#,
    ),
    kind(
        "networking.k8s.io/v1",
        "networkpolicies",
        "NetworkPolicy",
        r#""spec": {"podSelector": $SELECTOR, "policyTypes": ["Ingress"]}"#,
    ),
    kind(
        "policy/v1",
        "poddisruptionbudgets",
        "PodDisruptionBudget",
        r#""spec": {"selector": $SELECTOR, "maxUnavailable": 1},
        "status": {"disruptionsAllowed": 0, "currentHealthy": 0, "desiredHealthy": 0, "expectedPods": 0}"#,
    ),
    kind(
        "autoscaling/v2",
        "horizontalpodautoscalers",
        "HorizontalPodAutoscaler",
        r#""spec": {"scaleTargetRef": {"kind": "Deployment", "name": "evenkeel-probe", "apiVersion": "apps/v1"},
          "minReplicas": 1, "maxReplicas": 2,
          "metrics": [{"type": "Resource",
            "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 80}}}]},
        "status": {"desiredReplicas": 0, "currentMetrics": null}"#,
    ),
    kind(
        "autoscaling/v1",
        "horizontalpodautoscalers",
        "HorizontalPodAutoscaler",
        r#""spec": {"scaleTargetRef": {"kind": "Deployment", "name": "evenkeel-probe", "apiVersion": "apps/v1"},
          "minReplicas": 1, "maxReplicas": 2, "targetCPUUtilizationPercentage": 80},
        "status": {"currentReplicas": 0, "desiredReplicas": 0}"#,
    ),
    // A rule would be an escalation for most users who make the dry run.
    kind("rbac.authorization.k8s.io/v1", "roles", "Role", r#""rules": null"#),
    kind(
        "coordination.k8s.io/v1",
        "leases",
        "Lease",
        r#""spec": {"holderIdentity": "evenkeel-probe", "leaseDurationSeconds": 15}"#,
    ),
];

const fn kind(
    api_version: &'static str,
    resource: &'static str,
    kind: &'static str,
    body: &'static str,
) -> BuiltIn {
    BuiltIn { api_version, resource, kind, is_namespaced: true, body, filled_in: &[] }
}

impl BuiltIn {
    /// The members after `metadata`, with no space between them. No string in them has one.
    pub fn body(&self) -> String {
        let mut body = self.body.to_owned();
        for (name, part) in PARTS {
            body = body.replace(name, part);
        }
        body.split_whitespace().collect()
    }

    const fn cluster_scoped(self) -> Self {
        Self { is_namespaced: false, ..self }
    }

    const fn filling_in(self, members_of_spec: &'static [&'static str]) -> Self {
        Self { filled_in: members_of_spec, ..self }
    }
}
