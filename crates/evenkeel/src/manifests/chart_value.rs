//! A value of the author's in a chart.

use evenkeel_core::install::container::{
    GRACE, HEALTH_LISTEN, LISTEN, POD_NAME, RECREATE, STEER, WORKLOAD,
};
use serde_json::{Value, json};

use crate::error::{Error, require};
use crate::release::role;

/// The variables that must agree with the rest of the manifests.
const GENERATED: [&str; 8] =
    [LISTEN, HEALTH_LISTEN, POD_NAME, WORKLOAD, RECREATE, GRACE, STEER, role::VARIABLE];

/// A value of your own in the [`Chart`](crate::Chart), for the operator's environment or for a template that
/// you keep beside the generated ones.
///
/// ```
/// use evenkeel::{ChartValue, Install};
///
/// let level = ChartValue::new("logLevel", "info").one_of(["warn", "info", "debug"]).env("RUST_LOG");
/// let install = Install::in_cluster("shop", "example.com/shop:1").value(level);
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct ChartValue {
    pub(super) name: String,
    pub(super) default: Value,
    pub(super) schema: Value,
    pub(super) variable: Option<String>,
}

impl ChartValue {
    /// The value `name` at the top of `values.yaml`. Helm refuses one of another type than its `default`.
    pub fn new(name: impl Into<String>, default: impl Into<Value>) -> Self {
        let default = default.into();
        Self {
            name: name.into(),
            schema: json!({"type": type_of(&default)}),
            default,
            variable: None,
        }
    }

    /// Sets this environment variable of the operator to the value, as JSON unless it is a string. In plain
    /// manifests the variable has the default.
    pub fn env(self, variable: impl Into<String>) -> Self {
        Self { variable: Some(variable.into()), ..self }
    }

    /// Has Helm refuse all but these.
    pub fn one_of(mut self, choices: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        self.schema["enum"] = choices.into_iter().collect();
        self
    }

    /// Sets keywords of the value's JSON schema, such as `json!({"minimum": 1, "description": "..."})`.
    pub fn schema(mut self, more: Value) -> Self {
        let keywords = more.as_object().into_iter().flatten();
        keywords.for_each(|(keyword, value)| self.schema[keyword] = value.clone());
        self
    }

    /// The default, as its variable has it. The kubelet would expand `$(NAME)`.
    pub(super) fn default_text(&self) -> String {
        self.default
            .as_str()
            .map_or_else(|| self.default.to_string(), String::from)
            .replace('$', "$$")
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        let name = &self.name;
        require(is_a_word(name), || {
            format!("a chart's value cannot be called {name:?}: use a name such as logLevel")
        })?;
        require(!self.default.is_null(), || {
            format!(
                "the value {name} needs a default, since Helm drops a null: use \"\" or an empty map"
            )
        })?;
        let choices = self.schema["enum"].as_array();
        require(choices.is_none_or(|choices| choices.contains(&self.default)), || {
            format!("the default of {name} is not among its choices: add {}", self.default)
        })?;
        let variable = self.variable.as_deref();
        require(variable.is_none_or(|it| !GENERATED.contains(&it)), || {
            format!("evenkeel sets the variable of {name} itself: give the value another")
        })?;
        require(variable.is_none_or(is_a_word), || {
            format!("the variable of {name} cannot be called that: use a name such as RUST_LOG")
        })
    }
}

fn is_a_word(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
