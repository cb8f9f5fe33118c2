//! `cargo image`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use evenkeel_image::{Compression, Image, Layer, NAME, SYSTEM_ROOTS, check_roots};
use jiff::Timestamp;

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Writes evenkeel's container image as an OCI archive.
#[derive(Parser)]
#[command(bin_name = "cargo image")]
struct Flags {
    /// The archive to write.
    file: PathBuf,
    /// The architectures to put in it.
    #[arg(long, value_delimiter = ',', default_value = "amd64,arm64")]
    #[arg(value_parser = ["amd64", "arm64"])]
    arch: Vec<String>,
    /// Take the binaries that release/build has put in this folder, and build none.
    #[arg(long, value_name = "DIR")]
    binaries: Option<PathBuf>,
    /// The public CAs to trust, in PEM.
    #[arg(long, default_value = SYSTEM_ROOTS, value_name = "FILE")]
    roots: PathBuf,
    /// The URL of the repository, for a label.
    #[arg(long, value_name = "URL")]
    source: Option<String>,
}

fn main() -> Result<()> {
    let flags = Flags::parse();
    let roots = read(&flags.roots).context("name a file of CAs with --roots")?;
    check_roots(&roots).with_context(|| format!("cannot use {}", flags.roots.display()))?;
    let commit = run(Command::new("git").args(["-C", CHECKOUT, "log", "-1", "--format=%H %ct"]))?;
    let (revision, time) = commit.split_once(' ').context("git names no commit")?;
    let mut layers = Vec::new();
    for architecture in &flags.arch {
        let platform = format!("linux-{architecture}");
        let binary = match &flags.binaries {
            Some(folder) => folder.join(&platform).join("evenkeel"),
            None => build(&platform)?,
        };
        layers.push(Layer::new(architecture, read(&binary)?, roots.clone()));
    }
    let image = Image {
        layers,
        revision: revision.into(),
        created: Timestamp::from_second(time.parse()?)?,
        source: flags.source,
        compression: Compression::default(),
    };
    let file = flags.file.display();
    fs::write(&flags.file, image.to_tar()?).with_context(|| format!("cannot write {file}"))?;
    eprintln!("{file} holds {NAME} for {}", flags.arch.join(" and "));
    Ok(())
}

/// Returns where the binary is.
fn build(platform: &str) -> Result<PathBuf> {
    let mut build = Command::new(Path::new(CHECKOUT).join("release/build"));
    // What `cargo run` tells us of our own package would make build scripts run again.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|it| name.to_string_lossy().starts_with(it))
        {
            build.env_remove(name);
        }
    }
    run(build.arg(platform)).map(PathBuf::from)
}

fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} has failed");
    Ok(String::from_utf8(output.stdout)?.trim_end().into())
}

fn read(file: &Path) -> Result<Vec<u8>> {
    fs::read(file).with_context(|| format!("cannot read {}", file.display()))
}
