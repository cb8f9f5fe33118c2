//! A webhook's match conditions, which its handler counts on.

use cel::{Context, ExecutionError};
use evenkeel_core::registration::MatchCondition;
use evenkeel_core::review::made_up::Review;
use serde_json::Value;

use crate::schema::compile;

/// What one condition comes to.
#[derive(Debug, Clone, PartialEq)]
pub enum Evaluation {
    /// True or false.
    Is(bool),
    /// It reads this field, which is not there. That is an error in the API server too.
    Lacks(String),
    /// It needs the authorizer, or a function that only Kubernetes has.
    Unknown,
}

/// Whether all `conditions` are sure to hold for `review`.
pub fn conditions_hold(conditions: &[MatchCondition], review: &Review) -> bool {
    conditions.iter().all(|condition| {
        let review: Value = serde_json::from_str(&review.text).unwrap_or_default();
        evaluate(&condition.expression, &review["request"]) == Evaluation::Is(true)
    })
}

/// Evaluates `expression` for the `request` of an admission review.
pub fn evaluate(expression: &str, request: &Value) -> Evaluation {
    let Some((program, env)) = compile(expression) else { return Evaluation::Unknown };
    let mut context = Context::with_env(env);
    for (name, value) in
        [("request", request), ("object", &request["object"]), ("oldObject", &request["oldObject"])]
    {
        if context.add_variable(name, value).is_err() {
            return Evaluation::Unknown;
        }
    }
    match program.execute(&context) {
        Ok(cel::Value::Bool(holds)) => Evaluation::Is(holds),
        Err(ExecutionError::NoSuchKey(key)) => Evaluation::Lacks(key.to_string()),
        _ => Evaluation::Unknown,
    }
}

#[test]
fn only_a_condition_that_is_known_to_be_true_holds() {
    use evenkeel_core::registration::TargetKind;
    use evenkeel_core::review::specimen::Specimen;

    let config_map = Specimen::built_in().next().unwrap();
    let review = Review::admission(TargetKind::Validating, "v1", "CREATE", config_map);
    for (expression, expected) in [
        ("!('system:nodes' in request.userInfo.groups)", true),
        ("request.resource.resource != 'leases' && object.metadata.generation > 0", true),
        ("has(object.metadata.annotations)", false),
        ("object.spec.size > 1", false),
        ("!authorizer.group('').resource('pods').check('get').allowed()", false),
    ] {
        let conditions = [MatchCondition { name: "a".into(), expression: expression.into() }];
        assert_eq!(conditions_hold(&conditions, &review), expected, "{expression}");
    }
}
