//! What scripts depend on. `UPDATE_EXPECT=1` accepts a change.

use clap::CommandFactory;
use expect_test::expect_file;

use crate::evenkeel;

#[test]
fn the_help_is_as_it_was() {
    let mut help = evenkeel(&["--help"], "").stdout;
    for command in evenkeel_cli::Cli::command().get_subcommands() {
        help += &format!("\n=====\n\n{}", evenkeel(&[command.get_name(), "--help"], "").stdout);
    }
    for command in ["create", "patch"] {
        help += &format!("\n=====\n\n{}", evenkeel(&["certgen", command, "--help"], "").stdout);
    }
    expect_file!["../../../../surface/help.txt"].assert_eq(&help);
}

#[test]
fn it_has_a_version_and_completions() {
    assert_eq!(
        evenkeel(&["--version"], "").stdout,
        format!("evenkeel {}\n", env!("CARGO_PKG_VERSION"))
    );
    for shell in ["bash", "zsh", "fish"] {
        assert!(evenkeel(&["completions", shell], "").stdout.contains("plain-http"), "{shell}");
    }
}
