//! The cure for a certificate that is not trusted, from the Secret that the pods mount.

use std::slice;

use evenkeel_core::pki::{self, Certificate, VerifyError};
use evenkeel_core::registration::{ServiceRef, TargetKind};
use evenkeel_objects::{
    INJECTOR_ANNOTATIONS, OWNERS, Object, ServiceBackend, Update, Webhook, Workload,
    injector_annotation, text,
};
use jiff::Timestamp;

use crate::command::{Command, Step, Target};
use crate::exemption::Purpose;
use crate::fix::Consent;
use crate::rule::{Case, Fix};

const CERTGEN: &str = "kube-webhook-certgen";
const CERTIFICATE_NAME: &str = "cert-manager.io/certificate-name";

/// What is wrong.
#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    /// The served certificate has expired, or lacks the Service's name.
    Leaf,
    /// The bundle holds no CA that is valid.
    Bundle,
    /// Each is sound, and one is not from the other.
    Mismatch,
}

/// The Secret with the pods' certificate. Only its metadata is known, and perhaps not even that.
struct Mounted<'a> {
    name: &'a str,
    metadata: Option<&'a Object>,
    service: &'a ServiceRef,
    server: &'a Workload<'a>,
}

/// The fix, if the pods mount a Secret and evenkeel does not look after their trust.
pub fn cure(case: &Case<'_>) -> Option<Fix> {
    let mounted = Mounted::of(case)?;
    let flaw = flaw(case, mounted.service)?;
    let secret = format!("secret/{}", mounted.name);
    if flaw != Flaw::Bundle && mounted.may_be_newer_than_the_pods(case) {
        let when = if mounted.metadata.is_some() { "has changed" } else { "may have changed" };
        let advice = format!(
            "the pods may hold an old certificate: they mount {secret}, which {when} since they \
             started. Restart them, and if calls still fail, run the doctor again"
        );
        let fix = match working_neighbour(case, mounted.server) {
            Some(other) => Fix::advice(format!(
                "{advice}. {} works with the old certificate, and fails if its bundle does not trust the new one",
                other.name
            ))
            .needing(Consent::LastResort),
            None => Fix::advice(advice),
        };
        return Some(mounted.restarting(case, fix));
    }
    if let Some(certificate) = mounted.metadata.and_then(|it| it.annotation(CERTIFICATE_NAME)) {
        return Some(of_cert_manager(case, &mounted, certificate, flaw));
    }
    let patch = mounted.patch_command(case);
    if flaw != Flaw::Leaf {
        let fix = Fix::advice(format!(
            "the pods mount {secret}: put the CA of its certificate into the caBundle"
        ));
        let Some(patch) = patch else { return Some(fix) };
        return Some(Fix { undo: restoring_the_bundles(case), ..fix.running(patch) });
    }
    let advice = format!(
        "the pods mount {secret}: put a current certificate for {} there and its CA into the \
         caBundle, and restart them",
        mounted.service.host()
    );
    let (Some(create), Some(patch)) = (mounted.create_command(), patch) else {
        return Some(Fix::advice(advice));
    };
    let fix = if mounted.is_written_by(CERTGEN) {
        Fix::advice(advice)
    } else {
        let cost = "This command replaces the certificate and the key that are there, for good";
        Fix::advice(format!("{advice}. {cost}")).needing(Consent::LastResort)
    };
    Some(mounted.restarting(case, fix.running(create).running(patch)))
}

/// The command that gives each webhook of its object the bundle that it has now.
fn restoring_the_bundles(case: &Case<'_>) -> Option<Command> {
    let siblings = case.inventory.webhooks.iter().filter(|it| it.object.is(&case.webhook.object));
    siblings
        .fold(Fix::default(), |fix, it| fix.setting_on(it, "/clientConfig/caBundle", "".into()))
        .undo
}

