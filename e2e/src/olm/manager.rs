//! Runs OLM, and does what an admin does with it.

use std::fs::File;
use std::ops::Deref;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use evenkeel_testkit::lab::{Node, Plan, until};
use serde_json::{Value, json};
use tokio::process::Child;

use super::tools::Tools;
use crate::names::{NAME, NAMESPACE};
use crate::on_node::{kubectl, pods};
use crate::stage::create_namespace;

/// The Service that OLM makes for the operator.
pub const SERVICE: &str = "widget-operator-service";
/// The API path of the Secret that OLM makes for that.
pub const SECRET: &str = "/api/v1/namespaces/widgets/secrets/widget-operator-service-cert";

const OWN_OBJECTS: &str = "/apis/operators.coreos.com/v1alpha1/namespaces/widgets";
const REGISTRY: &str = "127.0.0.1:50051";

/// The name of the operator's CSV in the release 1.0.`release`.
pub fn csv_name(release: usize) -> String {
    format!("{NAME}.v1.0.{release}")
}

/// A node with OLM, and a catalog of the operator's releases. It derefs to the [`Node`].
pub struct Olm {
    node: Node,
    /// They end with the node's namespaces.
    programs: Vec<Child>,
}

impl Olm {
    /// `bundles` are the folders of the releases 1.0.0, 1.0.1 and so on. None is installed yet.
    pub async fn start(tools: &Tools, bundles: &[PathBuf]) -> Result<Self> {
        // OpenShift, where most run OLM, has this on.
        let api_flags = &["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"];
        let node = Node::start_planned(Plan { api_flags, ..Plan::default() }).await?;
        create_namespace(&node).await?;
        node.kubectl(&["create", "-f", &tools.crds.to_string_lossy()]).await?;
        node.kubectl(&["wait", "--for=condition=Established", "crd", "--all"]).await?;
        let mut this = Self { node, programs: Vec::new() };
        let mut served = vec![REGISTRY.to_owned(), NAME.into()];
        for bundle in bundles {
            tools.validate(bundle).await?;
            served.push(bundle.to_string_lossy().into());
        }
        let flags = [format!("--namespace={NAMESPACE}"), "--writeStatusName=".into()];
        for (name, args) in [("registry", &served[..]), ("olm", &flags), ("catalog", &flags)] {
            // The node shows its logs if a test fails.
            let log = File::create(this.write_file(&format!("{name}.log"), "")?)?;
            let mut command = this.inside(tools.programs.join(name));
            this.programs.push(command.args(args).stdout(log.try_clone()?).stderr(log).spawn()?);
        }
        this.create("v1", "OperatorGroup", json!({})).await?;
        let source = json!({"sourceType": "grpc", "address": REGISTRY});
        this.create("v1alpha1", "CatalogSource", source).await?;
        Ok(this)
    }

    /// Subscribes to the operator, and installs its first release.
    pub async fn install(&self) -> Result<()> {
        let subscription = json!({
            "name": NAME,
            "source": NAME,
            "sourceNamespace": NAMESPACE,
            "startingCSV": csv_name(0),
            "installPlanApproval": "Manual",
        });
        self.create("v1alpha1", "Subscription", subscription).await?;
        self.upgrade_to(0).await?;
        self.await_route(NAMESPACE, SERVICE).await
    }

    /// Approves the InstallPlan for `release`, and waits until its CSV is the only one.
    pub async fn upgrade_to(&self, release: usize) -> Result<()> {
        let csv = &csv_name(release);
        // OLM finds no upgrade while two CSVs exist, and would look again only after 15 minutes.
        let touch = format!("annotate subscriptions.operators.coreos.com --all wants-{release}=");
        kubectl(self, &touch).await?;
        let offered = || async {
            let plans = self.list("installplans").await?;
            let names = |plan: &Value| plan["spec"]["clusterServiceVersionNames"].to_string();
            // A plan that is approved before OLM has written its status is dropped for another.
            let mut written = plans.iter().filter(|it| it["status"]["phase"] == "RequiresApproval");
            let plan = written.find(|plan| names(plan).contains(csv));
            let status = &self.list("subscriptions").await?[0]["status"];
            let plan = plan.with_context(|| format!("the Subscription says {status}"))?;
            Ok(plan["metadata"]["name"].as_str().unwrap_or_default().to_owned())
        };
        let plan = until(&format!("OLM offers {csv}"), offered).await?;
        let approval = json!({"spec": {"approved": true}});
        self.send("PATCH", &format!("{OWN_OBJECTS}/installplans/{plan}"), &approval).await?;
        let phase = "--timeout=170s --for=jsonpath={.status.phase}";
        kubectl(self, &format!("wait installplan/{plan} {phase}=Complete")).await?;
        kubectl(self, &format!("wait clusterserviceversion/{csv} {phase}=Succeeded")).await?;
        self.await_rest().await
    }

    /// Waits until there is one CSV, which has succeeded, and no pod but those that it asks for.
    pub async fn await_rest(&self) -> Result<()> {
        let is_at_rest = || async {
            let csvs = self.list("clusterserviceversions").await?;
            let [csv] = &csvs[..] else { bail!("there are {} CSVs", csvs.len()) };
            ensure!(csv["status"]["phase"] == "Succeeded", "{}", csv["status"]["message"]);
            let wanted = &csv["spec"]["install"]["spec"]["deployments"][0]["spec"]["replicas"];
            let pods = pods(self).await?;
            ensure!(*wanted == pods.len(), "there are {pods:?}");
            Ok(())
        };
        until("OLM is at rest", is_at_rest).await
    }

    /// As OLM's docs say. The CRD and its objects stay.
    pub async fn uninstall(&self) -> Result<()> {
        kubectl(self, "delete subscriptions.operators.coreos.com,installplans --all").await?;
        kubectl(self, "delete clusterserviceversions --all").await.map(drop)
    }

    async fn list(&self, resource: &str) -> Result<Vec<Value>> {
        let mut list = self.get(&format!("{OWN_OBJECTS}/{resource}")).await?;
        Ok(serde_json::from_value(list["items"].take())?)
    }

    async fn create(&self, version: &str, kind: &str, spec: Value) -> Result<String> {
        self.apply(json!({
            "apiVersion": format!("operators.coreos.com/{version}"),
            "kind": kind,
            "metadata": {"name": NAME, "namespace": NAMESPACE},
            "spec": spec,
        }))
        .await
    }
}

impl Deref for Olm {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.node
    }
}
