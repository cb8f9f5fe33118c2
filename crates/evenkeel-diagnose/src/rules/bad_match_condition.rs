use cel::common::ast::{EntryExpr, Expr, IdedExpr};
use cel::parser::PrattParser;
use evenkeel_core::registration::MatchCondition;
use evenkeel_core::text::one_line;

use super::shared::probes::how_calls_fail;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::BadMatchCondition,
    topic: Topic::WhatIsSent,
    severity: Error,
    found_when: "In files: its syntax is wrong, or it reads a variable or a field of `request` that \
        does not exist. Functions and types are not checked. In a cluster: it ends in an \
        error. In both: it reads `namespaceObject`, which is always null there, or `object` on \
        DELETE with no guard.",
    effect: "The configuration is refused. Or the request is, or goes unchecked.",
    reads: &[],
    check: Check::Many(check),
};

/// In bytes. It bounds the depth of the syntax tree.
const LONGEST: usize = 10_000;

const NAMESPACE: &str = "namespaceObject";

/// The variables, and then the types and the libraries, which are written as variables are.
const NAMES: &str = "object oldObject request authorizer namespaceObject \
    bool bytes double dyn int list map null_type optional_type string type uint \
    base64 cel cidr format google ip jsonpatch kubernetes lists math net optional semver sets strings";

const REQUEST_FIELDS: &str = "dryRun kind name namespace operation options requestKind \
    requestResource requestSubResource resource subResource userInfo";

/// The macros that Kubernetes has beyond the standard ones. Their first arguments are new variables.
const BINDERS: &str = "all exists existsOne exists_one optFlatMap optMap sortBy transformList \
    transformMap transformMapEntry";

fn check(case: &Case<'_>) -> Vec<Note> {
    let faults =
        [check_namespace(case), check_deletes(case), check_errors(case)].into_iter().flatten();
    let mut notes = Vec::from_iter(faults.map(Note::from));
    // A cluster has refused any configuration with a condition that does not compile.
    let conditions = case.webhook.entry.match_conditions.iter().filter(|_| !case.is_live());
    for (index, condition) in conditions.enumerate() {
        notes.push(Note::Untested("the functions and types in match conditions"));
        if condition.expression.len() > LONGEST {
            notes.push(
                case.undecided(format!("{} is over the limit of {LONGEST} bytes", condition.name)),
            );
        } else if let Err(flaw) = compile(&condition.expression) {
            let message = format!(
                "its match condition {} does not compile: {}. The API server refuses the whole \
                 configuration, so nothing is checked by it",
                condition.name,
                one_line(&flaw, 300)
            );
            let field = format!("/matchConditions/{index}/expression");
            notes.push(case.fault(&field, message, Fix::advice("correct the expression")).into());
        }
    }
    notes
}

fn check_errors(case: &Case<'_>) -> Option<Fault> {
    let message = how_calls_fail(case).filter(|_| case.shows(Symptom::Condition))?;
    let advice =
        "make the expression hold up for every object: test a field with has() before you read it";
    let claim = Claim { cause: Some(message.clone()), ..Claim::describing(Fit::BySymptom) };
    Some(case.fault("", message, Fix::advice(advice)).claiming(Some(claim)))
}

/// The variable is declared, so the API server takes the expression. Only a policy gives it a value.
fn check_namespace(case: &Case<'_>) -> Option<Fault> {
    let reads_it = |condition: &&MatchCondition| {
        let source = &condition.expression;
        let names =
            || variables(&parse(source).ok()?).ok().map(|it| it.contains(&NAMESPACE.into()));
        source.len() <= LONGEST && source.contains(NAMESPACE) && names() == Some(true)
    };
    let condition = case.webhook.entry.match_conditions.iter().find(reads_it)?;
    let is_guarded = ["null", "namespaceObject.?", "has(namespaceObject.metadata)"];
    let is_guarded = is_guarded.iter().any(|guard| condition.expression.contains(guard));
    let fate = match (is_guarded, case.webhook.fails_closed) {
        (true, _) => "it never sees the namespace",
        (false, true) => "requests that come to that term are refused",
        (false, false) => "requests that come to that term are admitted unchecked",
    };
    let message = format!(
        "its match condition {} reads {NAMESPACE}, which is always null for a webhook, so {fate}",
        condition.name
    );
    let fix = Fix::advice(
        "select by the namespace's labels in namespaceSelector, or read request.namespace",
    );
    let fault = case.fault("/matchConditions", message, fix).rated(if is_guarded {
        Warning
    } else {
        Error
    });
    Some(fault.claiming(case.shows(Symptom::Condition).then(|| Claim::of(Fit::Likely))))
}