/// Another webhook that works, and that a restart of `server` could break.
fn working_neighbour<'a>(case: &Case<'a>, server: &Workload<'_>) -> Option<&'a Webhook> {
    let is_served_by_it = |webhook: &Webhook| {
        let backend = ServiceBackend::of(webhook, case.inventory);
        backend.is_some_and(|it| it.workloads.iter().any(|other| other.object.is(server.object)))
    };
    let mut all = case.inventory.webhooks.iter().zip(&case.whole.verdicts);
    all.find(|(webhook, verdict)| verdict.failure.is_none() && is_served_by_it(webhook))
        .map(|(it, _)| it)
}

fn of_cert_manager(case: &Case<'_>, mounted: &Mounted<'_>, certificate: &str, flaw: Flaw) -> Fix {
    let Mounted { name, service, .. } = mounted;
    let source = format!("{}/{certificate}", service.namespace);
    let origin = format!("the pods mount secret/{name}, from cert-manager's Certificate {source}");
    let target = &case.webhook.object;
    let key = INJECTOR_ANNOTATIONS[0];
    let fix = if flaw == Flaw::Leaf {
        Fix::advice(format!("{origin}: see that it has {} and has been renewed", service.host()))
    } else if injector_annotation(target) == Some(key) && target.annotation(key) != Some(&source) {
        naming_the_source(
            target,
            &source,
            format!("{origin}, and {key} names another: correct that"),
        )
    } else {
        Fix::advice(format!(
            "{origin}: see that cainjector runs, and that {key} names that Certificate"
        ))
    };
    let (certificate, namespace) = (format!("certificate/{certificate}"), &service.namespace);
    let look = Command::kubectl(["describe", &certificate, &format!("--namespace={namespace}")]);
    Fix { look: Some(look), ..fix }
}

/// Has cert-manager's injector take the CA of `target` from the Certificate `source`.
pub fn naming_the_source(target: &Object, source: &str, advice: String) -> Fix {
    let pointer = format!("/metadata/annotations/{}", INJECTOR_ANNOTATIONS[0].replace('/', "~1"));
    Fix::advice(advice).setting(target, &pointer, source.into())
}

/// What is wrong with the names or the dates of `leaf`, whoever has signed it.
pub fn flaw_in_itself(leaf: &Certificate, host: &str, now: Timestamp) -> Option<VerifyError> {
    let alone = slice::from_ref(leaf);
    pki::verify(alone, alone, host, now).err()
}

/// A clock that is wrong has no cure in the Secret.
fn flaw(case: &Case<'_>, service: &ServiceRef) -> Option<Flaw> {
    let (now, failure) = (case.whole.now, case.breakdown.as_ref()?);
    let mut probes = [failure.failure].into_iter().chain(&case.evidence()?.probes);
    let is_unfit = match probes.find_map(|probe| probe.chain.first()) {
        Some(leaf) => match flaw_in_itself(leaf, &service.host(), now) {
            Some(VerifyError::NotYetValid { .. }) => return None,
            flaw => flaw.is_some(),
        },
        None => ["has expired", "is valid for", "Common Name"]
            .iter()
            .any(|it| failure.cause().contains(it)),
    };
    let has_a_root =
        case.webhook.bundle().is_some_and(|it| it.iter().any(|ca| ca.is_valid_at(now)));
    Some(match (is_unfit, has_a_root) {
        (true, _) => Flaw::Leaf,
        (false, true) => Flaw::Mismatch,
        (false, false) => Flaw::Bundle,
    })
}

impl<'a> Mounted<'a> {
    fn of(case: &Case<'a>) -> Option<Self> {
        let backend = case.pod_backend().filter(|_| case.is_live() && !case.webhook.is_of_olm())?;
        let server = *backend.servers().first()?;
        let has_own_root =
            case.webhook.bundle().is_some_and(|it| it.iter().any(|ca| ca.owner().is_some()));
        if server.runs_the_library() || (has_own_root && server.sidecars().next().is_some()) {
            return None;
        }
        let read = &case.evidence()?.secrets;
        let each = server.spec.mounted_secrets().map(|name| Self {
            name,
            metadata: read.iter().find(|secret| secret.name() == name),
            service: backend.reference,
            server,
        });
        let mut each = Vec::from_iter(each);
        if each.len() > 1 {
            each.retain(|it| it.key(&["cert", "tls.crt"]).is_some() || it.metadata.is_none());
        }
        // With several left, a name must tell which serves the webhook, or nothing is known.
        for word in ["webhook", "admission", "tls", "cert"] {
            if each.iter().any(|it| it.name.contains(word)) {
                each.retain(|it| it.name.contains(word));
            }
        }
        each.pop().filter(|_| each.is_empty())
    }

