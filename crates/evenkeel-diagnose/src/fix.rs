//! What to do about a finding, as words and as commands that are safe to paste.

use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use crate::object::Object;
use crate::webhook::Webhook;

/// The way out of a finding.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Fix {
    /// In words.
    pub advice: String,
    /// A command that does it, for an object in a cluster.
    pub command: Option<Command>,
    /// The command that takes that back.
    pub undo: Option<Command>,
}

/// A kubectl command. `Display` quotes it for a POSIX shell.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Command(Vec<String>);

impl Command {
    /// kubectl with these arguments.
    pub fn kubectl<'a>(args: impl IntoIterator<Item = &'a str>) -> Self {
        Self(["kubectl"].into_iter().chain(args).map(str::to_owned).collect())
    }
}

impl Fix {
    pub(crate) fn advice(advice: impl Into<String>) -> Self {
        Self { advice: advice.into(), command: None, undo: None }
    }

    /// Adds the commands that set the field at `pointer` to `value`, and put it back. They are for
    /// a cluster: a file is fixed in an editor.
    pub(crate) fn setting(self, object: &Object, pointer: &str, value: Value) -> Self {
        self.patching(object, None, pointer, Some(value))
    }

    /// As [`setting`](Self::setting), for a field of a webhook. The commands fail if the entry has
    /// moved since, and so never change another.
    pub(crate) fn setting_on(self, webhook: &Webhook, field: &str, value: Value) -> Self {
        let guard = test_of(&webhook.object, &format!("{}/name", webhook.pointer));
        self.patching(&webhook.object, guard, &format!("{}{field}", webhook.pointer), Some(value))
    }

    /// Adds the commands that remove the list item at `pointer`, and put it back. The first fails if
    /// the item there has another `key` by then.
    pub(crate) fn removing(self, object: &Object, pointer: &str, key: &str) -> Self {
        let guard = test_of(object, &format!("{pointer}/{key}"));
        let undo = self.clone().patching(object, None, pointer, None).undo;
        Self { undo, ..self.patching(object, guard, pointer, None) }
    }

    /// Makes the commands act on the cluster that was examined, by adding kubectl's `flags`.
    pub fn aim(&mut self, flags: &[String]) {
        for Command(words) in [&mut self.command, &mut self.undo].into_iter().flatten() {
            words.splice(1..1, flags.iter().cloned());
        }
    }

    fn patching(
        self,
        object: &Object,
        guard: Option<Value>,
        pointer: &str,
        value: Option<Value>,
    ) -> Self {
        if object.file.is_some() {
            return self;
        }
        let command = |value: Option<&Value>| {
            let change = match value {
                Some(value) => json!({"op": "add", "path": pointer, "value": value}),
                None => json!({"op": "remove", "path": pointer}),
            };
            let patch = Value::from_iter(guard.clone().into_iter().chain([change]));
            let mut words = vec!["kubectl".into(), "patch".into(), object.reference()];
            words.extend(
                (!object.namespace().is_empty())
                    .then(|| format!("--namespace={}", object.namespace())),
            );
            // With no quote left in it, the patch is one plain word to any shell.
            let patch =
                evenkeel_core::text::ascii_json(&patch.to_string()).replace('\'', r"\u0027");
            words.extend(["--type=json".into(), "--patch".into(), patch]);
            Some(Command(words))
        };
        Self {
            command: command(value.as_ref()),
            undo: command(object.value.pointer(pointer)),
            ..self
        }
    }
}

/// The operation that fails a patch unless the field at `pointer` is as it is now.
fn test_of(object: &Object, pointer: &str) -> Option<Value> {
    object
        .value
        .pointer(pointer)
        .map(|value| json!({"op": "test", "path": pointer, "value": value}))
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bare = |c: char| c.is_ascii_alphanumeric() || "-_./=:@".contains(c);
        let quote = |word: &String| match word.chars().all(bare) && !word.is_empty() {
            true => word.clone(),
            false => {
                format!(
                    "'{}'",
                    evenkeel_core::text::one_line(word, usize::MAX).replace('\'', r"'\''")
                )
            }
        };
        f.write_str(&self.0.iter().map(quote).collect::<Vec<_>>().join(" "))
    }
}

impl Serialize for Command {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
