//! Tells a break of the library's public API from a move or an addition. The API is a list of items,
//! one to a line, as the `public-api` crate prints them.

use std::collections::BTreeSet;

/// What a program that was written against `old` could trip over in `new`.
pub fn breaks(old: &str, new: &str) -> Vec<String> {
    let (old, new) = (items(old), items(new));
    // That a type lacks an auto trait is no promise.
    let gone = old.difference(&new).filter(|item| !item.contains(" !"));
    let grown = new.difference(&old).filter(|item| completes_a_pattern(item, &old));
    gone.map(|item| format!("gone: {item}"))
        .chain(grown.map(|item| format!("grown: {item}")))
        .collect()
}

/// The items in `new` that `old` lacks.
pub fn additions(old: &str, new: &str) -> Vec<String> {
    items(new).difference(&items(old)).cloned().collect()
}

fn items(api: &str) -> BTreeSet<String> {
    api.lines().map(|item| as_callers_see_it(&without_aliases(with_public_paths(item)))).collect()
}

/// `Typed` is implemented for all that has its bounds, so no caller can tell it from those.
fn without_aliases(item: String) -> String {
    let bounds = "K: kube_core::Resource<DynamicType = ()> + serde_core::DeserializeOwned";
    item.replace("K: evenkeel::Typed", bounds)
}

/// Callers cannot tell whether a private field has a name, or whether `Self` is spelt out, as it is
/// in a derived method.
fn as_callers_see_it(item: &str) -> String {
    if item.starts_with("pub struct ") {
        return item.trim_end_matches("(_)").into();
    }
    match item.rsplit_once(" -> ") {
        Some((head, output)) if head.contains(&format!("fn {output}::")) => {
            format!("{head} -> Self")
        }
        _ => item.into(),
    }
}

/// Spells each path as a user would, so that it does not show where an item is defined.
fn with_public_paths(item: &str) -> String {
    let in_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    let mut spelt = String::new();
    for piece in item.split_inclusive(|c| !in_path(c)) {
        let path = piece.trim_end_matches(|c| !in_path(c));
        spelt += &public_path(path);
        spelt += &piece[path.len()..];
    }
    spelt
}

fn public_path(path: &str) -> String {
    let Some((krate, rest)) = path.split_once("::") else { return path.into() };
    let is_a_module = |segment: &&str| segment.starts_with(char::is_lowercase);
    let item = Vec::from_iter(rest.split("::").skip_while(is_a_module)).join("::");
    match krate {
        // rustdoc gives the library's own items by their public paths.
        // The method of a generic type follows a `>`, and so has no crate before it.
        "evenkeel" | "evenkeel_testkit" | "" => path.into(),
        "evenkeel_core" => format!("evenkeel::{item}"),
        // Only the module tells `io::Error` from `fmt::Error`.
        "alloc" | "core" | "std" => {
            format!("std::{}::{item}", rest.split("::").next().unwrap_or_default())
        }
        _ => format!("{krate}::{item}"),
    }
}

/// Whether `item` is a new variant or field of a type that users could match or build whole.
fn completes_a_pattern(item: &str, old: &BTreeSet<String>) -> bool {
    let Some(member) = item.trim_start_matches("#[non_exhaustive] ").strip_prefix("pub evenkeel::")
    else {
        return false;
    };
    let path = member.split(['(', ' ']).next().unwrap_or_default().trim_end_matches(':');
    let owner = path.rsplit_once("::").map_or(path, |(owner, _)| owner);
    ["enum ", "struct ", ""]
        .iter()
        .any(|kind| old.contains(&format!("pub {kind}evenkeel::{owner}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renamed_method_of_a_generic_type_is_a_break() {
        let method = |name| format!("pub fn evenkeel::Request<T>::{name}(&self) -> bool");
        assert_eq!(breaks(&method("dry_run"), &method("is_dry_run")).len(), 1);
    }

    const OLD: &str = "pub enum evenkeel::Closed
#[non_exhaustive] pub enum evenkeel::Open
pub struct evenkeel::Gate
pub fn evenkeel::Gate::default() -> Self
pub use evenkeel::Denial
pub fn evenkeel_core::review::Denial::code(&self) -> u16
pub fn evenkeel::testing::Reply::audit(&self) -> alloc::collections::btree::map::BTreeMap<K, V>
impl core::marker::Send for evenkeel::Gate
impl !core::panic::unwind_safe::UnwindSafe for evenkeel::Gate
";

    #[test]
    fn a_move_or_an_addition_is_no_break() {
        for new in [
            OLD.replace("review::Denial", "verdict::denial::Denial"),
            OLD.replace("alloc::collections::btree::map", "std::collections"),
            OLD.replace("impl !", "impl "),
            OLD.replace("struct evenkeel::Gate", "struct evenkeel::Gate(_)"),
            OLD.replace("-> Self", "-> evenkeel::Gate"),
            format!("{OLD}pub fn evenkeel::Gate::close(&self)\npub evenkeel::Open::More(u8)"),
        ] {
            assert_eq!(breaks(OLD, &new), [""; 0], "{new}");
        }
    }

    #[test]
    fn what_could_stop_a_program_from_compiling_is_a_break() {
        for new in [
            OLD.replace("-> u16", "-> u32"),
            OLD.replace("-> Self", "-> evenkeel::Open"),
            OLD.replace("::code", "::status"),
            OLD.replace("pub use evenkeel::Denial", ""),
            OLD.replace("BTreeMap", "HashMap"),
            OLD.replace("alloc::collections", "alloc::other"),
            OLD.replace("evenkeel::testing::Reply", "evenkeel::Reply"),
            OLD.replace("impl core::marker::Send", "impl !core::marker::Send"),
            OLD.replace("pub enum evenkeel::Closed", "#[non_exhaustive] pub enum evenkeel::Closed"),
            format!("{OLD}pub evenkeel::Closed::More(u8)"),
        ] {
            assert_eq!(breaks(OLD, &new).len(), 1, "{new}");
        }
    }
}
