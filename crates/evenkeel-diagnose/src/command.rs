//! Commands that are safe to paste.

use std::fmt;

use evenkeel_core::text::{ascii_json, one_line};
use serde::Serialize;
use serde_json::Value;

/// The field manager of every patch that is printed, by which a later run knows them.
pub(crate) const FIELD_MANAGER: &str = "evenkeel-doctor";

/// Calls of kubectl, each made only if the last succeeded. `Display` quotes them for a POSIX shell.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Command {
    steps: Vec<Step>,
    /// Those that choose the cluster.
    flags: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Step {
    Run(Vec<String>),
    /// Of evenkeel itself, which takes kubectl's flags.
    Own(Vec<String>),
    /// A JSON patch of objects that are named as `kind/name`.
    Patch {
        objects: Vec<String>,
        namespace: String,
        operations: Vec<Value>,
    },
    /// Of cluster-scoped objects.
    Delete(Vec<String>),
    Create(Value),
}

impl Command {
    /// kubectl with these arguments.
    pub fn kubectl<'a>(args: impl IntoIterator<Item = &'a str>) -> Self {
        Step::Run(args.into_iter().map(str::to_owned).collect()).into()
    }

    /// Adds the steps of `other` that it lacks.
    pub(crate) fn append(&mut self, other: Self) {
        for step in other.steps {
            if !self.steps.contains(&step) {
                self.steps.push(step);
            }
        }
    }

    pub(crate) fn aim(&mut self, flags: &[String]) {
        self.flags = flags.to_vec();
    }

    /// The same in fewer calls: one for each object, and then one for each distinct patch.
    fn joined(&self) -> Vec<Step> {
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
        steps
    }
}

impl Step {
    /// Takes in `other`, and says so, if that patches the same objects.
    fn join_operations(&mut self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Patch { objects, namespace, operations },
                Self::Patch { objects: theirs, namespace: place, operations: more },
            ) if objects == theirs && namespace == place => operations.extend(more.clone()),
            _ => return false,
        }
        true
    }

    /// Takes in `other`, and says so, if that does the same to other objects.
    fn join_objects(&mut self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Patch { objects, namespace, operations },
                Self::Patch { objects: more, namespace: place, operations: theirs },
            ) if operations == theirs && namespace == place => objects.extend(more.clone()),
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
            Self::Patch { objects, namespace, operations } => {
                words.push("patch".into());
                words.extend(objects.clone());
                words.extend((!namespace.is_empty()).then(|| format!("--namespace={namespace}")));
                words.push(format!("--field-manager={FIELD_MANAGER}"));
                let patch = plain_json(&operations.clone().into());
                words.extend(["--type=json".into(), "--patch".into(), patch]);
            }
            Self::Delete(objects) => {
                // kubectl's wait takes a watch for each, at a few a second.
                words.extend(["delete".into(), "--wait=false".into()]);
                words.extend(objects.clone());
            }
            Self::Create(object) => {
                pipe = format!("printf %s {} | ", quoted(&plain_json(object)));
                words.extend(["create".into(), "--filename=-".into()]);
            }
        }
        pipe + &Vec::from_iter(words.iter().map(|word| quoted(word))).join(" ")
    }
}

/// With no quote left in it, JSON is one plain word to any shell.
fn plain_json(value: &Value) -> String {
    ascii_json(&value.to_string()).replace('\'', r"\u0027")
}

fn quoted(word: &str) -> String {
    let is_bare = |c: char| c.is_ascii_alphanumeric() || "-_./=:@".contains(c);
    match word.chars().all(is_bare) && !word.is_empty() {
        true => word.to_owned(),
        false => format!("'{}'", one_line(word, usize::MAX).replace('\'', r"'\''")),
    }
}

impl From<Step> for Command {
    fn from(step: Step) -> Self {
        Self { steps: vec![step], flags: Vec::new() }
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.joined().into_iter().map(|step| step.line(&self.flags));
        f.write_str(&Vec::from_iter(lines).join(" && "))
    }
}

impl Serialize for Command {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
