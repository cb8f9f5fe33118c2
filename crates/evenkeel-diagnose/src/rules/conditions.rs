//! Match conditions that cannot work. The API server refuses a configuration with one that does not
//! compile, so that check is for files.
//!
//! Only syntax and names are checked. Functions and types are left to the API server.

use cel::common::ast::{EntryExpr, Expr, IdedExpr};
use cel::parser::PrattParser;
use evenkeel_core::registration::MatchCondition;
use evenkeel_core::text::one_line;

use super::case::Case;
use crate::finding::Code;
use crate::finding::Severity::{Error, Warning};
use crate::fix::Fix;

/// In bytes. It bounds the depth of the syntax tree.
const LONGEST: usize = 10_000;

/// The variables, and then the types and the libraries, which are written as variables are.
const NAMES: &str = "object oldObject request authorizer namespaceObject \
    bool bytes double dyn int list map null_type optional_type string type uint \
    base64 cel cidr format google ip jsonpatch kubernetes lists math net optional semver sets strings";

const REQUEST_FIELDS: &str = "dryRun kind name namespace operation options requestKind \
    requestResource requestSubResource resource subResource userInfo";

/// The macros that Kubernetes has beyond the standard ones. Their first arguments are new variables.
const BINDERS: &str = "all exists existsOne exists_one optFlatMap optMap sortBy transformList \
    transformMap transformMapEntry";

pub(super) fn check(case: &mut Case<'_>) {
    let webhook = case.webhook;
    check_deletes(case);
    for (index, condition) in webhook.entry.match_conditions.iter().enumerate() {
        if case.is_live() {
            return;
        }
        case.report.leave_untested("the functions and types in match conditions", None);
        if condition.expression.len() > LONGEST {
            let reason = format!("{} is over the limit of {LONGEST} bytes", condition.name);
            case.leave_open(Code::BadMatchCondition, reason);
        } else if let Err(flaw) = compile(&condition.expression) {
            let message = format!(
                "its match condition {} does not compile: {}. The API server refuses the whole \
                 configuration, so nothing is checked by it",
                condition.name,
                one_line(&flaw, 300)
            );
            let field = format!("/matchConditions/{index}/expression");
            let fix = Fix::advice("correct the expression");
            case.flag(Error, Code::BadMatchCondition, &field, message, fix);
        }
    }
}

/// A DELETE has no `object`, and no dry run shows that, since the doctor never deletes.
fn check_deletes(case: &mut Case<'_>) {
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
    let Some(condition) =
        entry.match_conditions.iter().find(reads_it).filter(|_| is_sent && !is_guarded)
    else {
        return;
    };
    // Another term may decide without it.
    let is_sure = entry.match_conditions.len() == 1 && !has(&["||", "&&", "?"]);
    let fate = if case.webhook.fails_closed { "refused" } else { "admitted unchecked" };
    let message = format!(
        "its match condition {} reads object, which a DELETE does not have, so deletes {} {fate}",
        condition.name,
        if is_sure { "are" } else { "may be" },
    );
    let fix = Fix::advice("read oldObject where request.operation is 'DELETE'");
    case.flag(
        if is_sure { Error } else { Warning },
        Code::BadMatchCondition,
        "/matchConditions",
        message,
        fix,
    );
}

fn compile(source: &str) -> Result<(), String> {
    let parser = PrattParser::new().enable_optional_syntax(true).enable_ident_escape_syntax(true);
    let tree = parser.max_recursion_depth(250).parse(source).map_err(|errors| {
        let first = errors.errors.first();
        first.map(|error| format!("{}, at column {}", error.msg, error.pos.1)).unwrap_or_default()
    })?;
    check_names(&tree)
}

/// A macro's variable counts as known throughout the expression, which errs towards silence.
fn check_names(tree: &IdedExpr) -> Result<(), String> {
    let has = |words: &str, word: &str| words.split_whitespace().any(|it| it == word);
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
    match used.into_iter().find(|name| !has(NAMES, name) && !bound.contains(name)) {
        Some(name) => Err(format!(
            "there is no variable {name}, only object, oldObject, request and authorizer"
        )),
        None => Ok(()),
    }
}

fn variable(tree: &IdedExpr) -> Option<&str> {
    match &tree.expr {
        Expr::Ident(name) => Some(name),
        _ => None,
    }
}
