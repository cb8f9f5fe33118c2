//! A schema's CEL rules.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use cel::{Context, Env, ExecutionError, Program, extensions};
use serde::Deserialize;
use serde_json::Value;

use super::Schema;

/// In bytes. It bounds the depth of the syntax tree.
const LONGEST: usize = 10_000;

/// The words that Kubernetes wraps in `__` when a field is called so.
const RESERVED: &str = "true false null in as break const continue else for function if import let \
    loop package namespace return var void while";

/// One of `x-kubernetes-validations`.
#[derive(Deserialize)]
pub(crate) struct Rule {
    #[serde(rename = "rule")]
    pub source: String,
    #[serde(skip)]
    compiled: OnceLock<Option<(Program, Arc<Env>)>>,
}

impl Rule {
    /// Whether it holds for a new `value` of `schema`. Nothing, if it needs a function or a type that
    /// only Kubernetes has.
    pub fn holds(&self, schema: &Schema, value: &Value) -> Option<bool> {
        if self.source.contains("oldSelf") {
            return Some(true);
        }
        let (program, env) = self.compiled.get_or_init(|| compile(&self.source)).as_ref()?;
        let mut context = Context::with_env(env.clone());
        context.add_variable_from_value("self", typed(Some(schema), value));
        match program.execute(&context) {
            Ok(cel::Value::Bool(holds)) => Some(holds),
            Err(ExecutionError::NoSuchKey(_)) => Some(false),
            _ => None,
        }
    }

    /// The texts that it quotes, which are likely to be the values that it wants.
    pub fn literals(&self) -> impl Iterator<Item = &str> {
        self.source.split(['\'', '"']).skip(1).step_by(2)
    }
}

impl std::fmt::Debug for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.source.fmt(f)
    }
}

fn compile(source: &str) -> Option<(Program, Arc<Env>)> {
    let mut env = Env::stdlib();
    let more = [
        extensions::strings,
        extensions::sets,
        extensions::lists,
        extensions::network,
        extensions::two_var_comprehensions,
    ];
    more.into_iter().try_for_each(|extension| env.add_extension(extension)).ok()?;
    let program = (source.len() <= LONGEST).then(|| env.compile(source))?.ok()?;
    Some((program, Arc::new(env)))
}

fn typed(schema: Option<&Schema>, value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(it) => (*it).into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) if schema.is_none_or(|it| it.kind != "number") => whole.into(),
            _ => number.as_f64().unwrap_or_default().into(),
        },
        // Kubernetes gives these types of their own. A null makes any rule that reads one unknown.
        Value::String(_)
            if schema.is_some_and(|it| {
                ["duration", "date", "date-time", "byte"].contains(&&*it.format)
            }) =>
        {
            cel::Value::Null
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => {
            let schema = schema.and_then(|it| it.items.as_deref());
            Vec::from_iter(items.iter().map(|item| typed(schema, item))).into()
        }
        Value::Object(members) => {
            let mut map = HashMap::new();
            for (key, member) in members {
                let member = typed(schema.and_then(|it| it.member(key)), member);
                if schema.is_some_and(|it| it.properties.contains_key(key)) {
                    map.insert(escaped(key), member.clone());
                }
                map.insert(key.clone(), member);
            }
            map.into()
        }
    }
}

fn escaped(field: &str) -> String {
    if RESERVED.split_whitespace().any(|word| word == field) {
        return format!("__{field}__");
    }
    let escapes =
        [("__", "__underscores__"), (".", "__dot__"), ("-", "__dash__"), ("/", "__slash__")];
    escapes
        .into_iter()
        .fold(field.into(), |name: String, (plain, escape)| name.replace(plain, escape))
}
