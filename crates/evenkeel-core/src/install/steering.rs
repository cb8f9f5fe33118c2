//! The rights that [steering](crate::steering) takes, and the policy that holds an account to its own
//! Services and pods.
//!
//! RBAC cannot name a Service's pods, nor which Service a slice is for. Without the policy, the account
//! could take any pod in its namespace out of service, and lead any Service's calls elsewhere.

use serde_json::{Map, Value, json};

use super::policy::{self, NEW, OLD, Validating, all, same_below};
use super::rbac::named;
use crate::spec::Spec;
use crate::steering::SERVICE_LABEL;

/// On each pod that steers, with the value `true`. A Service's selector would not do for the policy: of two
/// webhooks with one account, each one's policy would refuse the other's pods.
pub const POD_LABEL: &str = "evenkeel.dev/steers";

const SLICES: &str = "discovery.k8s.io";

/// The rules of a Role of its own, so that an apply without it leaves the old pods able to tidy up.
pub fn rules(spec: &Spec) -> Vec<Value> {
    let names = Vec::from_iter(spec.services().iter().map(|it| spec.steered_slice(it)));
    let names = Vec::from_iter(names.iter().map(String::as_str));
    vec![
        json!({"apiGroups": [SLICES], "resources": ["endpointslices"], "verbs": ["watch"]}),
        // OpenShift lets only those who may delete an object change its owners.
        named(SLICES, "endpointslices", &names, &["create", "patch", "update", "delete"]),
        json!({"apiGroups": [""], "resources": ["pods/status"], "verbs": ["patch"]}),
    ]
}

/// Who steers.
#[derive(Debug)]
pub struct Steerers<'a> {
    /// The policy is named after this and the namespace.
    pub name: &'a str,
    /// That of the accounts, their Services and their pods.
    pub namespace: &'a str,
    /// The ServiceAccounts.
    pub accounts: &'a [&'a str],
    /// Whether they may patch the status of every pod there without our grant.
    pub may_patch_pods: bool,
}

impl Steerers<'_> {
    /// The policy and its binding.
    pub fn policy(&self, spec: &Spec) -> Vec<Value> {
        let services = spec.services().iter().map(|it| (spec.steered_slice(it), it.clone().into()));
        let services = Map::from_iter(services);
        let mut rules = vec![json!({
            "apiGroups": [SLICES],
            "apiVersions": ["v1"],
            "operations": ["CREATE", "UPDATE"],
            "resources": ["endpointslices"],
            "resourceNames": Vec::from_iter(services.keys()),
        })];
        let is_its_own = format!(
            "request.kind.kind != 'EndpointSlice' ||\n\
             {NEW}.metadata.?labels[?'{SERVICE_LABEL}'].orValue('') == {}[request.name]",
            Value::from(services)
        );
        let mut validations =
            vec![policy::validation("this account may steer only its own Service", &is_its_own)];
        if !self.may_patch_pods {
            rules.push(json!({
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "operations": ["UPDATE"],
                "resources": ["pods/status"],
            }));
            validations.push(policy::validation(
                "this account may only mark its own pods that steer as not Ready",
                &format!("request.kind.kind != 'Pod' ||\n{}", self.marks_its_own_pod()),
            ));
        }
        let status = "authorizer.group('').resource('pods').subresource('status')";
        let home = json!({"matchLabels": {"kubernetes.io/metadata.name": self.namespace}});
        let validating = Validating {
            name: policy::name(self.namespace, &format!("steer.{}", self.name)),
            namespace: self.namespace,
            accounts: self.accounts,
            constraints: json!({"resourceRules": rules, "namespaceSelector": home}),
            // We grant neither of these, and must not take away what another role has given.
            has_the_right: format!(
                "request.kind.kind == 'Pod' && ({status}.check('patch').allowed() ||\n\
                 {status}.namespace(request.namespace).name(request.name).check('update').allowed())"
            ),
            validations,
        };
        validating.objects()
    }

    fn marks_its_own_pod(&self) -> String {
        let conditions = |pod| format!("{pod}.status.?conditions.orValue([])");
        let others = |pod| format!("{}.filter(c, c.type != 'Ready')", conditions(pod));
        all([
            format!("{OLD}.spec.serviceAccountName in {}", json!(self.accounts)),
            format!("{OLD}.metadata.?labels[?'{POD_LABEL}'].hasValue()"),
            // A write to the status can change a pod's labels too.
            same_below(".metadata", &["managedFields", "resourceVersion"]),
            same_below(".status", &["conditions"]),
            format!("{} == {}", others(NEW), others(OLD)),
            format!("{}.all(c, c.type != 'Ready' || c.status == 'False')", conditions(NEW)),
        ])
    }
}
