//! A cluster with one webhook and the evidence on it, for the tests of the rules.
//!
//! The rules get only the objects that they ask a cluster for, so a test fails if its rule looks at
//! a kind that it has not declared.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::*;
use evenkeel_core::pki::Root;
use evenkeel_objects::{Inventory, Listed, Object, Source, manifest};
use jiff::Timestamp;
use serde_json::json;

use crate::evidence::{Calls, Evidence, Layer, Probed, Route, Stored};
use crate::examine::{diagnose, queries};
use crate::finding::{Code, Finding};
use crate::report::Report;

// How the API server's errors end, after `failed calling webhook "...": failed to call webhook: `.
pub const CONNECTION_REFUSED: &str = r#"Post "https://shop.shop.svc:443/?timeout=10s": dial tcp 10.202.222.63:443: connect: connection refused"#;
pub const NO_ENDPOINTS: &str =
    r#"Post "https://shop.shop.svc:443/?timeout=10s": no endpoints available for service "shop""#;
pub const TIMED_OUT: &str =
    r#"Post "https://shop.shop.svc:443/?timeout=10s": context deadline exceeded"#;
pub const UNKNOWN_AUTHORITY: &str = r#"Post "https://shop.shop.svc:443/?timeout=10s": tls: failed to verify certificate: x509: certificate signed by unknown authority"#;
pub const NOT_FOUND: &str = "the server could not find the requested resource";

pub const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
pub const DAY: Duration = Duration::from_secs(24 * 3600);

const CONFIGURATION: &str = "{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration,
    metadata: {name: shop}, webhooks: [{name: shop.example, failurePolicy: Fail, sideEffects: None,
      clientConfig: {service: {namespace: shop, name: shop}, caBundle: BUNDLE},
      rules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]}]}";
const CRD: &str = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
    metadata: {name: orders.shop.example}, status: {storedVersions: [v1alpha1, v1]},
    spec: {group: shop.example, versions: [{name: v1alpha1}, {name: v1, storage: true}], conversion: {strategy: Webhook,
      webhook: {clientConfig: {service: {namespace: shop, name: shop}, caBundle: BUNDLE}}}}}";
const BACKEND: [&str; 3] = [
    "{apiVersion: v1, kind: Service, metadata: {name: shop, namespace: shop},
      spec: {selector: {app: shop}, ports: [{port: 443, targetPort: 9443}]}}",
    "{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop, namespace: shop},
      spec: {replicas: 2, selector: {matchLabels: {app: shop}}, template: {metadata: {labels: {app: shop}},
        spec: {containers: [{name: app, image: shop, ports: [{containerPort: 9443}], readinessProbe: {},
          lifecycle: {preStop: {}}}]}}}}",
    "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: shop, namespace: shop},
      spec: {selector: {matchLabels: {app: shop}}}}",
];

pub struct Scene {
    /// The first holds the webhook.
    documents: Vec<String>,
    bundle: String,
    unlisted: Vec<&'static str>,
    evidence: Evidence,
    stored: Vec<Stored>,
}

/// A CA of its own, as a `caBundle`.
pub fn new_bundle() -> String {
    BASE64_STANDARD.encode(Root::generate("test", NOW, DAY * 3650).unwrap().certificate().to_pem())
}

impl Scene {
    /// A mutator with no fault, of which nothing has been seen.
    pub fn new() -> Self {
        let documents = [CONFIGURATION].into_iter().chain(BACKEND).map(String::from).collect();
        Self {
            documents,
            bundle: new_bundle(),
            unlisted: Vec::new(),
            evidence: Evidence::default(),
            stored: Vec::new(),
        }
    }

    /// A conversion webhook in its place, with objects in an old version.
    pub fn converting() -> Self {
        Self::new().edited(CONFIGURATION, CRD)
    }

    /// A conversion webhook of which OLM has written these `fields`.
    pub fn under_olm(fields: &str) -> Self {
        let owner =
            format!("{{manager: olm, fieldsV1: {{'f:spec': {{'f:conversion': {{{fields}}}}}}}}}");
        Self::converting()
            .edited("[v1alpha1, v1]", "[v1]")
            .edited("shop.example},", &format!("shop.example, managedFields: [{owner}]}},"))
    }

    pub fn edited(mut self, old: &str, new: &str) -> Self {
        let document = self.documents.iter_mut().find(|it| it.contains(old)).expect(old);
        *document = document.replace(old, new);
        self
    }

    pub fn with(mut self, document: &str) -> Self {
        self.documents.push(document.into());
        self
    }

    pub fn without(mut self, kind: &str) -> Self {
        self.documents.retain(|document| !document.contains(&format!("kind: {kind},")));
        self
    }

    /// RBAC keeps this kind from the doctor.
    pub fn unlisted(mut self, kind: &'static str) -> Self {
        self.unlisted.push(kind);
        self
    }

