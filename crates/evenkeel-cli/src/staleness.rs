//! `evenkeel inject --check`: whether a stored component is still what `inject` would print.

use std::path::Path;

use anyhow::Result;
use evenkeel_objects::manifest::{read_settings, to_yaml};
use similar::TextDiff;

use crate::health::Health;
use crate::output::Tone;
use crate::{files, output};

/// Both are read as YAML, so that a formatter or a comment makes no difference.
pub(crate) fn check(file: &Path, fresh: &str) -> Result<Health> {
    let name = files::name(file);
    let stored = read_settings(&name, &files::read(file)?)?.value;
    let fresh = read_settings("the new component", fresh.as_bytes())?.value;
    if stored == fresh {
        output::aside(format_args!("{name} is up to date"));
        return Ok(Health::Well);
    }
    let [stored, fresh] = [stored, fresh].map(|component| to_yaml(&component));
    let diff = TextDiff::from_lines(&stored, &fresh);
    for line in diff.unified_diff().header(&name, "what inject would print").to_string().lines() {
        let tone =
            [('-', Tone::Bad), ('+', Tone::Good)].into_iter().find(|it| line.starts_with(it.0));
        output::parts([(tone.map(|(_, tone)| tone), line.to_owned())])?;
    }
    output::aside(format_args!(
        "{name} is stale: write it again, with --emit patches in place of --check"
    ));
    Ok(Health::Faulty)
}
