use base64::prelude::*;
use evenkeel_core::certgen::{Condition, Hosts, Issued, Stored, replace_bundles, widen_bundles};
use evenkeel_core::pki::{Bundle, Chain, VerifyError};
use evenkeel_core::registration::{FailurePolicy, TargetKind};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{DAY, EPOCH, HOST};

fn hosts(list: &str) -> Hosts {
    list.parse().unwrap()
}

fn issue(list: &str, old: &Stored) -> Issued {
    Issued::new(&hosts(list), old, EPOCH).unwrap()
}

fn stored(issued: &Issued) -> Stored {
    Stored { chain: Bundle::from_pem(issued.certificate.as_bytes()), ca: issued.ca.clone() }
}

fn condition(issued: &Issued, list: &str, now: Timestamp) -> Condition {
    stored(issued).condition(&hosts(list), now)
}

#[test]
fn a_new_certificate_is_sound_for_its_hosts_however_they_are_typed() {
    for list in [HOST, "Hook, hook.ns.svc.,\n", "*.ns.svc,10.0.0.1,::1", "under_score"] {
        let issued = issue(list, &Stored::default());
        assert_eq!(condition(&issued, list, EPOCH + 99 * 365 * DAY), Condition::Sound, "{list}");
        assert!(issued.key.starts_with("-----BEGIN EC PRIVATE KEY-----\n"));
        Chain::from_pem((issued.certificate + &issued.key).as_bytes()).unwrap();
        assert_eq!(issued.ca[0].owner(), None);
    }
}

#[test]
fn what_is_no_host_is_refused() {
    let many = "a,".repeat(1001);
    for list in ["", " , ", "hook.$(POD_NAMESPACE).svc", "hook:443", "a b", "hö", &many] {
        assert!(list.parse::<Hosts>().is_err(), "{list}");
    }
}

#[test]
fn only_a_certificate_that_has_expired_or_lacks_a_name_is_outdated() {
    let mut issued = issue("hook,hook.ns.svc", &Stored::default());
    assert_eq!(condition(&issued, HOST, EPOCH), Condition::Sound);
    let lacking = condition(&issued, "hook,hook.other.svc", EPOCH);
    assert!(matches!(lacking, Condition::Outdated(VerifyError::WrongName { .. })));
    assert!(matches!(condition(&issued, "more,hook.ns.svc", EPOCH), Condition::Incomplete(_)));
    assert!(matches!(condition(&issued, "more", EPOCH), Condition::Outdated(_)));
    let expired = condition(&issued, HOST, EPOCH + 101 * 365 * DAY);
    assert!(matches!(expired, Condition::Outdated(VerifyError::Expired { .. })));
    assert!(matches!(condition(&issued, HOST, EPOCH - DAY), Condition::Doubtful(_)));
    issued.ca = issue(HOST, &Stored::default()).ca;
    assert!(matches!(condition(&issued, HOST, EPOCH), Condition::Outdated(_)));
}

/// A certificate for [`HOST`] and another Service, from a CA with only this `organization` for a name.
fn made_by(organization: &str) -> Stored {
    made_by_for(organization, HOST)
}

fn made_by_for(organization: &str, host: &str) -> Stored {
    let mut params = rcgen::CertificateParams::default();
    params.distinguished_name = rcgen::DistinguishedName::new();
    params.distinguished_name.push(rcgen::DnType::OrganizationName, organization);
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let key = || rcgen::KeyPair::generate().unwrap();
    let ca = rcgen::CertifiedIssuer::self_signed(params, key()).unwrap();
    let leaf = rcgen::CertificateParams::new([host.into(), "other.ns.svc".into()]).unwrap();
    let leaf = leaf.signed_by(&key(), &ca).unwrap().pem();
    Stored { chain: Bundle::from_pem(leaf.as_bytes()), ca: Bundle::from_pem(ca.pem().as_bytes()) }
}

#[test]
fn a_certificate_that_works_is_renewed_only_if_either_certgen_made_it() {
    for list in ["hook,hook.ns.svc", "new.ns.svc,hook.ns.svc"] {
        let condition = |maker| made_by(maker).condition(&hosts(list), EPOCH);
        assert!(matches!(condition("nil1"), Condition::Incomplete(_)), "{list}");
        assert!(matches!(condition("Example"), Condition::Supplied(_)), "{list}");
    }
    let renamed = made_by("Example").condition(&hosts("new,new.ns.svc"), EPOCH);
    assert!(matches!(renamed, Condition::Outdated(_)));
    let for_a_url =
        made_by_for("Example", "10.0.0.1").condition(&hosts("10.0.0.1,new.ns.svc"), EPOCH);
    assert!(matches!(for_a_url, Condition::Untrusted(_)));
    let mismatched = Stored { ca: made_by("Other").ca, ..made_by("Example") };
    let mismatched = mismatched.condition(&hosts("hook,new.ns.svc,hook.ns.svc"), EPOCH);
    assert!(matches!(mismatched, Condition::Untrusted(_)));
}

