//! A webhook's match conditions, which its handler counts on.

use cel::Context;
use evenkeel_core::registration::MatchCondition;
use evenkeel_core::review::made_up::Review;
use serde_json::Value;

use crate::schema::compile;

/// Whether all `conditions` are sure to hold for `review`. One that needs the authorizer, or a
/// function that only Kubernetes has, is not.
pub fn conditions_hold(conditions: &[MatchCondition], review: &Review) -> bool {
    conditions.iter().all(|condition| holds(&condition.expression, review) == Some(true))
}

fn holds(expression: &str, review: &Review) -> Option<bool> {
    let (program, env) = compile(expression)?;
    let review: Value = serde_json::from_str(&review.text).ok()?;
    let request = &review["request"];
    let mut context = Context::with_env(env);
    context.add_variable("request", request).ok()?;
    context.add_variable("object", &request["object"]).ok()?;
    context.add_variable("oldObject", &request["oldObject"]).ok()?;
    Some(program.execute(&context).ok()? == cel::Value::Bool(true))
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
