//! Dependencies point one way, between modules as between crates.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use syn::visit;
use syn::visit::Visit;
use walkdir::WalkDir;

/// A module's path in its crate.
type Module = Vec<String>;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The text of each module under `folder`.
fn modules(folder: &Path) -> BTreeMap<Module, String> {
    let mut modules = BTreeMap::<Module, String>::new();
    for file in WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path()) {
        if file.extension().is_some_and(|extension| extension == "rs") {
            let path = file.strip_prefix(folder).unwrap().with_extension("");
            let mut module =
                Vec::from_iter(path.iter().map(|part| part.to_str().unwrap().to_owned()));
            module.pop_if(|last| ["mod", "lib", "main"].contains(&last.as_str()));
            *modules.entry(module).or_default() += &std::fs::read_to_string(file).unwrap();
        }
    }
    modules
}

/// Every path that one file names, outside its tests.
#[derive(Default)]
struct Paths {
    found: Vec<Vec<String>>,
    prefix: Vec<String>,
}

impl Visit<'_> for Paths {
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}

    fn visit_item_fn(&mut self, function: &syn::ItemFn) {
        if !function.attrs.iter().any(|attribute| attribute.path().is_ident("test")) {
            visit::visit_item_fn(self, function);
        }
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_use_tree(&mut self, tree: &syn::UseTree) {
        match tree {
            syn::UseTree::Path(path) => {
                self.prefix.push(path.ident.to_string());
                self.visit_use_tree(&path.tree);
                self.prefix.pop();
            }
            syn::UseTree::Name(syn::UseName { ident })
            | syn::UseTree::Rename(syn::UseRename { ident, .. }) => {
                self.found.push([&self.prefix[..], &[ident.to_string()]].concat());
            }
            syn::UseTree::Glob(_) => self.found.push(self.prefix.clone()),
            syn::UseTree::Group(_) => visit::visit_use_tree(self, tree),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.found.push(path.segments.iter().map(|it| it.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }
}

/// The innermost of the `modules` that `path` leads into, from the module `from`.
fn resolve(from: &Module, path: &[String], modules: &BTreeMap<Module, String>) -> Module {
    let mut at = from.clone();
    for segment in path {
        match segment.as_str() {
            "crate" => at.clear(),
            "super" => _ = at.pop(),
            "self" => {}
            _ if modules.contains_key(&[&at[..], std::slice::from_ref(segment)].concat()) => {
                at.push(segment.clone())
            }
            _ => break,
        }
    }
    at
}

/// The groups of modules that import each other. A folder also stands for all that is in it.
fn circles(modules: &BTreeMap<Module, String>) -> Vec<Vec<String>> {
    let mut imports = BTreeSet::new();
    for (from, text) in modules {
        let mut paths = Paths::default();
        let text =
            text.lines().filter(|line| !line.starts_with("//!")).collect::<Vec<_>>().join("\n");
        paths.visit_file(&syn::parse_file(&text).unwrap());
        for to in paths.found.iter().map(|path| resolve(from, path, modules)) {
            let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
            let branch = |module: &Module| module[..module.len().min(shared + 1)].join("::");
            imports.extend([(from.join("::"), to.join("::")), (branch(from), branch(&to))]);
        }
    }
    let graph: DiGraphMap<&str, ()> = imports.iter().map(|(from, to)| (&**from, &**to)).collect();
    let circles = kosaraju_scc(&graph).into_iter().filter(|group| group.len() > 1);
    circles.map(|group| group.into_iter().map(str::to_owned).collect()).collect()
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let crates =
        std::fs::read_dir(root().join("crates")).unwrap().map(|entry| entry.unwrap().path());
    let others = ["bench", "e2e", "examples/widget-operator", "fuzz"].map(|it| root().join(it));
    for folder in crates.chain(others).map(|it: PathBuf| it.join("src")) {
        let modules = modules(&folder);
        assert!(!modules.is_empty());
        assert_eq!(circles(&modules), [[""; 0]; 0], "in {}", folder.display());
    }
}

#[test]
fn a_circle_is_found_between_files_between_folders_and_through_a_parent() {
    for files in [
        &[("a", "use crate::b::B;"), ("b", "fn f() { super::a::f() }")][..],
        &[("a", ""), ("a/x", "use crate::b::{B, C};"), ("a/y", ""), ("b", "use crate::a::y;")],
        &[("a", "pub use x::X;"), ("a/x", "use super::*;")],
    ] {
        let module = |(path, text): &(&str, &str)| {
            (path.split('/').map(String::from).collect(), text.to_string())
        };
        assert_eq!(circles(&files.iter().map(module).collect()).len(), 1, "{files:?}");
    }
}

#[test]
fn no_crate_names_what_it_must_not_know_of() {
    const IO: &[&str] = &["std::fs", "std::env", "tcpstream", "::now()"];
    for (folder, words) in [
        ("evenkeel-runtime", &["handler", "sidecar"][..]),
        ("evenkeel", &["doc(hidden)"]),
        ("evenkeel-core", IO),
        ("evenkeel-objects", IO),
        ("evenkeel-diagnose", IO),
        ("evenkeel-admission", IO),
        ("evenkeel-inject", IO),
        ("evenkeel-cluster", &["clap", "println!", "stdout()", "stderr()", "process::exit"]),
    ] {
        for (module, text) in modules(&root().join("crates").join(folder).join("src")) {
            let found = words.iter().find(|word| text.to_lowercase().contains(**word));
            assert_eq!(found, None, "in {module:?} of {folder}");
        }
    }
}

/// A file without its tests and its comments.
fn code_of(text: &str) -> String {
    let lines = text.lines().take_while(|line| !["#[test]", "#[cfg(test)]"].contains(line));
    lines.filter(|line| !line.trim_start().starts_with("//")).collect()
}

#[test]
fn only_the_table_of_kinds_lists_the_kinds_of_workload() {
    let mut naming = Vec::new();
    for tool in ["objects", "diagnose", "admission", "inject", "cluster", "cli"] {
        for (module, text) in modules(&root().join(format!("crates/evenkeel-{tool}/src"))) {
            if ["StatefulSet", "DaemonSet"].iter().any(|kind| code_of(&text).contains(kind)) {
                naming.push(format!("{tool}::{}", module.join("::")));
            }
        }
    }
    assert_eq!(naming, ["objects::kinds"]);
}

#[test]
fn no_rule_sees_a_finding_or_another_rule() {
    let rules = modules(&root().join("crates/evenkeel-diagnose/src/rules"));
    assert!(rules.len() > 40);
    for (module, text) in rules.iter().filter(|(module, _)| !module.is_empty()) {
        // What the rules share may build on other shared parts.
        let allowed = if module[0] == "shared" { "super::" } else { "super::shared" };
        let code = code_of(text).replace("super::super", "crate::rules").replace(allowed, "");
        let found = ["Finding", "Report", "super::", "crate::rules"]
            .into_iter()
            .find(|it| code.contains(it));
        assert_eq!(found, None, "in {module:?}");
    }
}

#[test]
fn the_library_links_neither_the_sidecar_nor_the_linter_and_the_linter_does_no_io() {
    for (package, has, lacks) in [
        ("evenkeel", "evenkeel-runtime", ["evenkeel-sidecar", "evenkeel-diagnose"]),
        ("evenkeel-objects", "evenkeel-core", ["evenkeel-diagnose", "tokio"]),
        ("evenkeel-diagnose", "evenkeel-objects", ["evenkeel-inject", "tokio"]),
        ("evenkeel-admission", "evenkeel-diagnose", ["evenkeel-runtime", "tokio"]),
        ("evenkeel-inject", "evenkeel-objects", ["evenkeel-runtime", "tokio"]),
        ("evenkeel-cluster", "evenkeel-diagnose", ["evenkeel-inject", "evenkeel-cli"]),
        ("evenkeel-versions", "evenkeel-core", ["evenkeel-runtime", "tokio"]),
    ] {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["tree", "--offline", "--edges=normal", "--prefix=none", "--package", package]);
        let tree = String::from_utf8(cargo.current_dir(root()).output().unwrap().stdout).unwrap();
        let names = BTreeSet::from_iter(tree.lines().filter_map(|line| line.split(' ').next()));
        assert!(names.contains(has) && !lacks.iter().any(|name| names.contains(name)), "{tree}");
    }
}

/// The example's tests, and so the test kit, count too.
#[test]
fn a_program_that_only_serves_admission_compiles_no_cel_interpreter() {
    for (package, converts) in [("proxy-operator", false), ("widget-operator", true)] {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["tree", "--offline", "--prefix=none", "--package", package]);
        let tree = String::from_utf8(cargo.current_dir(root()).output().unwrap().stdout).unwrap();
        let has = |name| tree.lines().any(|line| line.split(' ').next() == Some(name));
        assert!(has("evenkeel") && has("cel") == converts, "{tree}");
    }
}