#[test]
fn a_renewal_keeps_the_old_names_and_the_last_three_cas_after_its_own() {
    let mut old = issue("first,10.0.0.1", &Stored::default());
    for length in [2, 3, 4, 4] {
        let renewed = issue(HOST, &stored(&old));
        assert_eq!(renewed.ca[1..], old.ca[..length - 1]);
        assert_eq!(condition(&renewed, "first,10.0.0.1,hook.ns.svc", EPOCH), Condition::Sound);
        old = renewed;
    }
}

#[test]
fn a_renewal_keeps_the_ca_in_use_wherever_it_is_in_the_file() {
    let issues = [(); 5].map(|()| issue(HOST, &Stored::default()));
    let ca = issues.iter().map(|issued| issued.ca[0].clone()).collect();
    let old = Stored { ca, ..stored(&issues[4]) };
    let running = Stored { ca: issue(HOST, &old).ca, ..old };
    assert_eq!(running.condition(&hosts(HOST), EPOCH), Condition::Sound);
}

#[test]
fn every_kind_of_target_gets_the_ca_byte_for_byte() {
    let config = json!({"caBundle": "Y2E="});
    let conversion = |config: &Value| json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": {"clientConfig": config}}}});
    let closed = json!({"clientConfig": config, "failurePolicy": "Fail"});
    for (kind, mut object, expected, count) in [
        (
            TargetKind::Mutating,
            json!({"webhooks": [{"clientConfig": {}}, {"clientConfig": {"caBundle": "Cg=="}}]}),
            json!({"webhooks": [closed, closed]}),
            2,
        ),
        (TargetKind::Crd, conversion(&json!({})), conversion(&config), 1),
        (TargetKind::Crd, json!({"spec": {}}), json!({"spec": {}}), 0),
        (
            TargetKind::ApiService,
            json!({"spec": {"insecureSkipTLSVerify": true}}),
            json!({"spec": {"insecureSkipTLSVerify": false, "caBundle": "Y2E="}}),
            1,
        ),
    ] {
        assert_eq!(
            replace_bundles(kind, &mut object, b"ca", Some(FailurePolicy::Fail)).unwrap(),
            count
        );
        assert_eq!(object, expected);
    }
}

#[test]
fn only_a_bundle_with_the_old_ca_is_widened_and_it_loses_nothing() {
    let [old, new, other] = [(); 3].map(|()| issue(HOST, &Stored::default()).ca);
    let webhook = |cas: &[&Bundle]| {
        let pem = String::from_iter(cas.iter().map(|ca| ca.to_pem()));
        let url = format!("https://{HOST}:9443/a");
        json!({"clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(pem)}})
    };
    let mut object = json!({"webhooks": [webhook(&[&other, &old]), webhook(&[&other])]});
    widen_bundles(TargetKind::Validating, &mut object, &hosts(HOST), &old, &new).unwrap();
    assert_eq!(object["webhooks"], json!([webhook(&[&other, &old, &new]), webhook(&[&other])]));
}

#[test]
fn a_renewal_writes_only_for_hosts_that_certgen_has_been_given() {
    let new = issue(HOST, &Stored::default()).ca;
    for (maker, list, service, is_written) in [
        ("Example", HOST, "hook", true),
        ("Example", "*.ns.svc", "hook", true),
        ("Example", HOST, "other", false),
        ("nil1", HOST, "other", true),
        ("nil1", HOST, "third", false),
    ] {
        let old = made_by(maker);
        let bundle = BASE64_STANDARD.encode(old.ca.to_pem());
        let before =
            json!({"spec": {"service": {"namespace": "ns", "name": service}, "caBundle": bundle}});
        let (mut after, hosts) = (before.clone(), old.hosts_in_charge(&hosts(list)));
        widen_bundles(TargetKind::ApiService, &mut after, &hosts, &old.ca, &new).unwrap();
        assert_eq!(after != before, is_written, "{maker} {list} {service}");
    }
}
