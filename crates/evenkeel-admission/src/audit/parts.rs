//! Compares pods by the names of their parts. No value is looked at, so none can leak, and a token or
//! an image that has moved on is no difference.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use evenkeel_objects::{items, text};
use serde::Serialize;
use serde_json::Value;

use crate::new_pod::TOKEN_VOLUME;

const SEPARATORS: [char; 3] = ['-', '_', '.'];

/// A container, a volume or a variable of a pod.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Part {
    /// Which of those it is.
    pub kind: PartKind,
    /// The container that a variable is in.
    pub container: Option<String>,
    /// Its name. In a report, `*` stands for an end that is random.
    pub name: String,
}

/// What a part is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PartKind {
    /// An init container too, since an injector's next release may make a native sidecar of it.
    Container,
    /// A volume.
    Volume,
    /// An entry of `env`.
    Variable,
    /// An entry of `envFrom`, by the name of its Secret or ConfigMap.
    VariablesFrom,
}

/// What new pods of one template get.
#[derive(Debug)]
pub struct Comparison {
    /// What was sent.
    pub template: BTreeSet<Part>,
    /// What a dry run made of it.
    pub first: BTreeSet<Part>,
    /// What another did, which tells the names that are random.
    pub second: BTreeSet<Part>,
}

/// The parts in a pod's `spec`.
pub fn parts_of(spec: &Value) -> BTreeSet<Part> {
    let mut parts = BTreeSet::new();
    let mut add = |kind, container: Option<&str>, name: &Value| {
        parts.insert(Part { kind, container: container.map(Into::into), name: text(name).into() });
    };
    for container in items(&spec["initContainers"]).iter().chain(items(&spec["containers"])) {
        let within = container["name"].as_str();
        add(PartKind::Container, None, &container["name"]);
        for variable in items(&container["env"]) {
            add(PartKind::Variable, within, &variable["name"]);
        }
        for source in items(&container["envFrom"]) {
            let reference = source.get("secretRef").unwrap_or(&source["configMapRef"]);
            add(PartKind::VariablesFrom, within, &reference["name"]);
        }
    }
    for volume in items(&spec["volumes"]) {
        if !text(&volume["name"]).starts_with(TOKEN_VOLUME) {
            add(PartKind::Volume, None, &volume["name"]);
        }
    }
    parts
}

impl Comparison {
    /// What admission adds to a new pod, and the pod with these parts has nothing like.
    pub fn lacking_in(&self, pod: &BTreeSet<&Part>) -> Vec<Part> {
        let has_its_container = |part: &&Part| {
            let is_it = |it: &&Part| {
                it.kind == PartKind::Container && Some(&it.name) == part.container.as_ref()
            };
            part.container.is_none() || pod.iter().any(is_it)
        };
        let added = self.first.difference(&self.template).filter(has_its_container);
        let (steady, random): (Vec<_>, Vec<_>) =
            added.filter(|it| !pod.contains(it)).partition(|it| self.second.contains(it));
        let mut spare = Vec::from_iter(pod.iter().copied().filter(|it| !self.first.contains(it)));
        // A pod that stands in for its own template has its random names in there too.
        let is_its_own_template = pod.iter().copied().eq(&self.template);
        let mut lacking = Vec::new();

        let mut random = Vec::from_iter(
            random.into_iter().filter_map(|it| Some((it, self.stem_of_random(it)?))),
        );
        random.sort_by_key(|(_, stem)| Reverse(stem.len()));
        for (part, stem) in random {
            let has_one = is_its_own_template && pod.iter().any(|it| it.is_like(part, stem));
            if !has_one && !take_one_like(&mut spare, part, stem) {
                lacking.push(Part { name: format!("{stem}*"), ..part.clone() });
            }
        }
        // A name may also end in a date or a hash, or have changed with the injector's release.
        for part in steady {
            let stem = stem_of(&part.name);
            // An injector may number what it adds, and go on counting in a pod that has it already.
            let unnumbered = part.name.trim_end_matches(|c: char| c.is_ascii_digit());
            let is_the_next = is_its_own_template
                && unnumbered != part.name
                && pod.iter().any(|it| it.is_like(part, unnumbered));
            if !is_the_next && (stem.is_empty() || !take_one_like(&mut spare, part, stem)) {
                lacking.push(part.clone());
            }
        }
        lacking.sort();
        lacking
    }

    /// What the name of `part` shares with its counterpart in the second dry run, if it has one.
    fn stem_of_random<'a>(&self, part: &'a Part) -> Option<&'a str> {
        let counterparts = self.second.difference(&self.first).filter(|it| it.is_like(part, ""));
        let shared = counterparts.map(|other| {
            let same =
                part.name.chars().zip(other.name.chars()).take_while(|(one, other)| one == other);
            same.map(|(one, _)| one.len_utf8()).sum::<usize>()
        });
        Some(stem_of(&part.name[..shared.max()?]))
    }
}

impl Part {
    fn is_like(&self, other: &Self, stem: &str) -> bool {
        self.kind == other.kind && self.container == other.container && self.name.starts_with(stem)
    }
}

/// Up to the last separator, since two random ends may start alike.
fn stem_of(name: &str) -> &str {
    name.trim_end_matches(|c| !SEPARATORS.contains(&c))
}

fn take_one_like(spare: &mut Vec<&Part>, part: &Part, stem: &str) -> bool {
    spare.iter().position(|it| it.is_like(part, stem)).map(|at| spare.remove(at)).is_some()
}

#[test]
fn a_name_that_varies_is_missed_only_where_the_pod_has_nothing_in_its_place() {
    let containers = |names: &str| {
        let each = names.split(' ').map(|name| serde_json::json!({"name": name}));
        parts_of(&serde_json::json!({"containers": Vec::from_iter(each)}))
    };
    for (template, first, second, pod, expected) in [
        ("app", "app proxy", "app proxy", "app", "proxy"),
        ("app", "app proxy", "app proxy", "app proxy extra", ""),
        ("app new", "app new", "app new", "app", ""),
        ("app", "app log-ab1", "app log-ab2", "app log-zzz", ""),
        ("app", "app log-ab1", "app log-ab2", "app", "log-*"),
        ("app", "app qwe", "app rty", "app uio", ""),
        ("app", "app log-ab1 log-agent", "app log-xy2 log-agent", "app log-zzz", "log-agent"),
        ("app", "app conf-0102", "app conf-0102", "app conf-0101", ""),
        ("app", "app sometimes", "app", "app", ""),
        ("app aide1", "app aide1 aide2", "app aide1 aide2", "app aide1", ""),
        ("app uio", "app uio qwe", "app uio rty", "app uio", ""),
        ("app log-z", "app log-z log-a", "app log-z log-b", "app log-z", ""),
    ] {
        let [template, first, second, pod] = [template, first, second, pod].map(containers);
        let lacking = Comparison { template, first, second }.lacking_in(&pod.iter().collect());
        let names = Vec::from_iter(lacking.into_iter().map(|part| part.name));
        assert_eq!(names.join(" "), expected, "{pod:?}");
    }
}