    /// The entries of its `managedFields` that have written its data.
    fn writes(&self) -> impl Iterator<Item = &'a serde_json::Value> + use<'a> {
        let entries = self.metadata.into_iter().flat_map(|secret| secret.items(OWNERS));
        entries.filter(|entry| {
            ["f:data", "f:stringData"].iter().any(|it| entry["fieldsV1"][it].is_object())
        })
    }

    /// The first of `keys` that it has.
    fn key(&self, keys: &[&'static str]) -> Option<&'static str> {
        let has = |key: &&str| {
            let field = format!("f:{key}");
            self.writes().any(|it| {
                ["f:data", "f:stringData"].iter().any(|map| it["fieldsV1"][map][&field].is_object())
            })
        };
        keys.iter().copied().find(has)
    }

    fn is_written_by(&self, manager: &str) -> bool {
        self.writes().any(|entry| entry["manager"] == manager)
    }

    fn may_be_newer_than_the_pods(&self, case: &Case<'_>) -> bool {
        let time = |value| text(value).parse::<Timestamp>().ok();
        let created = self.metadata.map(|secret| secret.at("/metadata/creationTimestamp"));
        let written =
            self.writes().map(|entry| &entry["time"]).chain(created).filter_map(time).max();
        let pods = case.backend.map(|backend| backend.pods(case.inventory)).unwrap_or_default();
        let started = pods.iter().filter_map(|pod| time(pod.object.at("/status/startTime"))).min();
        written.zip(started).is_none_or(|(written, started)| written >= started)
    }

    /// A webhook that gates its own pods would refuse the new ones, so it gets its exemption too.
    fn restarting(&self, case: &Case<'_>, mut fix: Fix) -> Fix {
        let kind = self.server.kind;
        if !kind.is_built_in() || kind.update() == Some(Update::Never) {
            return fix;
        }
        if let Some(gate) = &case.gates.own_pods {
            fix.advice += ". The command also lets the new pods past the webhook";
            fix = fix.exempting(case.webhook, Purpose::OwnPods, &gate.passes);
        }
        fix.running(Step::Restart(Target::of(self.server.runner)).into())
    }

    /// The flags of `certgen` that name the Secret and its CA.
    fn flags(&self) -> Option<Vec<String>> {
        Some(vec![
            format!("--namespace={}", self.service.namespace),
            format!("--secret-name={}", self.name),
            format!("--ca-name={}", self.key(&["ca", "ca.crt"])?),
        ])
    }

    fn create_command(&self) -> Option<Command> {
        let mut args = vec!["certgen".to_owned(), "create".to_owned()];
        args.push(format!("--host={}", self.service.host()));
        args.extend(self.flags()?);
        args.push(format!("--cert-name={}", self.key(&["cert", "tls.crt"])?));
        args.push(format!("--key-name={}", self.key(&["key", "tls.key"])?));
        Some(Step::Own(args).into())
    }

    /// It writes every webhook of the object, so they must all call these pods.
    fn patch_command(&self, case: &Case<'_>) -> Option<Command> {
        let webhook = case.webhook;
        let mut siblings =
            case.inventory.webhooks.iter().filter(|it| it.object.is(&webhook.object));
        if siblings.any(|sibling| sibling.server() != webhook.server()) {
            return None;
        }
        let mut args = vec!["certgen".to_owned(), "patch".to_owned()];
        args.extend(self.flags()?);
        let name = webhook.object.name();
        args.extend(match webhook.kind {
            TargetKind::Crd => vec![format!("--crd-name={name}")],
            TargetKind::Mutating => {
                vec![format!("--webhook-name={name}"), "--patch-validating=false".into()]
            }
            _ => vec![format!("--webhook-name={name}"), "--patch-mutating=false".into()],
        });
        Some(Step::Own(args).into())
    }
}
