//! Text that is likely to fit a schema.

use fastrand::Rng;
use regex_syntax::hir::{Class, Hir, HirKind};

use crate::schema::Schema;

/// The longest text or repetition that is made to meet a minimum.
pub(crate) const LONGEST: usize = 1024;

/// What conversions that split, join, trim or fold text trip over.
const AWKWARD: [&str; 8] = ["", "Two Words", "a,b", "a:b=c", "a/b.c", " a ", "\"é\"", "007"];

/// Each is as Go writes it back, since another spelling of the same value is no fault of a webhook.
const QUANTITIES: [&str; 5] = ["1", "2", "250m", "64Mi", "3Gi"];

/// With `is_plain`, there is nothing awkward about it.
pub(crate) fn text(schema: &Schema, rng: &mut Rng, is_plain: bool) -> String {
    let number = rng.u8(1..60);
    let formatted = match schema.format.as_str() {
        _ if schema.is_quantity() => QUANTITIES[rng.usize(..QUANTITIES.len())].into(),
        "date-time" | "datetime" => format!("2020-01-02T03:04:{number:02}Z"),
        "date" => format!("20{number:02}-01-02"),
        "duration" => format!("{number}s"),
        "byte" => word(rng, 4).repeat(2),
        "ipv4" => format!("192.0.2.{number}"),
        "ipv6" => format!("2001:db8::{number}"),
        "cidr" => format!("10.{number}.0.0/16"),
        "mac" => format!("02:00:00:00:00:{number:02}"),
        "uri" => format!("https://example.com/{number}"),
        "email" => format!("a{number}@example.com"),
        "hostname" => format!("a{number}.example.com"),
        "uuid" | "uuid4" => format!("00000000-0000-4000-8000-0000000000{number:02}"),
        _ => String::new(),
    };
    let syntax = schema.pattern.as_ref().and_then(|it| regex_syntax::parse(&it.source).ok());
    match syntax {
        _ if !formatted.is_empty()
            && schema.pattern.iter().all(|it| it.matches(&formatted) != Some(false)) =>
        {
            formatted
        }
        Some(syntax) => {
            let mut matching = String::new();
            write_match(&syntax, rng, 3 + schema.fewest.min(LONGEST) as u32, &mut matching);
            matching
        }
        None if !is_plain && rng.u8(..6) == 0 => AWKWARD[rng.usize(..AWKWARD.len())].into(),
        None => {
            let length = rng.usize(3..8).max(schema.fewest).min(schema.most.unwrap_or(LONGEST));
            word(rng, length.min(LONGEST))
        }
    }
}

pub(crate) fn word(rng: &mut Rng, length: usize) -> String {
    (0..length).map(|_| rng.lowercase()).collect()
}

/// Each repetition has at most `spare` turns more than it must.
fn write_match(syntax: &Hir, rng: &mut Rng, spare: u32, text: &mut String) {
    match syntax.kind() {
        _ if text.len() > 2 * LONGEST => {}
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
        HirKind::Literal(literal) => text.push_str(&String::from_utf8_lossy(&literal.0)),
        HirKind::Class(Class::Unicode(class)) => {
            // Go's \d and \w are only ASCII.
            let printable =
                class.iter().flat_map(|range| range.start().max(' ')..=range.end().min('~'));
            let choice = rng.choice(Vec::from_iter(printable));
            text.extend(choice.or(class.iter().next().map(|range| range.start())));
        }
        HirKind::Repetition(repeated) => {
            let most = repeated.max.unwrap_or(u32::MAX).min(repeated.min.saturating_add(spare));
            for _ in 0..rng.u32(repeated.min..=most).min(LONGEST as u32) {
                write_match(&repeated.sub, rng, spare.min(3), text);
            }
        }
        HirKind::Capture(group) => write_match(&group.sub, rng, spare, text),
        HirKind::Concat(parts) => parts.iter().for_each(|part| write_match(part, rng, spare, text)),
        HirKind::Alternation(parts) => {
            write_match(&parts[rng.usize(..parts.len())], rng, spare, text)
        }
    }
}
