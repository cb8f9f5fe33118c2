//! The restraint: a ValidatingAdmissionPolicy that holds a replica's account to `caBundle`.
//!
//! RBAC cannot name a field, and whoever may patch one webhook configuration can have it sent every
//! Secret in the cluster. The policy lists what may differ, so it also covers fields that a later
//! Kubernetes adds.

use serde_json::Value;

use super::policy::{self, NEW, OLD, Validating, all, same, same_below};
use crate::registration::{TargetId, TargetKind};
use crate::spec::Spec;

/// Asks RBAC about the kind that is written.
const RIGHTS: &str = "authorizer.group(request.resource.group).resource(request.resource.resource)";

/// Who is restrained, and where.
#[derive(Debug)]
pub struct Restraint<'a> {
    /// The policy is named after this and the namespace.
    pub name: &'a str,
    /// That of the accounts and their Services.
    pub namespace: &'a str,
    /// The ServiceAccounts.
    pub accounts: &'a [&'a str],
    /// Whether they also run the Job that turns a CRD's conversion off.
    pub uninstalls: bool,
}

impl Restraint<'_> {
    /// The policy and its binding, if `spec` is granted a write. It leaves out each target that the
    /// accounts `may_write` without that grant.
    pub fn objects(&self, spec: &Spec, may_write: impl Fn(&TargetId) -> bool) -> Vec<Value> {
        let targets = Vec::from_iter(spec.targets().iter().filter(|target| !may_write(target)));
        if targets.is_empty() || !spec.certificates().authority.writes_bundles() {
            return Vec::new();
        }
        // We grant neither of these, and must not take away what another role has given.
        let has_the_right = format!(
            "{RIGHTS}.check('patch').allowed() ||\n\
             {RIGHTS}.name(request.name).check('update').allowed()"
        );
        let validating = Validating {
            name: policy::name(self.namespace, self.name),
            namespace: self.namespace,
            accounts: self.accounts,
            constraints: policy::updates_of(&targets),
            has_the_right,
            validations: self.validations(&targets),
        };
        validating.objects()
    }

    fn validations(&self, targets: &[&TargetId]) -> Vec<Value> {
        let has = |is_it: fn(TargetKind) -> bool| targets.iter().any(|target| is_it(target.kind));
        // The API server changes those three in any write, and keeps the status out of this one.
        let metadata = all([
            same_below(".metadata", &["generation", "managedFields", "resourceVersion"]),
            same_below("", &["metadata", "spec", "status", "webhooks"]),
        ]);
        let mut validations = vec![validation("its metadata", &metadata)];
        if has(TargetKind::is_admission) {
            let others = "!request.kind.kind.endsWith('WebhookConfiguration')";
            let expression = format!("{others} ||\n{}", self.webhooks());
            validations.push(validation("another part of its webhooks", &expression));
        }
        if has(|kind| kind == TargetKind::Crd) {
            let mut ways = vec![
                format!(
                    "request.kind.kind != 'CustomResourceDefinition' || {NEW}.spec == {OLD}.spec"
                ),
                self.spec(&["conversion", "webhook", "clientConfig"]),
            ];
            ways.extend(self.uninstalls.then(conversion_turned_off));
            validations.push(validation("another part of the CRD", &ways.join(" ||\n")));
        }
        if has(|kind| kind == TargetKind::ApiService) {
            let expression = format!("request.kind.kind != 'APIService' ||\n{}", self.spec(&[]));
            validations.push(validation("another part of the APIService", &expression));
        }
        validations
    }

    fn webhooks(&self) -> String {
        let entry = all([
            same("n", "o", &["clientConfig"]),
            self.client_config("n.clientConfig", "o.clientConfig"),
        ]);
        namesakes(".?webhooks.orValue([])", &entry)
    }

    /// Whether the specs differ only in the bundle of the map at `path`.
    fn spec(&self, path: &[&str]) -> String {
        let (mut at, mut terms) = (".spec".to_owned(), Vec::new());
        for step in path {
            terms.push(same_below(&at, &[step]));
            at += &format!(".{step}");
            terms.push(format!("has({NEW}{at}) && has({OLD}{at})"));
        }
        terms.push(self.client_config(&format!("{NEW}{at}"), &format!("{OLD}{at}")));
        all(terms)
    }

    /// The bundle of a Service in another namespace is another party's.
    fn client_config(&self, new: &str, old: &str) -> String {
        let home = Value::from(self.namespace);
        let is_ours = format!("(!has({old}.service) || {old}.service.namespace == {home})");
        format!("({new} == {old} ||\n{})", all([is_ours, same(new, old, &["caBundle"])]))
    }
}

fn validation(what: &str, expression: &str) -> Value {
    let message = format!("this account may change only caBundle, and the write changes {what}");
    policy::validation(&message, expression)
}

/// What an uninstall does, while it has the right to the CRD's status that its migration needs.
fn conversion_turned_off() -> String {
    let version = all(["n.served == n.storage".into(), same("n", "o", &["served"])]);
    all([
        format!("{NEW}.spec.conversion.strategy == 'None'"),
        same_below(".spec", &["conversion", "versions"]),
        namesakes(".spec.versions", &version),
        format!("{RIGHTS}.subresource('status').name(request.name).check('patch').allowed()"),
    ])
}

/// Whether both objects' `list` has the same names in the same order, and `test` holds for each new
/// item `n` and old item `o` of one name. CEL in Kubernetes 1.30 cannot count through a list.
fn namesakes(list: &str, test: &str) -> String {
    all([
        format!("{NEW}{list}.map(n, n.name) == {OLD}{list}.map(o, o.name)"),
        format!("{NEW}{list}.all(n, {OLD}{list}.exists(o, o.name == n.name &&\n{test}))"),
    ])
}
