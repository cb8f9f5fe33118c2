//! One object's life, checked against the model after every write.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::applier::Applier;
use crate::edits::{Fresh, edit};
use crate::forgery::forge;
use crate::server::Server;
use crate::types::{Spec, Status, Target, Version};

/// How many writes follow the create.
const WRITES: usize = 4;

/// Creates a Route, and has it edited, applied and forged in versions that `seed` chooses.
pub async fn sequence(server: &mut impl Server, seed: u64) -> Result<()> {
    let mut fresh = Fresh::new(seed);
    let applier = Applier::new(any_version(&mut fresh));
    let mut life =
        Life { seed, fresh, applier, spec: Spec::default(), status: None, was_forged: false };
    life.create(server).await.with_context(|| format!("seed {seed}, in the create"))?;
    for step in 1..=WRITES {
        life.write(server).await.with_context(|| format!("seed {seed}, in write {step}"))?;
    }
    Ok(())
}

/// The model, and the clients' state.
struct Life {
    seed: u64,
    fresh: Fresh,
    applier: Applier,
    spec: Spec,
    status: Option<Status>,
    was_forged: bool,
}

impl Life {
    async fn create(&mut self, server: &mut impl Server) -> Result<()> {
        // Most start with something that only the hub can hold.
        let version =
            if self.fresh.rng.bool() { Version::V1 } else { any_version(&mut self.fresh) };
        (0..8).for_each(|_| edit(&mut self.spec, version, &mut self.fresh));
        let object = self.object(version, self.spec.shown_in(version));
        let is_honest = self.fresh.rng.u8(..4) > 0;
        if is_honest || is_refused(server.create(version, self.forged(&object, version)).await)? {
            server.create(version, object).await?;
        }
        self.check(server, version, &Spec::default()).await
    }

    async fn write(&mut self, server: &mut impl Server) -> Result<()> {
        let (before, mut version) = (self.spec.clone(), any_version(&mut self.fresh));
        match self.fresh.rng.u8(..10) {
            0..=3 => {
                version = self.applier.version;
                let (spec, dropped) = self.applier.next(&mut self.spec, &mut self.fresh);
                let mut object = self.object(version, spec);
                // The API server then cuts the metadata out of its copies too.
                if self.seed.is_multiple_of(2) {
                    object["metadata"]["labels"] = json!({"applied": "yes"});
                }
                server.apply(version, object, &dropped).await?;
            }
            4 => {
                let mut object = server.get(Version::V1).await?;
                self.status =
                    Some(Status { phase: self.fresh.text(), detail: Some(self.fresh.text()) });
                object["status"] = json!(self.status);
                server.replace_status(object).await?;
            }
            choice => {
                let mut object = server.get(version).await?;
                // With no edit, it changes only a label.
                (0..self.fresh.rng.u8(..4))
                    .for_each(|_| edit(&mut self.spec, version, &mut self.fresh));
                self.applier.note_edit(&before, &self.spec);
                object["spec"] = self.spec.shown_in(version);
                object["metadata"]["labels"]["edit"] = self.fresh.text().into();
                if choice != 5
                    || is_refused(server.replace(version, self.forged(&object, version)).await)?
                {
                    server.replace(version, object).await?;
                }
            }
        }
        self.check(server, version, &before).await
    }

    fn forged(&mut self, object: &Value, version: Version) -> Value {
        let mut forged = object.clone();
        forge(&mut forged, version, &self.spec, &mut self.fresh.rng);
        self.was_forged = true;
        forged
    }

    /// Reads it in the hub's version and in another. The last write was made in `written`.
    async fn check(
        &mut self,
        server: &mut impl Server,
        written: Version,
        before: &Spec,
    ) -> Result<()> {
        let hub = server.get(Version::V1).await?;
        let stored = Spec::deserialize(&hub["spec"])?;
        ensure!(hub["spec"].get("unheardOf").is_none(), "a forged field has come through: {hub}");
        let [found, wanted] =
            [&stored, &self.spec].map(|spec| in_any_order(spec.clone(), &self.spec, before));
        ensure!(
            found == wanted,
            "after a write in {written:?}\n was {before:?}\n has {stored:?}\n not {:?}",
            self.spec
        );
        self.spec = stored;

        // A client that tampers with the annotations loses the status that they keep, and no more.
        let status = Option::<Status>::deserialize(&hub["status"])?;
        let without_detail = self.status.clone().map(|status| Status { detail: None, ..status });
        let is_right = status == self.status || (self.was_forged && status == without_detail);
        ensure!(is_right, "its status is {status:?}, and not {:?}", self.status);

        let spoke = if self.fresh.rng.bool() { Version::Alpha } else { Version::Beta };
        let read = server.get(spoke).await?;
        let [shown, wanted] =
            [&read["spec"], &self.spec.shown_in(spoke)].map(|it| Spec::read(spoke, it));
        ensure!(shown? == wanted?, "in {spoke:?} it reads as {read}, and not as {:?}", self.spec);
        Ok(())
    }

    fn object(&self, version: Version, spec: Value) -> Value {
        json!({
            "apiVersion": format!("example.com/{}", version.name()),
            "kind": "Route",
            "metadata": {"name": format!("r{}", self.seed), "namespace": "default"},
            "spec": spec,
        })
    }
}

/// A forged write may be refused, for its forgery and for nothing else.
fn is_refused(written: Result<()>) -> Result<bool> {
    match written {
        Err(error) if error.to_string().contains("which is kept in an annotation") => Ok(true),
        written => written.map(|()| false),
    }
}

fn any_version(fresh: &mut Fresh) -> Version {
    Version::ALL[fresh.rng.usize(..3)]
}

/// `spec` without the order that a write from `before` to `wanted` has left open: where a target that it
/// could not see stands in a list that it has changed, and how a changed map of listeners is ordered.
fn in_any_order(mut spec: Spec, wanted: &Spec, before: &Spec) -> Spec {
    if wanted.targets != before.targets {
        spec.targets.sort_by_key(|target| match target {
            Target::Service(_) => None,
            Target::Internet { domain } => Some(domain.clone()),
        });
    }
    if wanted.listeners != before.listeners {
        spec.listeners.sort_by(|one, other| one.name.cmp(&other.name));
    }
    spec
}
