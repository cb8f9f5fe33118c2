//! Holds a crate's public API against earlier ones. `.ci/api` runs it.
//!
//! The arguments are the crate's JSON from rustdoc, its recorded API, and any released one.

use std::path::Path;
use std::{env, fs};

use anyhow::{Result, bail, ensure};
use evenkeel_e2e::surface;

fn main() -> Result<()> {
    let [_, json, recorded, released @ ..] = &Vec::from_iter(env::args())[..] else {
        bail!("name rustdoc's JSON, the recorded API and any released one");
    };
    let mut api = items(Path::new(json))?;
    let of_core = items(&Path::new(json).with_file_name("evenkeel_core.json"))?;
    let re_exported =
        api.iter().filter_map(|item| item.strip_prefix("pub use ")?.rsplit("::").next());
    let re_exported = Vec::from_iter(re_exported.map(str::to_owned));
    api.extend(of_core.into_iter().filter(|item| is_about(item, &re_exported)));
    let api = api.join("\n") + "\n";
    for earlier in released.iter().chain([recorded]) {
        let breaks = surface::breaks(&fs::read_to_string(earlier)?, &api);
        ensure!(breaks.is_empty(), "the public API is broken:\n{}", breaks.join("\n"));
    }
    for item in surface::additions(&fs::read_to_string(recorded)?, &api) {
        println!("added: {item}");
    }
    if env::var_os("UPDATE_EXPECT").is_some() {
        fs::write(recorded, api)?;
    }
    Ok(())
}

fn items(json: &Path) -> Result<Vec<String>> {
    let api = public_api::Builder::from_rustdoc_json(json);
    let api = api.omit_blanket_impls(true).include_function_parameter_names(false).build()?;
    Ok(api.items().map(ToString::to_string).collect())
}

fn is_about(item: &str, types: &[String]) -> bool {
    let subject = item.split_once(" for ").map_or(item, |(_, subject)| subject);
    let subject = subject.split(['(', '<']).next().and_then(|it| it.split(": ").next());
    let mut segments = subject.unwrap_or_default().split([':', ' ']);
    let owner = segments.find(|segment| segment.starts_with(char::is_uppercase));
    types.iter().any(|name| Some(&**name) == owner)
}
