//! The control plane or a node: its namespaces, and the programs in them.

use std::ffi::OsString;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::config;
use super::namespaces::Namespaces;
use super::network::Host;
use super::plan::Plan;
use crate::process::Process;
use crate::sandbox::Sandbox;
use crate::servers::command;
use crate::wait::until;

pub(super) struct Machine {
    // Ending the namespaces ends every program in them, so this is dropped first.
    pub namespaces: Namespaces,
    pub programs: Vec<Process>,
    pub host: Host,
    sandbox: Arc<Sandbox>,
}

impl Machine {
    /// One that runs nothing yet. All but the control plane have a cable to its `bridge`.
    pub async fn boot(
        sandbox: &Arc<Sandbox>,
        host: Host,
        plan: &Plan<'_>,
        bridge: Option<&Self>,
    ) -> Result<Self> {
        let name = &host.name;
        let namespaces = Namespaces::create(sandbox, name).await?;
        if let Some(bridge) = bridge {
            bridge.namespaces.connect(name, &namespaces).await?;
        }
        let script = config::isolation_script() + &host.script(plan);
        let prepared = namespaces.run(&command("sh", "-e"), script.as_bytes()).await;
        prepared.with_context(|| format!("cannot prepare {name}"))?;
        Ok(Self { namespaces, programs: Vec::new(), host, sandbox: sandbox.clone() })
    }

    pub fn launch(&mut self, program: &str, command: &[OsString]) -> Result<()> {
        let log = format!("{}-{program}", self.host.name);
        self.programs.push(self.sandbox.spawn(&log, &self.namespaces.wrap(command), &[])?);
        Ok(())
    }

    pub async fn run(&self, program: &str, flags: &str) -> Result<String> {
        self.namespaces.run(&command(program, flags), b"").await
    }

    pub fn is_on(&self) -> bool {
        self.namespaces.exist()
    }

    pub async fn kill(&self) -> Result<()> {
        self.namespaces.end();
        let ended = || async {
            ensure!(self.programs.iter().all(|it| it.exit_status().is_some()), "a program runs");
            Ok(())
        };
        until(&format!("{} is off", self.host.name), ended).await
    }
}
