//! A value as a CEL rule sees it.

use std::collections::HashMap;

use serde_json::Value;

use super::node::Schema;

/// The words that Kubernetes wraps in `__` when a field is called so.
const RESERVED: &str = "true false null in as break const continue else for function if import let \
    loop package namespace return var void while";

pub(super) fn typed(schema: Option<&Schema>, value: &Value) -> cel::Value {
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
