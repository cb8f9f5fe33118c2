//! What to do about a finding, as words and as commands.

use evenkeel_core::registration::Rule;
use evenkeel_objects::{Object, Webhook};
use serde::Serialize;
use serde_json::{Value, json};

use crate::command::{Command, Step, Target};

/// The way out of a finding. Its commands are for a cluster: a file is fixed in an editor.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fix {
    /// In words.
    pub advice: String,
    /// A command that does it.
    pub command: Option<Command>,
    /// The command that takes that back.
    pub undo: Option<Command>,
    /// A command that shows more, and changes nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub look: Option<Command>,
    /// What lets requests through, at a price, and cures nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_resort: Option<Box<Fix>>,
    /// What `doctor --fix` must be told before it runs the command.
    #[serde(skip)]
    pub consent: Option<Consent>,
    /// The installer that will take the command's change back.
    #[serde(skip)]
    pub(crate) undone_by: Option<&'static str>,
}

/// A command that is not run just because it would help.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Consent {
    /// It deletes an object, or a part of one.
    Delete,
    /// It turns checks off, may cost data, or rests on a guess that would do harm if it were wrong.
    LastResort,
}

impl Fix {
    pub(crate) fn advice(advice: impl Into<String>) -> Self {
        Self { advice: advice.into(), ..Self::default() }
    }

    /// The same, with a command that is run only if it is asked for by name.
    pub(crate) fn needing(self, consent: Consent) -> Self {
        Self { consent: Some(consent), ..self }
    }

    /// Adds a command that has no undo.
    pub(crate) fn running(mut self, command: Command) -> Self {
        self.command.get_or_insert_default().append(command);
        self
    }

    /// Adds the commands that set the field at `pointer` to `value`, and put it back.
    pub(crate) fn setting(self, object: &Object, pointer: &str, value: Value) -> Self {
        self.setting_if(object, &[], pointer, value)
    }

    /// As [`setting`](Self::setting), for a field of a webhook. The commands fail if the entry has
    /// moved since, and so never change another.
    pub(crate) fn setting_on(self, webhook: &Webhook, field: &str, value: Value) -> Self {
        let guard = Vec::from_iter(test_of(&webhook.object, &format!("{}/name", webhook.pointer)));
        let (object, pointer) = (&webhook.object, format!("{}{field}", webhook.pointer));
        let undo = patch(object, &guard, &pointer, object.value.pointer(&pointer));
        self.patching(object, patch(object, &guard, &pointer, Some(&value)), undo)
    }

    /// Adds the commands that give a webhook one more rule, and take it away.
    pub(crate) fn adding_rule(self, webhook: &Webhook, rule: &Rule) -> Self {
        let guard = [format!("{}/name", webhook.pointer)];
        self.appending(&webhook.object, &guard, &format!("{}/rules", webhook.pointer), json!(rule))
    }

    /// Adds the commands that put `item` at the end of a `list`, and take it away. They fail if a
    /// field at one of `unchanged` has changed.
    pub(crate) fn appending(
        self,
        object: &Object,
        unchanged: &[String],
        list: &str,
        item: Value,
    ) -> Self {
        let guards = Vec::from_iter(unchanged.iter().filter_map(|it| test_of(object, it)));
        let last = format!("{list}/{}", object.items(list).len());
        let is_it = json!({"op": "test", "path": last, "value": item});
        let undo = patch(object, &[&guards[..], &[is_it]].concat(), &last, None);
        self.patching(object, patch(object, &guards, &format!("{list}/-"), Some(&item)), undo)
    }

    /// As [`setting`](Self::setting), but it fails if a field at one of `unchanged` has changed.
    pub(crate) fn setting_if(
        self,
        object: &Object,
        unchanged: &[String],
        pointer: &str,
        value: Value,
    ) -> Self {
        let guards = Vec::from_iter(unchanged.iter().filter_map(|it| test_of(object, it)));
        let undo = patch(object, &[], pointer, object.value.pointer(pointer));
        self.patching(object, patch(object, &guards, pointer, Some(&value)), undo)
    }

