//! Faults for one container, and what it uses.

use anyhow::{Context, Result};

use super::Node;
use super::machine::Machine;

/// A running container, on its node.
struct Container<'a> {
    machine: &'a Machine,
    id: String,
}

impl Node {
    /// Kills one container's process outright. The kubelet starts it again.
    pub async fn kill_container(&self, namespace: &str, pod: &str, name: &str) -> Result<()> {
        self.container(namespace, pod, name).await?.signal("KILL").await
    }

    /// The resident KiB and the open files of one container's process.
    pub async fn usage(&self, namespace: &str, pod: &str, name: &str) -> Result<[u64; 2]> {
        let container = self.container(namespace, pod, name).await?;
        let pid = container.pid().await?;
        let status = container.machine.run("cat", &format!("/proc/{pid}/status")).await?;
        let files = container.machine.run("ls", &format!("/proc/{pid}/fd")).await?;
        Ok([number_after(&status, "VmRSS:")?, files.lines().count() as u64])
    }

    /// Stops one container's process. Its kernel still accepts connections, and nothing answers.
    pub async fn freeze_container(&self, namespace: &str, pod: &str, name: &str) -> Result<()> {
        self.container(namespace, pod, name).await?.signal("STOP").await
    }

    /// Takes the pod of this container off the network, so that not even a reset comes from it.
    pub async fn unplug_pod(&self, namespace: &str, pod: &str, name: &str) -> Result<()> {
        let container = self.container(namespace, pod, name).await?;
        let unplug = format!("--target={} --net ip link set eth0 down", container.pid().await?);
        container.machine.run("nsenter", &unplug).await.map(drop)
    }

    async fn container(&self, namespace: &str, pod: &str, name: &str) -> Result<Container<'_>> {
        let pod = self.get(&format!("/api/v1/namespaces/{namespace}/pods/{pod}")).await?;
        let mut statuses = pod["status"]["containerStatuses"].as_array().into_iter().flatten();
        let id = statuses.find(|status| status["name"] == name);
        let id =
            id.and_then(|status| status["containerID"].as_str()?.strip_prefix("containerd://"));
        let id = id.with_context(|| format!("no container called {name} runs"))?.to_owned();
        let machine = self.machine(pod["spec"]["nodeName"].as_str().unwrap_or_default())?;
        Ok(Container { machine, id })
    }
}

impl Container<'_> {
    async fn signal(&self, signal: &str) -> Result<()> {
        let kill = format!("--namespace=k8s.io tasks kill --signal={signal} {}", self.id);
        self.machine.run("ctr", &kill).await.map(drop)
    }

    async fn pid(&self) -> Result<u64> {
        number_after(&self.machine.run("ctr", "--namespace=k8s.io tasks list").await?, &self.id)
    }
}

fn number_after(text: &str, first: &str) -> Result<u64> {
    let mut words = text.split_whitespace().skip_while(|word| *word != first);
    words.nth(1).and_then(|word| word.parse().ok()).context("it does not run")
}
