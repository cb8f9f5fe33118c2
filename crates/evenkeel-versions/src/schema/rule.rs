//! A schema's CEL rules.

use std::sync::{Arc, OnceLock};

use cel::{Context, Env, ExecutionError, Program, extensions};
use serde::Deserialize;

/// In bytes. It bounds the depth of the syntax tree.
const LONGEST: usize = 10_000;

/// One of `x-kubernetes-validations`.
#[derive(Deserialize)]
pub(crate) struct Rule {
    #[serde(rename = "rule")]
    pub source: String,
    #[serde(skip)]
    compiled: OnceLock<Option<(Program, Arc<Env>)>>,
}

impl Rule {
    /// Whether it holds for a new `value`. Nothing, if it needs a function or a type that
    /// only Kubernetes has.
    pub fn holds(&self, value: cel::Value) -> Option<bool> {
        if self.source.contains("oldSelf") {
            return Some(true);
        }
        let (program, env) = self.compiled.get_or_init(|| compile(&self.source)).as_ref()?;
        let mut context = Context::with_env(env.clone());
        context.add_variable_from_value("self", value);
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

pub(crate) fn compile(source: &str) -> Option<(Program, Arc<Env>)> {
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
