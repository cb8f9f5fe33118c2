//! Whether the API server would store a value. What cannot be judged here passes.

use std::collections::HashSet;
use std::net::{Ipv4Addr, Ipv6Addr};

use base64::prelude::*;
use evenkeel_core::text::one_line;
use serde_json::Value;

use super::node::Schema;
use super::typed::typed;

/// Where a value breaks its schema, and how. It quotes the schema, and never the value.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Violation {
    /// As in `spec.ports[*].name`.
    pub path: String,
    /// As in "must be at most 10".
    pub cause: String,
}

impl Schema {
    /// All that is wrong with `value`.
    pub fn violations(&self, value: &Value) -> Vec<Violation> {
        let mut found = Vec::new();
        self.collect(value, "", &mut found);
        found
    }

    /// Where `value` meets a rule or a pattern that only the API server can judge.
    pub(crate) fn open_questions(&self, value: &Value, path: &str, found: &mut Vec<Violation>) {
        let cause =
            |it| format!("has a rule that only the API server can check, {}", one_line(it, 200));
        found.extend(
            self.open_question(value).map(|it| Violation { path: path.into(), cause: cause(it) }),
        );
        for (key, member) in value.as_object().into_iter().flatten() {
            if let Some(schema) = self.member(key) {
                schema.open_questions(member, &self.path_to(path, key), found);
            }
        }
        for (schema, items) in self.items.iter().zip(value.as_array()) {
            items.iter().for_each(|item| schema.open_questions(item, &format!("{path}[*]"), found));
        }
    }

    /// The first thing wrong with `value`, whose members and items are taken to be right.
    pub(crate) fn flaw(&self, value: &Value) -> Option<String> {
        let mut missing = self.missing(value);
        missing.next().map(|key| format!("needs {key}")).or_else(|| self.own_flaw(value))
    }

    /// A rule or a pattern by which `value` cannot be judged here.
    pub(crate) fn open_question(&self, value: &Value) -> Option<&str> {
        let pattern =
            self.pattern.as_ref().filter(|it| it.matches("").is_none()).map(|it| &it.source);
        let rule = || {
            self.rules
                .iter()
                .find(|it| it.holds(typed(Some(self), value)).is_none())
                .map(|it| &it.source)
        };
        pattern.or_else(rule).map(String::as_str)
    }

    fn collect(&self, value: &Value, path: &str, found: &mut Vec<Violation>) {
        let before = found.len();
        for key in self.missing(value) {
            found.push(Violation { path: self.path_to(path, key), cause: "is required".into() });
        }
        for (key, member) in value.as_object().into_iter().flatten() {
            let schema = self.member(key);
            schema.into_iter().for_each(|it| it.collect(member, &self.path_to(path, key), found));
        }
        for (schema, items) in self.items.iter().zip(value.as_array()) {
            items.iter().for_each(|item| schema.collect(item, &format!("{path}[*]"), found));
        }
        // A rule that reads a part which is wrong would only say the same again.
        if found.len() == before {
            found.extend(self.own_flaw(value).map(|cause| Violation { path: path.into(), cause }));
        }
    }

    fn missing<'a>(&'a self, value: &'a Value) -> impl Iterator<Item = &'a String> {
        self.required.iter().filter(|key| value.is_object() && value.get(key).is_none())
    }

    fn own_flaw(&self, value: &Value) -> Option<String> {
        if value.is_null() && (self.nullable || self.kind.is_empty()) {
            return None;
        }
        if !self.has_type_of(value) {
            return Some(format!(
                "must be of type {}",
                if self.kind.is_empty() { "integer or string" } else { &self.kind }
            ));
        }
        if !self.choices.is_empty() && !self.choices.contains(value) {
            return Some(format!(
                "must be one of {}",
                one_line(&Value::from(&self.choices[..]).to_string(), 200)
            ));
        }
        let flaw = match value {
            Value::Number(number) => self.flaw_of_number(number.as_f64().unwrap_or_default()),
            Value::String(text) => self
                .flaw_of_size(text.chars().count(), "characters")
                .or_else(|| self.flaw_of_text(text)),
            Value::Array(items) => {
                self.flaw_of_size(items.len(), "items").or_else(|| self.flaw_of_list(items))
            }
            Value::Object(members) => self.flaw_of_size(members.len(), "fields"),
            _ => None,
        };
        flaw.or_else(|| self.flaw_of_alternatives(value)).or_else(|| {
            let broken = self
                .rules
                .iter()
                .find(|rule| rule.holds(typed(Some(self), value)) == Some(false))?;
            Some(format!("must keep the rule {}", one_line(&broken.source, 200)))
        })
    }

    fn flaw_of_number(&self, number: f64) -> Option<String> {
        let is_under =
            |least: &f64| number < *least || (self.exclusive_minimum && number == *least);
        let is_over = |most: &f64| number > *most || (self.exclusive_maximum && number == *most);
        let is_off = |step: &f64| ((number / step).round() - number / step).abs() > 1e-9;
        let is_wide = self.format == "int32" && number != f64::from(number as i32);
        (self.minimum.filter(is_under).map(|least| format!("is under its minimum of {least}")))
            .or_else(|| {
                self.maximum.filter(is_over).map(|most| format!("is over its maximum of {most}"))
            })
            .or_else(|| {
                self.multiple_of.filter(is_off).map(|step| format!("must be a multiple of {step}"))
            })
            .or_else(|| is_wide.then(|| "must fit in 32 bits".into()))
    }

    fn flaw_of_size(&self, size: usize, unit: &str) -> Option<String> {
        match self.most.filter(|most| size > *most) {
            Some(most) => Some(format!("must have at most {most} {unit}")),
            None => {
                (size < self.fewest).then(|| format!("must have at least {} {unit}", self.fewest))
            }
        }
    }

    fn flaw_of_text(&self, text: &str) -> Option<String> {
        let has_format = match self.format.as_str() {
            "date-time" | "datetime" => text.parse::<jiff::Timestamp>().is_ok(),
            "date" => text.parse::<jiff::civil::Date>().is_ok(),
            "byte" => !text.is_empty() && BASE64_STANDARD.decode(text).is_ok(),
            "duration" => text.contains(|c: char| c.is_ascii_digit()),
            "ipv4" => text.parse::<Ipv4Addr>().is_ok(),
            "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
            "cidr" => text.contains('/'),
            _ => true,
        };
        match self.pattern.as_ref().filter(|pattern| pattern.matches(text) == Some(false)) {
            Some(pattern) => Some(format!("must match {}", one_line(&pattern.source, 200))),
            None => (!has_format).then(|| format!("must have the format {}", self.format)),
        }
    }

    fn flaw_of_list(&self, items: &[Value]) -> Option<String> {
        let mut seen = HashSet::new();
        let identities = items.iter().filter_map(|item| self.identity_of(item));
        identities.into_iter().any(|it| !seen.insert(it)).then(|| "has an item twice".into())
    }

    fn flaw_of_alternatives(&self, value: &Value) -> Option<String> {
        let fits = |schema: &&Self| schema.violations(value).is_empty();
        let count = |schemas: &[Self]| schemas.iter().filter(fits).count();
        let broken = [
            ("allOf", count(&self.all_of) < self.all_of.len()),
            ("anyOf", !self.any_of.is_empty() && count(&self.any_of) == 0),
            ("oneOf", !self.one_of.is_empty() && count(&self.one_of) != 1),
            ("not", self.not.as_deref().is_some_and(|schema| fits(&schema))),
        ];
        broken
            .into_iter()
            .find(|(_, is_broken)| *is_broken)
            .map(|(name, _)| format!("breaks its {name}"))
    }
}
