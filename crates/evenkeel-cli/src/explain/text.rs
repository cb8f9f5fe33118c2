//! Prints an explanation for a reader.

use std::collections::BTreeMap;
use std::io;

use evenkeel_admission::explain::{Change, Explanation, Outcome, Step, Verdict};
use evenkeel_core::text::{listed, one_line};
use evenkeel_objects::manifest::to_yaml;
use serde_json::Value;

use crate::output;
use crate::output::{Tone, brief_time};

/// In characters, of a message or of one line of a value.
const LONGEST: usize = 2000;

pub(super) fn print(explanation: &Explanation) -> io::Result<()> {
    let Explanation { object, operation, user, steps, .. } = explanation;
    let place = explanation.namespace.as_ref().map(|it| format!(" in {it}")).unwrap_or_default();
    let object = explanation.pod_of.as_ref().map_or(object.clone(), |it| format!("a pod of {it}"));
    output::line(format_args!("{operation} of {object}{place}, as {user}"))?;
    let (skipped, met): (Vec<_>, Vec<_>) =
        steps.iter().partition(|it| it.outcome == Outcome::Skipped);
    let width = met.iter().map(|step| name_of(step).chars().count()).max().unwrap_or(0);
    met.iter().try_for_each(|step| print_step(step, width))?;
    print_skipped(&skipped)?;
    print_verdict(explanation)?;
    output::line("")
}

fn name_of(step: &Step) -> String {
    format!("{} {}{}", step.role, step.name, if step.reinvoked { ", again" } else { "" })
}

fn print_step(step: &Step, width: usize) -> io::Result<()> {
    let tone = match step.outcome {
        Outcome::Denied | Outcome::Failed => Some(Tone::Bad),
        Outcome::FailedOpen | Outcome::NotReplayed => Some(Tone::Doubtful),
        _ => None,
    };
    let time = step.seconds.map(|it| format!(" in {}", brief_time(it))).unwrap_or_default();
    let name = format!("  {:width$}  ", name_of(step));
    output::parts([(None, name), (tone, step.outcome.to_string()), (None, time)])?;
    step.message
        .iter()
        .try_for_each(|it| output::line(format_args!("    {}", one_line(it, LONGEST))))?;
    step.changes.iter().try_for_each(print_change)?;
    step.warnings.iter().try_for_each(|it| print_warning("    ", it))
}

fn print_warning(indent: &str, warning: &str) -> io::Result<()> {
    output::parts([
        (Some(Tone::Doubtful), format!("{indent}warning: ")),
        (None, one_line(warning, LONGEST)),
    ])
}

fn print_change(Change { path, before, after }: &Change) -> io::Result<()> {
    for (sign, tone, value) in [('-', Tone::Bad, before), ('+', Tone::Good, after)] {
        let line = |text: String| {
            output::parts([(Some(tone), one_line(&format!("    {sign} {text}"), LONGEST))])
        };
        match value {
            Value::Null => {}
            Value::Object(members) if !members.is_empty() => {
                line(format!("{path}:"))?;
                to_yaml(value).lines().try_for_each(|text| line(format!("  {text}")))?;
            }
            _ => line(format!("{path}: {value}"))?,
        }
    }
    Ok(())
}

/// Most have one reason, that they are for other resources.
fn print_skipped(steps: &[&Step]) -> io::Result<()> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for step in steps {
        let names = by_reason.entry(step.message.as_deref().unwrap_or_default()).or_default();
        names.extend((!names.contains(&&step.name)).then_some(&step.name));
    }
    for (reason, names) in by_reason {
        output::line(format_args!("  skipped {}: {reason}", listed(names, 5)))?;
    }
    Ok(())
}

fn print_verdict(explanation: &Explanation) -> io::Result<()> {
    let Explanation { verdict, steps, .. } = explanation;
    let tone = match verdict {
        Verdict::Admitted => Tone::Good,
        Verdict::Unknown => Tone::Doubtful,
        Verdict::Refused => Tone::Bad,
    };
    let reason = explanation
        .message
        .as_ref()
        .map(|it| format!(": {}", one_line(it, LONGEST)))
        .unwrap_or_default();
    let time = brief_time(explanation.seconds);
    output::headline(
        tone,
        verdict,
        format_args!("in the API server's dry run, which took {time}{reason}"),
    )?;
    let is_new = |warning: &&String| steps.iter().all(|step| !step.warnings.contains(warning));
    explanation.warnings.iter().filter(is_new).try_for_each(|it| print_warning("  ", it))?;
    if let Some((step, seconds)) = slowest(steps) {
        output::line(format_args!(
            "  the slowest was {}, at {}",
            name_of(step),
            brief_time(seconds)
        ))?;
    }
    if let Some(disagreement) = &explanation.disagreement {
        output::headline(Tone::Doubtful, "differs:", disagreement)?;
        if !explanation.differences.is_empty() {
            output::line("  - is the replay's, and + the API server's:")?;
        }
    }
    explanation.differences.iter().try_for_each(print_change)
}

/// The slowest call, if there were several and it took long enough to matter.
fn slowest(steps: &[Step]) -> Option<(&Step, f64)> {
    let timed = Vec::from_iter(steps.iter().filter_map(|step| Some((step, step.seconds?))));
    let slowest = timed.iter().copied().max_by(|one, other| one.1.total_cmp(&other.1))?;
    (timed.len() > 1 && slowest.1 >= 0.1).then_some(slowest)
}