    /// Adds the commands that remove the list item at `pointer`, and put it back. The first fails if
    /// the item there has another `key` by then.
    pub(crate) fn removing(self, object: &Object, pointer: &str, key: &str) -> Self {
        let guard = Vec::from_iter(test_of(object, &format!("{pointer}/{key}")));
        let undo = patch(object, &[], pointer, object.value.pointer(pointer));
        self.adding(object, patch(object, &guard, pointer, None), Some(undo))
    }

    /// Adds the commands that delete a configuration or an APIService, and make it again. A CRD would
    /// take its objects with it, so it gets none.
    pub(crate) fn deleting(self, object: &Object) -> Self {
        if object.kind() == "CustomResourceDefinition" {
            return self;
        }
        let step = Step::Delete(vec![Target::of(object)]);
        self.adding(object, step, Some(Step::Create(object.as_new()))).needing(Consent::Delete)
    }

    /// Adds a call of kubectl that shows more of `object`.
    pub(crate) fn looking(self, verb: &[&str], object: &Object, flags: &[&str]) -> Self {
        let (name, namespace) = (object.reference(), format!("--namespace={}", object.namespace()));
        let place = (!object.namespace().is_empty()).then_some(namespace.as_str());
        let args = verb.iter().copied().chain([name.as_str()]).chain(place).chain(flags.to_vec());
        Self { look: object.file.is_none().then(|| Command::kubectl(args)), ..self }
    }

    /// Takes in the commands of a finding with the same cause.
    pub(crate) fn absorb(&mut self, other: Self) {
        // A command must not come without the words that say what it costs.
        if other.command.is_some() && !self.advice.contains(&other.advice) {
            self.advice += &format!(". Also: {}", other.advice);
        }
        self.consent = self.consent.or(other.consent);
        self.undone_by = self.undone_by.or(other.undone_by);
        for (own, theirs) in [(&mut self.command, other.command), (&mut self.undo, other.undo)] {
            theirs.into_iter().for_each(|theirs| own.get_or_insert_default().append(theirs));
        }
        match (&mut self.last_resort, other.last_resort) {
            (Some(own), Some(theirs)) => own.absorb(*theirs),
            (own @ None, theirs) => *own = theirs,
            (Some(_), None) => {}
        }
    }

    /// Makes the commands act on the cluster that was examined, by adding kubectl's `flags`.
    pub fn aim(&mut self, flags: &[String]) {
        let commands = [&mut self.command, &mut self.undo, &mut self.look];
        commands.into_iter().flatten().for_each(|command| command.aim(flags));
        self.last_resort.iter_mut().for_each(|fix| fix.aim(flags));
    }

    /// Says who will take the change back, once the advice is otherwise complete.
    pub(crate) fn warn_of_its_installer(&mut self) {
        if let Some(installer) = self.undone_by.take() {
            self.advice += &format!(
                ". Make the same change in its source, or {installer} undoes it or stops at the conflict"
            );
        }
        self.last_resort.iter_mut().for_each(|fix| fix.warn_of_its_installer());
    }

    /// Adds a `step` that writes `object`, if that is in a cluster.
    pub(crate) fn adding(mut self, object: &Object, step: Step, undo: Option<Step>) -> Self {
        if object.file.is_some() {
            return self;
        }
        if let Some(undo) = undo {
            self.undo.get_or_insert_default().append(undo.into());
        }
        self.running(step.into())
    }

    fn patching(self, object: &Object, step: Step, undo: Step) -> Self {
        let undone_by = self.undone_by.or(object.reconciler());
        Self { undone_by, ..self.adding(object, step, Some(undo)) }
    }
}

fn patch(object: &Object, guards: &[Value], pointer: &str, value: Option<&Value>) -> Step {
    let change = match value {
        Some(value) => json!({"op": "add", "path": pointer, "value": value}),
        None => json!({"op": "remove", "path": pointer}),
    };
    Step::Patch(vec![Target::of(object)], [guards, &[change]].concat())
}

/// The operation that fails a patch unless the field at `pointer` is as it is now.
fn test_of(object: &Object, pointer: &str) -> Option<Value> {
    object
        .value
        .pointer(pointer)
        .map(|value| json!({"op": "test", "path": pointer, "value": value}))
}
