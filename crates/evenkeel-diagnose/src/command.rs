//! Commands that are safe to paste, and that `doctor --fix` can run.

use std::fmt;

use evenkeel_core::text::{ascii_json, one_line};
use evenkeel_objects::Object;
use serde::Serialize;
use serde_json::Value;

/// The field manager of every patch that is printed, by which a later run knows them.
pub const FIELD_MANAGER: &str = "evenkeel-doctor";

/// Calls of kubectl, each made only if the last succeeded. `Display` quotes them for a POSIX shell.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Command {
    steps: Vec<Step>,
    /// Those that choose the cluster.
    flags: Vec<String>,
}

/// One call.
#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// Of kubectl, with these arguments. No cure has such a step.
    Run(Vec<String>),
    /// Of evenkeel itself, which takes kubectl's flags.
    Own(Vec<String>),
    /// A JSON patch of objects in one namespace.
    Patch(Vec<Target>, Vec<Value>),
    /// A strategic merge patch, which finds a list's items by their names.
    Merge(Target, Value),
    /// Replaces a workload's pods.
    Restart(Target),
    /// Of cluster-scoped objects.
    Delete(Vec<Target>),
    /// Of a cluster-scoped object.
    Create(Value),
}

/// An object that a step writes.
#[derive(Debug, Clone, PartialEq)]
#[expect(missing_docs, reason = "named as in Kubernetes")]
pub struct Target {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl Target {
    /// The one that stands for `object`.
    pub fn of(object: &Object) -> Self {
        Self {
            api_version: object.text("/apiVersion").into(),
            kind: object.kind().into(),
            namespace: object.namespace().into(),
            name: object.name().into(),
        }
    }

    /// As kubectl takes it: `kind/name`.
    pub fn reference(&self) -> String {
        format!("{}/{}", self.kind.to_lowercase(), self.name)
    }
}

impl Command {
    /// kubectl with these arguments.
    pub fn kubectl<'a>(args: impl IntoIterator<Item = &'a str>) -> Self {
        Step::Run(args.into_iter().map(str::to_owned).collect()).into()
    }

    /// evenkeel with these arguments.
    pub fn evenkeel<'a>(args: impl IntoIterator<Item = &'a str>) -> Self {
        Step::Own(args.into_iter().map(str::to_owned).collect()).into()
    }

    /// Adds the steps of `other` that it lacks.
    pub(crate) fn append(&mut self, other: Self) {
        for step in other.steps {
            if !self.steps.contains(&step) {
                self.steps.push(step);
            }
        }
    }

    /// Makes it act on one cluster, by adding kubectl's `flags`.
    pub fn aim(&mut self, flags: &[String]) {
        self.flags = flags.to_vec();
    }

    /// The objects that it patches or deletes, as `kind/name`.
    pub(crate) fn objects(&self) -> Vec<String> {
        let written = self.steps.iter().flat_map(|step| match step {
            Step::Patch(objects, _) | Step::Delete(objects) => &objects[..],
            Step::Merge(object, _) => std::slice::from_ref(object),
            _ => &[],
        });
        written.map(Target::reference).collect()
    }

    /// Its calls: one for each object, and then one for each distinct patch. Restarts come last, so
    /// that the new pods meet all the other changes.
    pub fn steps(&self) -> Vec<Step> {
        let mut steps = self.steps.clone();
        for join in [Step::join_operations, Step::join_objects] {
            let mut joined: Vec<Step> = Vec::new();
            for step in steps {
                if !joined.iter_mut().any(|earlier| join(earlier, &step)) {
                    joined.push(step);
                }
            }
            steps = joined;
        }
        steps.sort_by_key(|step| matches!(step, Step::Restart(_)));
        steps
    }
}

impl Step {
    /// Takes in `other`, and says so, if that patches the same objects.
    fn join_operations(&mut self, other: &Self) -> bool {
        match (self, other) {
            (Self::Patch(objects, operations), Self::Patch(theirs, more)) if objects == theirs => {
                operations.extend(more.clone());
            }
            _ => return false,
        }
        true
    }

    /// Takes in `other`, and says so, if that does the same to other objects.
    fn join_objects(&mut self, other: &Self) -> bool {
        match (self, other) {
            (Self::Patch(objects, operations), Self::Patch(more, theirs))
                if operations == theirs && namespace_of(objects) == namespace_of(more) =>
            {
                objects.extend(more.clone());
            }
            (Self::Delete(objects), Self::Delete(more)) => objects.extend(more.clone()),
            _ => return false,
        }
        true
    }

    fn line(&self, flags: &[String]) -> String {
        let mut words = [&["kubectl".to_owned()], flags].concat();
        let mut pipe = String::new();
        match self {
            Self::Run(args) => words.extend(args.clone()),
            Self::Own(args) => words = [&["evenkeel".to_owned()], flags, args].concat(),
            Self::Patch(objects, operations) => {
                words.extend(writing(&["patch"], objects));
                let patch = plain_json(&operations.clone().into());
                words.extend(["--type=json".into(), "--patch".into(), patch]);
            }
            Self::Merge(object, patch) => {
                words.extend(writing(&["patch"], std::slice::from_ref(object)));
                words.extend(["--patch".into(), plain_json(patch)]);
            }
            Self::Restart(object) => {
                words.extend(writing(&["rollout", "restart"], std::slice::from_ref(object)));
            }
            Self::Delete(objects) => {
                // kubectl's wait takes a watch for each, at a few a second.
                words.extend(["delete".into(), "--wait=false".into()]);
                words.extend(objects.iter().map(Target::reference));
            }
            Self::Create(object) => {
                pipe = format!("printf %s {} | ", quoted(&plain_json(object)));
                words.extend(["create".into(), "--filename=-".into()]);
            }
        }
        pipe + &Vec::from_iter(words.iter().map(|word| quoted(word))).join(" ")
    }
}

fn namespace_of(objects: &[Target]) -> &str {
    objects.first().map_or("", |object| &object.namespace)
}

/// The arguments with which kubectl does `verb` to `objects`, as the doctor.
fn writing(verb: &[&str], objects: &[Target]) -> Vec<String> {
    let mut words = Vec::from_iter(verb.iter().map(ToString::to_string));
    words.extend(objects.iter().map(Target::reference));
    let namespace = namespace_of(objects);
    words.extend((!namespace.is_empty()).then(|| format!("--namespace={namespace}")));
    words.push(format!("--field-manager={FIELD_MANAGER}"));
    words
}

/// With no quote left in it, JSON is one plain word to any shell.
fn plain_json(value: &Value) -> String {
    ascii_json(&value.to_string()).replace('\'', r"\u0027")
}

pub(crate) fn quoted(word: &str) -> String {
    let is_bare = |c: char| c.is_ascii_alphanumeric() || "-_./=:@,".contains(c);
    if word.chars().all(is_bare) && !word.is_empty() {
        word.to_owned()
    } else {
        format!("'{}'", one_line(word, usize::MAX).replace('\'', r"'\''"))
    }
}

impl From<Step> for Command {
    fn from(step: Step) -> Self {
        Self { steps: vec![step], flags: Vec::new() }
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.steps().into_iter().map(|step| step.line(&self.flags));
        f.write_str(&Vec::from_iter(lines).join(" && "))
    }
}

impl Serialize for Command {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
