//! Keeps a Secret's values out of an explanation. A webhook may copy one anywhere, or quote it.

use std::cmp::Reverse;

use base64::prelude::*;
use evenkeel_objects::{LAST_APPLIED, text};
use serde_json::Value;

use super::changes::Change;
use super::explanation::Explanation;
use super::write::Write;

const HIDDEN: &str = "(hidden)";

/// A shorter value is hidden only as a whole word, since it is part of too many others.
const SHORT: usize = 6;

/// Each value as it is stored and as it is meant, longest first.
struct Values(Vec<String>);

impl Explanation {
    /// Hides the values of the Secret that `write` is of, if it is of one.
    pub fn hide_secrets(&mut self, write: &Write) {
        if !write.is_of("Secret") {
            return;
        }
        let values = Values::of(write, self);
        let mut texts = Vec::from_iter(self.message.iter_mut().chain(&mut self.warnings));
        let mut changes = Vec::from_iter(&mut self.differences);
        for step in &mut self.steps {
            texts.extend(step.message.iter_mut().chain(&mut step.warnings));
            changes.extend(&mut step.changes);
        }
        texts.into_iter().for_each(|text| *text = values.hidden_in(text));
        for change in changes {
            let hides_all = holds_values(change);
            values.hide_within(&mut change.before, hides_all);
            values.hide_within(&mut change.after, hides_all);
        }
        if let Some(result) = &mut self.result {
            let copy = format!("/metadata/annotations/{}", LAST_APPLIED.replace('/', "~1"));
            for pointer in ["/data", &copy] {
                result.pointer_mut(pointer).into_iter().for_each(|it| values.hide_within(it, true));
            }
            for pointer in ["/metadata/annotations", "/metadata/labels"] {
                result
                    .pointer_mut(pointer)
                    .into_iter()
                    .for_each(|it| values.hide_within(it, false));
            }
        }
    }
}

fn holds_values(change: &Change) -> bool {
    ["data", "stringData"].contains(&change.path.split(['.', '[']).next().unwrap_or_default())
        || change.path.contains(LAST_APPLIED)
}

/// Those of any map but the metadata, since `stringData` may be misspelt.
fn add_values_of(secret: &Value, found: &mut Vec<String>) {
    let maps = secret.as_object().into_iter().flatten().filter(|(key, _)| *key != "metadata");
    for value in maps.filter_map(|(_, map)| map.as_object()).flat_map(|map| map.values()) {
        found.push(value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    }
}

fn escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

impl Values {
    fn of(write: &Write, explanation: &Explanation) -> Self {
        let mut found = Vec::new();
        let secrets = write.old.iter().chain([&write.object]).map(|it| &it.value);
        for secret in secrets.chain(&explanation.result) {
            // kubectl's copy may hold values that have since been replaced.
            let copy =
                text(&secret["metadata"]["annotations"][LAST_APPLIED]).parse().unwrap_or_default();
            [secret, &copy].into_iter().for_each(|it| add_values_of(it, &mut found));
        }
        let changes = explanation.steps.iter().flat_map(|step| &step.changes);
        for change in changes.filter(|it| holds_values(it)) {
            found.extend([&change.before, &change.after].map(|it| text(it).to_owned()));
        }
        let mut values = Vec::new();
        for value in &found {
            let decoded = BASE64_STANDARD.decode(value).unwrap_or_default();
            for form in [value.as_str(), &String::from_utf8_lossy(&decoded)] {
                // A message may quote a value with JSON's escapes or Go's, or one line of it.
                let by_go = escaped(form)
                    .replace('&', r"\u0026")
                    .replace('<', r"\u003c")
                    .replace('>', r"\u003e");
                values.extend([escaped(form), escaped(&escaped(form)), escaped(&by_go), by_go]);
                values.push(BASE64_STANDARD.encode(form));
                values.extend(form.lines().map(|line| line.trim().to_owned()));
            }
        }
        values.retain(|value| !value.is_empty());
        values.sort_by(|one, other| (Reverse(one.len()), one).cmp(&(Reverse(other.len()), other)));
        values.dedup();
        Self(values)
    }

    fn hide_within(&self, value: &mut Value, hides_all: bool) {
        match value {
            Value::String(text) if hides_all => *text = HIDDEN.into(),
            Value::String(text) => *text = self.hidden_in(text),
            Value::Array(items) => items.iter_mut().for_each(|it| self.hide_within(it, hides_all)),
            Value::Object(members) => {
                members.values_mut().for_each(|it| self.hide_within(it, hides_all))
            }
            _ => {}
        }
    }

    fn hidden_in(&self, text: &str) -> String {
        let mut shown = String::new();
        let mut rest = text;
        while let Some(next) = rest.chars().next() {
            let starts_here = |value: &&String| {
                let Some(after) = rest.strip_prefix(value.as_str()) else { return false };
                let is_within_a_word = shown.ends_with(char::is_alphanumeric)
                    || after.starts_with(char::is_alphanumeric);
                value.len() >= SHORT || !is_within_a_word
            };
            let (taken, put) = match self.0.iter().find(starts_here) {
                Some(value) => (value.len(), HIDDEN),
                None => (next.len_utf8(), &rest[..next.len_utf8()]),
            };
            shown += put;
            rest = &rest[taken..];
        }
        shown
    }
}

#[test]
fn a_short_value_is_hidden_only_where_it_is_a_word() {
    let values = Values(vec!["hunter22".into(), "pin".into()]);
    assert_eq!(values.hidden_in("xhunter22x, pin, spinning é"), "x(hidden)x, (hidden), spinning é");
}