    /// Each manager wrote one field of the webhook, by an `Apply` or an `Update`.
    pub fn owned(self, owners: &[(&str, &str, &str)]) -> Self {
        let entries = Vec::from_iter(owners.iter().map(|(manager, operation, field)| {
            let fields =
                json!({"f:webhooks": {r#"k:{"name":"shop.example"}"#: {format!("f:{field}"): {}}}});
            json!({"manager": manager, "operation": operation, "fieldsV1": fields})
        }));
        self.edited("}, webhooks", &format!(", managedFields: {}}}, webhooks", json!(entries)))
    }

    pub fn probed(mut self, probe: Probed) -> Self {
        self.evidence.probes.push(probe);
        self
    }

    /// A pod has ended three times, last after `life` seconds. It may have been up again for some.
    pub fn with_crashing_pod(self, life: u64, uptime: Option<u64>) -> Self {
        let ago = |seconds: u64| NOW - Duration::from_secs(seconds);
        let ended = uptime.unwrap_or(0) + 10;
        let state = match uptime {
            Some(seconds) => json!({"running": {"startedAt": ago(seconds).to_string()}}),
            None => json!({"waiting": {"reason": "CrashLoopBackOff"}}),
        };
        let (from, to) = (ago(ended + life).to_string(), ago(ended).to_string());
        let last = json!({"terminated": {"exitCode": 1, "startedAt": from, "finishedAt": to}});
        let status = json!({"name": "app", "restartCount": 3, "state": state, "lastState": last});
        self.with_pod(&json!({"phase": "Running", "containerStatuses": [status]}))
    }

    /// The pods mount a Secret that this manager wrote, before or after they started.
    pub fn mounting(mut self, manager: &str, is_newer: bool) -> Self {
        let time = (NOW - DAY * if is_newer { 1 } else { 3 }).to_string();
        let fields = json!({"f:data": {"f:ca": {}, "f:cert": {}, "f:key": {}}});
        let owners = json!([{"manager": manager, "time": time, "fieldsV1": fields}]);
        let secret = json!({"metadata": {"name": "shop-tls", "managedFields": owners}});
        self.evidence.secrets.push(Object::live(secret));
        self.edited(
            "spec: {containers",
            "spec: {volumes: [{secret: {secretName: shop-tls}}], containers",
        )
        .with_pod(&json!({"startTime": (NOW - DAY * 2).to_string()}))
    }

    fn with_pod(self, status: &serde_json::Value) -> Self {
        self.with(&format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: shop-1, namespace: shop, labels: {{app: shop}}}},
              spec: {{nodeName: a, containers: [{{ports: [{{containerPort: 9443}}]}}]}}, status: {status}}}"
        ))
    }

    /// The API server counted these calls.
    pub fn counted(mut self, calls: Calls) -> Self {
        self.evidence.calls = Some(calls);
        self
    }

    /// This was read of the objects of the CRD.
    pub fn storing(mut self, stored: Stored) -> Self {
        self.stored.push(Stored { crd: "orders.shop.example".into(), ..stored });
        self
    }

    /// A dry run got through.
    pub fn admitted(self) -> Self {
        self.probed(Probed { route: Route::ApiServer, ..Probed::default() }.ended(Ok(None)))
    }

    /// A dry run ended in this `message`.
    pub fn refused(self, message: &str) -> Self {
        self.probed(
            Probed { route: Route::ApiServer, ..Probed::default() }
                .ended(Err(Layer::explain(message))),
        )
    }

    /// One more replica answered, with a certificate of its own that has this age and life in days.
    pub fn serving(self, age: u32, life: u32) -> Self {
        let certificate =
            Root::generate("test", NOW - DAY * age, DAY * life).unwrap().certificate().clone();
        let expires = Some(certificate.not_after());
        self.probed(
            Probed { chain: vec![certificate], expires, ..Probed::default() }.ended(Ok(None)),
        )
    }

    /// While it was watched, the configuration became the original with this edit.
    pub fn rewritten(mut self, old: &str, new: &str) -> Self {
        let revision = self.parse(&self.documents[0].replace(old, new));
        self.evidence.revisions.push(revision);
        self
    }

    pub fn finds(&self, code: Code) -> Finding {
        let all = self.findings(|asking| asking == code);
        all.iter()
            .find(|it| it.code == code)
            .unwrap_or_else(|| panic!("no {code} in {all:#?}"))
            .clone()
    }

    pub fn finds_only(&self, code: Code) -> Finding {
        let all = self.findings(|_| true);
        assert_eq!(Vec::from_iter(all.iter().map(|it| it.code)), [code], "{all:#?}");
        self.finds(code)
    }

    pub fn report(&self) -> Report {
        self.examine(|_| true)
    }

    pub fn codes(&self) -> Vec<Code> {
        self.findings(|_| true).iter().map(|finding| finding.code).collect()
    }

    pub fn is_clean(&self) {
        assert_eq!(self.findings(|_| true), []);
    }

    fn parse(&self, document: &str) -> Arc<Object> {
        let text = document.replace("BUNDLE", &self.bundle);
        Object::live(manifest::read("scene", text.as_bytes()).unwrap().remove(0).value).into()
    }

    fn findings(&self, asking: impl Fn(Code) -> bool) -> Vec<Finding> {
        self.examine(asking).findings
    }

    /// With what the rules that are `asking` have read.
    fn examine(&self, asking: impl Fn(Code) -> bool) -> Report {
        let all = Vec::from_iter(self.documents.iter().map(|document| self.parse(document)));
        let mut listed = BTreeSet::new();
        let mut inventory = Inventory::new([all[0].clone()], Source::Files).unwrap();
        for _ in 0..2 {
            let asked = queries(&inventory, &asking).into_iter().map(|query| query.kind.name);
            let allowed = asked.filter(|kind| !self.unlisted.contains(kind));
            listed
                .extend(allowed.map(|kind| Listed { kind: kind.into(), namespace: String::new() }));
            let is_read = |it: &&Arc<Object>| {
                it.is(&all[0]) || listed.iter().any(|list| list.kind == it.kind())
            };
            let source = Source::Cluster { listed: listed.clone() };
            inventory = Inventory::new(all.iter().filter(is_read).cloned(), source).unwrap();
        }
        inventory.has_all_webhooks = true;
        diagnose(&inventory, std::slice::from_ref(&self.evidence), &self.stored, NOW)
    }
}
