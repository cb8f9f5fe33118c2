//! Text from outside: read with care, and made safe to show.

use std::time::Duration;

/// Replaces control characters with spaces and cuts the text to `limit` characters, so that it can
/// neither forge a line of output nor drive a terminal.
pub fn one_line(text: &str, limit: usize) -> String {
    let visible = |c: char| if c.is_control() { ' ' } else { c };
    if text.chars().nth(limit).is_none() {
        return text.chars().map(visible).collect();
    }
    let kept = text.chars().take(limit.saturating_sub(1));
    kept.map(visible).chain(['…']).collect()
}

/// Whether `name` is a lowercase RFC 1123 label, as a namespace's name must be.
pub fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && is_label_shaped(name)
}

/// Whether `name` is a lowercase RFC 1123 subdomain, as most objects' names must be.
pub fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_label_shaped)
}

/// Reads a duration such as `500ms`, `1m30s` or `365d`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let days = jiff::SpanRelativeTo::days_are_24_hours();
    let signed = text.parse::<jiff::Span>().and_then(|span| span.to_duration(days));
    let duration = signed.ok().and_then(|signed| Duration::try_from(signed).ok());
    duration.ok_or_else(|| "expected a duration such as 500ms, 1m30s or 365d".to_owned())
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
