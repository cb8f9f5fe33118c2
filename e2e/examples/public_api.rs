//! Prints the library's public API, from the JSON in rustdoc's folder. `.ci/api` runs it.

use std::path::PathBuf;

use anyhow::{Context, Result};

/// The core's types that the library re-exports.
const RE_EXPORTED: [&str; 3] = ["review::Denial", "admission::Operation", "admission::User"];

fn main() -> Result<()> {
    let folder = PathBuf::from(std::env::args_os().nth(1).context("name rustdoc's folder")?);
    let items = |file| {
        let api = public_api::Builder::from_rustdoc_json(folder.join(file));
        let api = api.omit_blanket_impls(true).include_function_parameter_names(false).build()?;
        anyhow::Ok(Vec::from_iter(api.items().map(ToString::to_string)))
    };
    let is_re_exported = |item: &String| {
        let subject = item.split_once(" for ").map_or(&**item, |(_, subject)| subject);
        let subject = subject.split(['(', '<']).next().and_then(|it| it.split(": ").next());
        RE_EXPORTED.iter().any(|name| subject.is_some_and(|subject| subject.contains(name)))
    };
    let of_core = items("evenkeel_core.json")?.into_iter().filter(is_re_exported);
    items("evenkeel.json")?.into_iter().chain(of_core).for_each(|item| println!("{item}"));
    Ok(())
}