/// A DELETE has no `object`, and no dry run shows that, since the doctor never deletes.
fn check_deletes(case: &Case<'_>) -> Option<Fault> {
    let entry = &case.webhook.entry;
    let has = |words: &[&str]| {
        entry
            .match_conditions
            .iter()
            .any(|it| words.iter().any(|word| it.expression.contains(word)))
    };
    let reads_it = |condition: &&MatchCondition| {
        let mut words =
            condition.expression.split(|c: char| !c.is_alphanumeric() && !"._'\"".contains(c));
        words.any(|word| word.starts_with("object."))
    };
    let is_sent =
        entry.rules.iter().flat_map(|rule| &rule.operations).any(|it| it == "DELETE" || it == "*");
    let is_guarded = has(&["operation", "null", "oldObject", "has(object", "object.?"]);
    let condition =
        entry.match_conditions.iter().find(reads_it).filter(|_| is_sent && !is_guarded)?;
    // Another term may decide without it.
    let is_sure = entry.match_conditions.len() == 1 && !has(&["||", "&&", "?"]);
    let fate = if case.webhook.fails_closed { "refused" } else { "admitted unchecked" };
    let message = format!(
        "its match condition {} reads object, which a DELETE does not have, so deletes {} {fate}",
        condition.name,
        if is_sure { "are" } else { "may be" },
    );
    let fix = Fix::advice("read oldObject where request.operation is 'DELETE'");
    Some(case.fault("/matchConditions", message, fix).rated(if is_sure { Error } else { Warning }))
}

fn compile(source: &str) -> Result<(), String> {
    match variables(&parse(source)?)?.into_iter().find(|name| !has(NAMES, name)) {
        Some(name) => Err(format!(
            "there is no variable {name}, only object, oldObject, request and authorizer"
        )),
        None => Ok(()),
    }
}

fn has(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|it| it == word)
}

fn parse(source: &str) -> Result<IdedExpr, String> {
    let parser = PrattParser::new().enable_optional_syntax(true).enable_ident_escape_syntax(true);
    parser.max_recursion_depth(250).parse(source).map_err(|errors| {
        let first = errors.errors.first();
        first.map(|error| format!("{}, at column {}", error.msg, error.pos.1)).unwrap_or_default()
    })
}

/// The variables that it reads, or a field of `request` that does not exist. A macro's variable is left
/// out throughout the expression, which errs towards silence.
fn variables(tree: &IdedExpr) -> Result<Vec<String>, String> {
    let (mut unread, mut bound, mut used) = (vec![tree], Vec::new(), Vec::new());
    while let Some(IdedExpr { expr, .. }) = unread.pop() {
        match expr {
            Expr::Ident(name) => used.push(name.trim_start_matches('.')),
            Expr::Select(select) => {
                let is_request = variable(&select.operand) == Some("request");
                if is_request && !bound.contains(&"request") && !has(REQUEST_FIELDS, &select.field)
                {
                    return Err(format!("request has no field {}", select.field));
                }
                let is_user = matches!(&select.operand.expr, Expr::Select(it) if it.field == "userInfo" && variable(&it.operand) == Some("request"));
                if is_user && !has("extra groups uid username", &select.field) {
                    return Err(format!("request.userInfo has no field {}", select.field));
                }
                unread.push(&select.operand);
            }
            Expr::Call(call) => {
                let binds = has(BINDERS, &call.func_name) || call.func_name == "bind";
                bound.extend(call.args.iter().take(2).filter(|_| binds).filter_map(variable));
                unread.extend(call.target.as_deref().into_iter().chain(&call.args));
            }
            Expr::Comprehension(each) => {
                bound.extend([&each.iter_var, &each.accu_var].map(String::as_str));
                bound.extend(each.iter_var2.as_deref());
                unread.extend([&each.iter_range, &each.loop_step]);
            }
            Expr::List(list) => unread.extend(&list.elements),
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        unread.extend([&entry.key, &entry.value]);
                    }
                }
            }
            Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
        }
    }
    Ok(used.into_iter().filter(|name| !bound.contains(name)).map(Into::into).collect())
}

fn variable(tree: &IdedExpr) -> Option<&str> {
    match &tree.expr {
        Expr::Ident(name) => Some(name),
        _ => None,
    }
}

#[test]
fn the_namespace_object_is_an_error_and_its_name_in_a_string_is_not() {
    let with = |expression: &str| {
        let conditions =
            format!("matchConditions: [{{expression: {expression:?}}}], failurePolicy");
        crate::scene::Scene::new().edited("failurePolicy", &conditions)
    };
    assert_eq!(with("namespaceObject.metadata.name != 'a'").finds_only(RULE.code).severity, Error);
    with("request.name != 'namespaceObject'").is_clean();
}
