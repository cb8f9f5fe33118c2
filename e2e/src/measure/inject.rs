//! How the time that `inject` and `lint` take grows with their input.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

const INSTALL: &str = include_str!("../../../crates/evenkeel-cli/tests/cli/kubebuilder.yaml");

pub(super) fn run(program: &Path) -> Result<()> {
    for command in [["inject", "--image=evenkeel"], ["lint", "--fail-on=never"]] {
        for (shape, is_apart) in [("a namespace each", true), ("one namespace", false)] {
            let small = ticks_for(program, command, 100, is_apart)?;
            let large = ticks_for(program, command, 1000, is_apart)?;
            let (name, ratio) = (command[0], large / small);
            println!(
                "{name}: in {shape}, 1,000 installs take {ratio:.1} times the CPU time of 100"
            );
        }
    }
    Ok(())
}

/// The least CPU time of three runs on `count` installs.
fn ticks_for(program: &Path, command: [&str; 2], count: usize, is_apart: bool) -> Result<f64> {
    let copy = |index| {
        let namespace = if is_apart { format!("shop-{index}") } else { "shop".into() };
        let renamed = INSTALL
            .replace("name: shop", &format!("name: orders-{index}"))
            .replace(": hook", &format!(": hook-{index}"))
            .replace(": manager", &format!(": manager-{index}"))
            .replace("server-cert", &format!("server-cert-{index}"));
        renamed.replace("shop", &namespace) + "---\n"
    };
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, String::from_iter((0..count).map(copy)))?;
    let mut least = f64::MAX;
    for _ in 0..3 {
        let before = ticks_of_children()?;
        let output =
            Command::new(program).arg("evenkeel").args(command).arg(file.path()).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        least = least.min(ticks_of_children()? - before);
    }
    Ok(least)
}

/// `cutime` and `cstime`: the CPU time of the children that have ended.
fn ticks_of_children() -> Result<f64> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let (_, fields) = stat.rsplit_once(')').context("/proc/self/stat has no name in it")?;
    fields.split_whitespace().skip(13).take(2).map(|ticks| Ok(ticks.parse::<f64>()?)).sum()
}
