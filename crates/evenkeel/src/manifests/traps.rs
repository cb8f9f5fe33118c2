//! Refuses a webhook that the API server would refuse, or would take and never get a sound answer from.

use std::collections::BTreeSet;

use evenkeel_core::registration::{Entry, Rule, operations_on};
use evenkeel_core::review::specimen::Specimen;
use evenkeel_core::text::is_label_key;
use kube::api::ApiResource;
use serde_json::{Value, json};

use crate::error::{Error, require};
use crate::handlers::Admission;

/// The API server takes 64, and evenkeel may add four.
const MOST_CONDITIONS: usize = 60;

/// The API server's own groups under `k8s.io`, where CRDs such as the Gateway API's are too.
const BUILT_IN: &str = "admissionregistration apiextensions apiregistration authentication authorization \
    certificates coordination discovery events flowcontrol.apiserver internal.apiserver networking node \
    rbac.authorization resource scheduling storage storagemigration";

/// The subresources whose requests hold another kind than their resource's.
const OTHER_KINDS: [(&str, &str); 9] = [
    ("attach", "PodAttachOptions"),
    ("binding", "Binding"),
    ("eviction", "Eviction"),
    ("exec", "PodExecOptions"),
    ("portforward", "PodPortForwardOptions"),
    ("proxy", "ProxyOptions"),
    ("scale", "Scale"),
    ("token", "TokenRequest"),
    ("*", "options"),
];

/// `entry` has the hook's rules, each with its operations, and only the hook's own conditions.
pub(super) fn check(admission: &Admission, entry: &Entry) -> Result<(), Error> {
    for rule in &entry.rules {
        check_operations(&entry.name, rule)?;
        if let Some(handled) = &admission.hook.handles {
            check_kind(&entry.name, handled, rule)?;
        }
    }
    check_conditions(entry)?;
    check_defaults(admission, entry)
}

/// The API server takes a rule with operations to spare, so only one that it never matches is refused.
fn check_operations(webhook: &str, rule: &Rule) -> Result<(), Error> {
    for resource in &rule.resources {
        let Some(possible) = operations_on(resource) else { continue };
        let is_called = possible.iter().any(|it| rule.operations.iter().any(|named| named == it));
        require(is_called, || {
            let way_out = match possible {
                [] => "take it out, since it is only read".into(),
                some => format!("give it {} with Hook::resource_for", some.join(" or ")),
            };
            let operations = rule.operations.join(" or ");
            format!("{webhook} names {resource}, which never gets {operations}: {way_out}")
        })?;
    }
    Ok(())
}

/// Two CRDs may well share a type, so they are not held against each other.
fn check_kind(webhook: &str, handled: &ApiResource, rule: &Rule) -> Result<(), Error> {
    let fits = |named: &[String], own: &str| named.iter().all(|it| it == own || it == "*");
    for named in &rule.resources {
        let (resource, subresource) = named.split_once('/').unwrap_or((named, ""));
        let is_sound = match OTHER_KINDS.iter().find(|(name, _)| *name == subresource) {
            Some((_, kind)) => handled.kind.ends_with(kind),
            None if is_custom(&handled.group) => {
                let is_its_own = |group: &str| group == "*" && resource == handled.plural;
                rule.api_groups.iter().all(|group| is_custom(group) || is_its_own(group))
            }
            None => {
                resource == handled.plural
                    && fits(&rule.api_groups, &handled.group)
                    && fits(&rule.api_versions, &handled.version)
                    // The versions of this group alone differ in their fields.
                    && (handled.group != "autoscaling" || rule.api_versions == [handled.version.clone()])
            }
        };
        require(is_sound, || {
            format!(
                "{webhook} takes a {} of {}, and is registered for {named} in {}, whose objects do not fit \
                 that: take the type that they have, or a DynamicObject with validate_as or mutate_as",
                handled.kind,
                handled.api_version,
                [&rule.api_groups[..], &rule.api_versions]
                    .concat()
                    .join("/")
                    .trim_start_matches('/'),
            )
        })?;
    }
    Ok(())
}

fn is_custom(group: &str) -> bool {
    let is_built_in =
        group.strip_suffix(".k8s.io").is_some_and(|it| BUILT_IN.split(' ').any(|own| own == it));
    group.contains('.') && !is_built_in
}

fn check_conditions(Entry { name: webhook, match_conditions, .. }: &Entry) -> Result<(), Error> {
    require(match_conditions.len() <= MOST_CONDITIONS, || {
        format!("{webhook} has over {MOST_CONDITIONS} match conditions: join some with &&")
    })?;
    let mut names = BTreeSet::new();
    for condition in match_conditions {
        let name = &condition.name;
        require(is_label_key(name) && !name.starts_with("evenkeel.dev/"), || {
            format!(
                "a match condition of {webhook} cannot be called {name:?}: use a name such as not-nodes"
            )
        })?;
        require(names.insert(name), || {
            format!("two match conditions of {webhook} are called {name}: rename one")
        })?;
        require(!condition.expression.trim().is_empty(), || {
            format!(
                "the match condition {name} of {webhook} is empty: give it an expression in CEL"
            )
        })?;
    }
    Ok(())
}

/// A custom resource is spared, since it comes with every default of its schema.
fn check_defaults(admission: &Admission, entry: &Entry) -> Result<(), Error> {
    let Some(problem_of_type) = admission.problem_of_type else { return Ok(()) };
    let mut objects = Vec::new();
    for specimen in Specimen::built_in() {
        let subject = &specimen.subject;
        let is_sent = |rule: &Rule| {
            let lists = |operation| rule.lists(operation, &subject.group, &subject.resource);
            (lists("CREATE") || lists("UPDATE"))
                && rule.takes(&subject.version, subject.is_namespaced)
        };
        if entry.rules.iter().any(is_sent) {
            objects.push(as_users_write_it(specimen.to_create()));
        }
    }
    let mut groups = entry.rules.iter().flat_map(|rule| &rule.api_groups);
    if objects.is_empty() && groups.all(|group| group == "*" || is_custom(group)) {
        return Ok(());
    }
    problem_of_type(&entry.name, &objects).map(Error::Declaration).map_or(Ok(()), Err)
}

/// A made-up object sets these so that any policy admits it. Most real ones leave them out.
fn as_users_write_it(mut object: Value) -> Value {
    match &mut object {
        Value::Object(members) => {
            members.remove("automountServiceAccountToken");
            for (key, member) in members {
                let is_optional = key == "securityContext" || key == "resources";
                *member = if is_optional { json!({}) } else { as_users_write_it(member.take()) };
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|it| *it = as_users_write_it(it.take())),
        _ => {}
    }
    object
}
