//! `cargo measure`: the figures in the docs.

mod admission;
mod commands;
mod gaps;
mod inject;
mod median;
mod silence;
mod usage;
mod versions;

use std::path::{Path, PathBuf};

use anyhow::Result;

/// What to measure.
#[derive(Debug, clap::Subcommand)]
pub enum Measure {
    /// The gaps that nothing can close.
    Gaps,
    /// What a real pod costs that freezes, or vanishes from the network. It needs root.
    Silence,
    /// How long lint takes on a file, and on ten copies of it.
    Lint {
        /// A large install manifest.
        file: PathBuf,
    },
    /// The CPU time that inject takes on 100 installs of one webhook each, and on 1,000.
    Inject,
    /// The most memory that lint takes on JSON lists of 50 MB.
    LintMemory,
    /// The time and the memory that the doctor takes for 200 webhooks, 20 of which hang, and 10,000 objects.
    Doctor,
    /// The time that ls takes for 200 webhooks, each with a server of its own.
    Ls,
    /// The time and the memory that audit takes for 1,000 pods of 100 owners, and for ten times that.
    Audit,
    /// The time and the memory that migrate takes for 1,000 objects, and for 10,000.
    Migrate,
    /// How many of the objects that roundtrip generates a real API server accepts, and prunes as we do.
    Generator {
        /// Manifests with CRDs.
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
}

impl Measure {
    /// Prints the measurement. `program` is this binary.
    pub async fn run(self, program: &Path) -> Result<()> {
        match self {
            Self::Gaps => gaps::run(program).await,
            Self::Silence => silence::run(program).await,
            Self::Lint { file } => commands::lint(program, &file).await,
            Self::Inject => inject::run(program),
            Self::LintMemory => commands::lint_memory(program).await,
            Self::Doctor => commands::doctor(program).await,
            Self::Ls => admission::ls(program).await,
            Self::Audit => admission::audit(program).await,
            Self::Migrate => versions::migrate(program).await,
            Self::Generator { files } => versions::generator(&files).await,
        }
    }
}
