//! The restraint: a ValidatingAdmissionPolicy that holds a replica's account to `caBundle`.
//!
//! RBAC cannot name a field, and whoever may patch one webhook configuration can have it sent every
//! Secret in the cluster. The policy lists what may differ, so it also covers fields that a later
//! Kubernetes adds.

use serde_json::Value;

use super::policy::{self, NEW, OLD, Validating, all, same, same_below};
use crate::registration::{NARROWING_CONDITION, PHASE_IN_ANNOTATION, TargetId, TargetKind};
use crate::run_time::phasing::LINE_IN_CEL;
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
    /// Whether they run the library, which also has rules at run time, and a Job that turns a CRD's
    /// conversion off.
    pub is_library: bool,
}

impl Restraint<'_> {
    /// The policy and its binding, if `spec` is granted a write. It leaves out each target that the
    /// accounts `may_write` without that grant.
    pub fn objects(&self, spec: &Spec, may_write: impl Fn(&TargetId) -> bool) -> Vec<Value> {
        let granted = spec.targets().iter().filter(|target| spec.may_patch(target.kind));
        let targets = Vec::from_iter(granted.filter(|target| !may_write(target)));
        if targets.is_empty() {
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
            ways.extend(self.is_library.then(conversion_turned_off));
            validations.push(validation("another part of the CRD", &ways.join(" ||\n")));
        }
        if has(|kind| kind == TargetKind::ApiService) {
            let expression = format!("request.kind.kind != 'APIService' ||\n{}", self.spec(&[]));
            validations.push(validation("another part of the APIService", &expression));
        }
        validations
    }

    fn webhooks(&self) -> String {
        let mut terms = vec![self.client_config("n.clientConfig", "o.clientConfig")];
        let but_for_the_bundle = same("n", "o", &["clientConfig"]);
        terms.push(if self.is_library {
            let but_for_the_rules = all([self.is_ours("o.clientConfig"), run_time_rules()]);
            format!("({but_for_the_bundle} ||\n{but_for_the_rules})")
        } else {
            but_for_the_bundle
        });
        namesakes(".?webhooks.orValue([])", &all(terms))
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

    fn client_config(&self, new: &str, old: &str) -> String {
        format!("({new} == {old} ||\n{})", all([self.is_ours(old), same(new, old, &["caBundle"])]))
    }

    /// An entry that calls a Service in another namespace is another party's.
    fn is_ours(&self, config: &str) -> String {
        let home = Value::from(self.namespace);
        format!("(!has({config}.service) || {config}.service.namespace == {home})")
    }
}

/// Whether the entries `n` and `o` differ only in the condition that narrows them, and in rules that the
/// installer has left to be phased in. Neither can have the webhook sent more than the installer said.
fn run_time_rules() -> String {
    let others = |entry| {
        format!("{entry}.?matchConditions.orValue([]).filter(c, c.name != '{NARROWING_CONDITION}')")
    };
    let waiting =
        format!("{OLD}.metadata.?annotations[?'{PHASE_IN_ANNOTATION}'].orValue('').split('\\n')");
    all([
        same("n", "o", &["clientConfig", "matchConditions", "rules"]),
        format!("{} == {}", others("n"), others("o")),
        format!(
            "(n.?rules.orValue([]) == o.?rules.orValue([]) ||\n\
             has(n.rules) && n.rules.all(r, {LINE_IN_CEL} in {waiting}))"
        ),
    ])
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
