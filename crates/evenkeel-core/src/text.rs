//! Text from outside: read with care, and made safe to show.

use std::fmt::Write;
use std::time::Duration;

/// Replaces control characters with spaces and cuts the text to `limit` characters, so that it can
/// neither forge a line of output nor drive a terminal.
pub fn one_line(text: &str, limit: usize) -> String {
    let visible = |c: char| if c.is_control() || rearranges(c) { ' ' } else { c };
    if text.chars().nth(limit).is_none() {
        return text.chars().map(visible).collect();
    }
    let kept = text.chars().take(limit.saturating_sub(1));
    kept.map(visible).chain(['…']).collect()
}

/// The deepest cause of another crate's error, on one line.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    one_line(&causes.last().unwrap_or(error).to_string(), 300)
}

/// The first `most` of `items`, and how many are left out: "a, b and 3 more".
pub fn listed(items: impl IntoIterator<Item = impl AsRef<str>>, most: usize) -> String {
    let mut items = items.into_iter();
    let named = Vec::from_iter(items.by_ref().take(most).map(|item| item.as_ref().to_owned()));
    match items.count() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// The items of a list that commas part, as flags and variables hold one.
pub fn comma_separated(text: &str) -> Vec<String> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
}

/// Makes `text` safe as the value of a Prometheus label.
pub fn label_value(text: &str) -> String {
    text.replace(|c: char| c == '"' || c == '\\' || c.is_control(), "_")
}

/// Escapes all but printable ASCII and newlines in JSON text. serde leaves some characters that a
/// terminal acts on.
pub fn ascii_json(json: &str) -> String {
    json.encode_utf16().fold(String::new(), |mut text, unit| {
        match u8::try_from(unit) {
            Ok(byte @ (b' '..=b'~' | b'\n')) => text.push(byte.into()),
            _ => _ = write!(text, "\\u{unit:04x}"),
        }
        text
    })
}

/// Whether a webhook's Service reference can have this path.
pub fn is_service_path(path: &str) -> bool {
    let segments = path.strip_prefix('/').map(|rest| rest.strip_suffix('/').unwrap_or(rest));
    segments.is_some_and(|all| all.is_empty() || all.split('/').all(is_dns_subdomain))
}

/// Whether `name` is a lowercase RFC 1123 label, as a namespace's name must be.
pub fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && is_label_shaped(name)
}

/// Whether `name` is a lowercase RFC 1123 subdomain, as most objects' names must be.
pub fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_label_shaped)
}

/// Whether a label or an annotation can have this key.
pub fn is_label_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').unwrap_or(("none", key));
    is_dns_subdomain(prefix) && !name.is_empty() && is_label_value(name)
}

/// Whether a Kubernetes label can have this value.
pub fn is_label_value(value: &str) -> bool {
    const MARKS: [char; 3] = ['-', '_', '.'];
    value.len() <= 63
        && value.chars().all(|c| c.is_ascii_alphanumeric() || MARKS.contains(&c))
        && value.trim_matches(MARKS) == value
}

/// Text that is no duration.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a duration such as 500ms, 1m30s or 365d")]
pub struct NotADuration;

/// Reads a duration such as `500ms`, `1m30s` or `365d`.
pub fn parse_duration(text: &str) -> Result<Duration, NotADuration> {
    let days = jiff::SpanRelativeTo::days_are_24_hours();
    let signed = text.parse::<jiff::Span>().and_then(|span| span.to_duration(days));
    let duration = signed.ok().and_then(|signed| Duration::try_from(signed).ok());
    duration.ok_or(NotADuration)
}

/// Line separators, and the marks that reverse the direction of text.
fn rearranges(c: char) -> bool {
    matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn is_label_shaped(label: &str) -> bool {
    let allowed = |b: u8| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-';
    !label.is_empty()
        && label.bytes().all(allowed)
        && !label.starts_with('-')
        && !label.ends_with('-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_spaces() {
        assert_eq!(one_line("a\nb\x1b[2J\u{9b}", 80), "a b [2J ");
    }

    #[test]
    fn only_text_over_the_limit_is_cut() {
        assert_eq!(one_line("äöü", 3), "äöü");
        assert_eq!(one_line("äöüß", 3), "äö…");
    }

    #[test]
    fn durations_need_a_unit_and_no_sign() {
        assert_eq!(parse_duration("1m30s"), Ok(Duration::from_secs(90)));
        assert_eq!(parse_duration("2d"), Ok(Duration::from_secs(172_800)));
        for bad in ["", "10", "-1s", "soon", "99999999999999999999s"] {
            assert!(parse_duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn names_follow_rfc_1123() {
        assert!(is_dns_label("a-1") && is_dns_subdomain("a-1.example.com"));
        for bad in ["", "A", "a_b", "-a", "a-", "a..b", "a/b", &"a".repeat(254)] {
            assert!(!is_dns_label(bad) && !is_dns_subdomain(bad), "{bad}");
        }
    }
}
