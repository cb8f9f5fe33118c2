//! The `evenkeel` command: its flags, and what it prints.
//!
//! The command line is the stable interface. This library is not.

mod audit;
mod bundle;
mod certgen;
mod connection;
mod doctor;
mod drill;
mod explain;
mod files;
mod flags;
mod fleet;
mod health;
mod inject;
mod lint;
mod ls;
mod monitor;
mod output;
mod preflight;
mod probe;
mod report;
mod rotate;
mod sarif;
mod sidecar;
mod staleness;
mod terminal;
mod versions;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use tokio::runtime::Builder;

use crate::health::Health;

/// Looks after Kubernetes webhooks.
///
/// Exits with 0 when all is well, 1 when it found a fault, and 2 when it could not do its job.
#[derive(Debug, clap::Parser)]
#[command(name = "evenkeel", version)]
pub struct Cli {
    #[command(flatten)]
    connection: connection::Connection,
    /// Ignored. It is in the preStop hook of pods that release e2dcc86 has injected.
    #[arg(long, hide = true, num_args = 2)]
    library_path: Vec<std::path::PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the webhooks and policies in the path of writes, the costliest first.
    Ls(ls::Ls),
    /// Show what each webhook and policy does to a write, in a dry run.
    Explain(explain::Explain),
    /// Find the pods and objects that got in while a webhook was down.
    Audit(audit::Audit),
    /// Call webhooks, and name the layer that fails.
    Probe(probe::Probe),
    /// Find faults in manifests, with no cluster.
    Lint(lint::Lint),
    /// Find what is wrong with a cluster's webhooks, and how to fix it.
    Doctor(doctor::Doctor),
    /// Compare the next release with the cluster, and say what applying it would break.
    Preflight(preflight::Preflight),
    /// Probe continuously, with Prometheus metrics and an Event on each change.
    Monitor(monitor::Monitor),
    /// Disturb a webhook's Deployment under load, and count the calls that fail.
    Drill(drill::Drill),
    /// Send objects to every other version of a CRD and back, and show what is lost.
    Roundtrip(versions::Roundtrip),
    /// Rewrite a CRD's objects in its storage version, so that an old version can go.
    Migrate(versions::Migrate),
    /// Ask the replicas to replace their root certificate.
    Rotate(rotate::Rotate),
    /// Add the sidecar to rendered manifests, and print them.
    Inject(inject::Inject),
    /// Serve in front of a webhook in the same pod, with evenkeel's trust, readiness and drain.
    Sidecar(Box<sidecar::Sidecar>),
    /// Make a webhook's certificate in a chart's hooks, in place of kube-webhook-certgen.
    ///
    /// As that does, it exits with 1 on any failure. Its commands also work without the word certgen.
    Certgen(certgen::Certgen),
    /// Print the script that completes these commands in a shell.
    Completions {
        /// The shell.
        shell: clap_complete::Shell,
    },
    /// The sidecar's preStop hook.
    #[command(hide = true)]
    SidecarDrain(sidecar::Drain),
    /// The preStop hook of an application that has a command of its own to run after the drain.
    #[command(hide = true)]
    SidecarHold(sidecar::Hold),
}

impl Cli {
    /// Reads a command line, which starts with the program's name, and runs it.
    pub fn run_line(mut arguments: Vec<OsString>) -> ExitCode {
        let is_certgen = certgen::route(&mut arguments);
        match Self::try_parse_from(arguments) {
            Ok(cli) => cli.run(),
            Err(help_or_error) => {
                _ = help_or_error.print();
                let failure = if is_certgen { 1 } else { 2 };
                ExitCode::from(if help_or_error.use_stderr() { failure } else { 0 })
            }
        }
    }

    /// Runs the command, and prints its results and errors.
    pub fn run(self) -> ExitCode {
        // A sidecar mostly waits, and a thread for each of a node's cores would cost it memory.
        let mut runtime = match self.command {
            Command::Sidecar(_) | Command::SidecarDrain(_) | Command::SidecarHold(_) => {
                Builder::new_current_thread()
            }
            _ => Builder::new_multi_thread(),
        };
        let found = runtime.enable_all().build().map_err(Into::into).and_then(|runtime| {
            let found = runtime.block_on(self.execute());
            // A name look-up that hangs must not hold up the exit.
            runtime.shutdown_background();
            found
        });
        match found {
            Ok(Health::Well) => ExitCode::SUCCESS,
            Ok(Health::Faulty) => ExitCode::from(1),
            Err(error) => {
                output::aside(format!("error: {error:#}"));
                ExitCode::from(2)
            }
        }
    }

    async fn execute(self) -> anyhow::Result<Health> {
        let connection = &self.connection;
        match self.command {
            Command::Ls(ls) => ls.execute(connection).await,
            Command::Explain(explain) => explain.execute(connection).await,
            Command::Audit(audit) => audit.execute(connection).await,
            Command::Probe(probe) => probe.execute(connection).await,
            Command::Lint(lint) => lint.execute(connection.namespace()),
            Command::Doctor(doctor) => doctor.execute(connection).await,
            Command::Preflight(preflight) => preflight.execute(connection).await,
            Command::Monitor(monitor) => monitor.execute(connection).await,
            Command::Drill(drill) => drill.execute(connection).await,
            Command::Roundtrip(roundtrip) => roundtrip.execute(connection).await,
            Command::Migrate(migrate) => migrate.execute(connection).await,
            Command::Rotate(rotate) => rotate.execute(connection).await,
            Command::Inject(inject) => inject.execute(connection.namespace()),
            Command::Sidecar(sidecar) => sidecar.execute(connection).await,
            Command::Certgen(certgen) => Ok(certgen.execute(connection).await),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "evenkeel", &mut script);
                output::verbatim(&String::from_utf8(script)?)?;
                Ok(Health::Well)
            }
            Command::SidecarDrain(drain) => drain.execute().await,
            Command::SidecarHold(hold) => hold.execute().await,
        }
    }
}
