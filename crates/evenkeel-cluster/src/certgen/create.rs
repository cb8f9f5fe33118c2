//! Makes the Secret, or renews what is in it.

use anyhow::{Context, Result, bail, ensure};
use evenkeel_core::certgen::{Condition, Hosts, Issued, Stored, widen_bundles};
use evenkeel_core::pki::Bundle;
use evenkeel_core::registration::{TargetId, TargetKind};
use evenkeel_runtime::api::target_resource;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use kube::api::PostParams;
use serde_json::Value;

use super::store;
use super::store::{Place, Verb, value_in};
use crate::api::{api_error, in_time};
use crate::progress::Progress::{Event, Note};
use crate::progress::Tell;
use crate::snapshot::Query;

/// The certificate to have, and where to keep it.
#[expect(missing_docs, reason = "named as the command's flags")]
pub struct Create<'a> {
    pub host: &'a Hosts,
    pub secret_name: &'a str,
    pub secret_type: &'a str,
    pub ca_name: &'a str,
    pub cert_name: &'a str,
    pub key_name: &'a str,
    pub tell: Tell<'a>,
}

enum Renewal {
    Done,
    /// With the way out.
    PutOff(String),
}

impl Create<'_> {
    /// Makes or renews the Secret, in the client's namespace, unless what it holds will do.
    pub async fn run(&self, client: &Client) -> Result<()> {
        let Self { ca_name, cert_name, tell, .. } = self;
        let place = Place::new(client, self.secret_name)?;
        let Some(secret) = place.get().await? else { return self.make(&place).await };

        let old = Stored {
            chain: Bundle::from_pem(value_in(&secret, cert_name).unwrap_or_default()),
            ca: Bundle::from_pem(place.ca_in(&secret, ca_name)?),
        };
        let condition = old.condition(self.host, Timestamp::now());
        let title = &place.title;
        match &condition {
            Condition::Sound => tell(Event(format!("{title} exists, and will do"))),
            Condition::Doubtful(cause) => tell(Note(format!(
                "{title} is left as it is, though its {cert_name} does not verify: {cause}"
            ))),
            Condition::Supplied(cause) => tell(Note(format!(
                "{title} is left as it is, since it works and certgen did not make it, though \
                 {cause}. If that name is called, supply a certificate that has it"
            ))),
            Condition::Untrusted(cause) => bail!(
                "the {cert_name} in {title} does not verify under its CA, so calls would fail once \
                 that is in the bundles: {cause}. Supply one that does, with its issuer in {ca_name}, \
                 or delete the Secret to have a new one made"
            ),
            Condition::Incomplete(cause) | Condition::Outdated(cause) => {
                let is_in_use = matches!(condition, Condition::Incomplete(_));
                let renewal = self.renew(&place, secret, &old, is_in_use).await;
                match renewal.with_context(|| format!("cannot renew {title}"))? {
                    Renewal::Done => tell(Event(format!("renewed {title}, since {cause}"))),
                    Renewal::PutOff(way_out) => {
                        let message = format!("{title} needs renewing, since {cause}. {way_out}");
                        // While calls succeed, the chart must go on upgrading as it did.
                        ensure!(is_in_use, message);
                        tell(Note(message));
                    }
                }
            }
        }
        Ok(())
    }

    async fn make(&self, place: &Place) -> Result<()> {
        let mut secret = Secret { type_: Some(self.secret_type.into()), ..Secret::default() };
        secret.metadata.name = Some(place.name.clone());
        self.fill(&mut secret, &Issued::new(self.host, &Stored::default(), Timestamp::now())?);
        let title = &place.title;
        let event = match in_time(place.api.create(&store::params(), &secret)).await {
            Ok(_) => format!("created {title}"),
            Err(kube::Error::Api(status)) if status.reason == "AlreadyExists" => {
                format!("another run has just created {title}")
            }
            Err(error) => return Err(api_error(error).context(format!("cannot create {title}"))),
        };
        (self.tell)(Event(event));
        Ok(())
    }

    async fn renew(
        &self,
        place: &Place,
        mut secret: Secret,
        old: &Stored,
        is_in_use: bool,
    ) -> Result<Renewal> {
        let issued = Issued::new(self.host, old, Timestamp::now())?;
        self.fill(&mut secret, &issued);
        let dry_run = PostParams { dry_run: true, ..store::params() };
        match in_time(place.api.replace(&place.name, &dry_run, &secret)).await {
            // The chart grants no update, or the Secret is immutable.
            Err(kube::Error::Api(status)) if [403, 422].contains(&status.code) => {
                let meanwhile = if is_in_use { "The API server still takes it. " } else { "" };
                return Ok(Renewal::PutOff(format!(
                    "{meanwhile}Let this Job update it. Or delete it, run both Jobs again and \
                     restart the webhook's pods, to which calls fail until then: {}",
                    status.message
                )));
            }
            tried => tried.map_err(api_error)?,
        };
        // Pods may load the new certificate long before a chart gets to `patch`.
        let hosts = old.hosts_in_charge(self.host);
        let widening = self.widen(&place.client, &hosts, &old.ca, &issued.ca).await;
        if is_in_use && widening.has_missed_a_target() {
            return Ok(Renewal::PutOff(format!(
                "The API server takes it, and would not yet take a new one. Let this Job list and \
                 write its targets: {}",
                widening.failures().join("; ")
            )));
        }
        for failure in widening.failures() {
            (self.tell)(Note(format!("any of these gets the new CA only from patch: {failure}")));
        }
        let renewed = in_time(place.api.replace(&place.name, &store::params(), &secret)).await;
        renewed.map(|_| Renewal::Done).map_err(api_error)
    }

    /// Has the webhooks that call one of the `hosts`, and trust an `old` CA, trust the `new` ones too.
    async fn widen(&self, client: &Client, hosts: &Hosts, old: &Bundle, new: &Bundle) -> Widening {
        let mut widening = Widening::default();
        for kind in TargetKind::all() {
            let objects = match Query::new(target_resource(kind)).list(client).await {
                Ok(listed) => listed.objects,
                Err(error) => {
                    widening.unlisted.push(format!("{error:#}"));
                    continue;
                }
            };
            let change = |object: &mut Value| Ok(widen_bundles(kind, object, hosts, old, new)?);
            for object in objects {
                let mut widened = object.value.clone();
                if change(&mut widened).is_ok() && widened == object.value {
                    continue;
                }
                let target = TargetId { kind, name: object.name().into() };
                match store::edit(client, &target, Verb::Update, change).await {
                    Ok(_) => {
                        (self.tell)(Event(format!("{target} trusts the new CA too")));
                        widening.written += 1;
                    }
                    Err(error) => widening.unwritten.push(format!("{error:#}")),
                }
            }
        }
        widening
    }

    fn fill(&self, secret: &mut Secret, issued: &Issued) {
        secret.data.get_or_insert_default().extend([
            (self.ca_name.into(), ByteString(issued.ca.to_pem().into())),
            (self.cert_name.into(), ByteString(issued.certificate.clone().into())),
            (self.key_name.into(), ByteString(issued.key.clone().into())),
        ]);
    }
}

/// How far the new CA got into the bundles that hold the old one.
#[derive(Default)]
struct Widening {
    written: usize,
    /// Why a kind could not be listed. Few charts have a target of every kind.
    unlisted: Vec<String>,
    /// Why a target that holds the old CA could not be written.
    unwritten: Vec<String>,
}

impl Widening {
    fn has_missed_a_target(&self) -> bool {
        !self.unwritten.is_empty() || (self.written == 0 && !self.unlisted.is_empty())
    }

    fn failures(self) -> Vec<String> {
        [self.unwritten, self.unlisted].concat()
    }
}
