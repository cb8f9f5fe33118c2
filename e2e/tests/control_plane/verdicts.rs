//! Our verdict on a chain is the API server's.

use anyhow::ensure;
use evenkeel_cluster::load::{Cause, Fault};
use evenkeel_core::pki::{Bundle, verify};
use evenkeel_e2e::issuer::{HOST, named};
use evenkeel_e2e::stage::MUTATING;
use evenkeel_e2e::{stage, traffic};
use evenkeel_testkit::until;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CustomExtension, ExtendedKeyUsagePurpose,
    GeneralSubtree, IsCa, KeyPair, KeyUsagePurpose, NameConstraints, date_time_ymd,
};

use crate::{evenkeel, installed};

/// The parameters of a root, an intermediate and a leaf.
type Three = [CertificateParams; 3];

/// A chain with its key, and a bundle.
fn issue(change: fn(&mut Three), anchor: usize) -> (String, String) {
    let mut params = [("root", &[][..]), ("middle", &[]), ("leaf", &[HOST])]
        .map(|(name, hosts)| named(name, hosts).unwrap());
    params[..2].iter_mut().for_each(|ca| ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained));
    change(&mut params);
    let ([root, middle, leaf], key) = (params, || KeyPair::generate().unwrap());
    let root = CertifiedIssuer::self_signed(root, key()).unwrap();
    let middle = CertifiedIssuer::signed_by(middle, key(), &root).unwrap();
    let leaf = CertifiedIssuer::signed_by(leaf, key(), &middle).unwrap();
    let served = leaf.pem() + &middle.pem() + &leaf.key().serialize_pem();
    (served, [root, middle, leaf][anchor].pem())
}

fn only_under(domain: &str) -> Option<NameConstraints> {
    Some(NameConstraints {
        permitted_subtrees: vec![GeneralSubtree::DnsName(domain.into())],
        excluded_subtrees: vec![],
    })
}

fn critical_extension() -> CustomExtension {
    let mut extension = CustomExtension::from_oid_content(&[2, 999, 1], vec![5, 0]);
    extension.set_criticality(true);
    extension
}

#[tokio::test]
async fn odd_certificates_get_the_api_servers_verdict() {
    let cases = [
        ("plain", issue(|_| {}, 0), true),
        ("an intermediate as the anchor", issue(|_| {}, 1), true),
        ("the leaf as its own anchor", issue(|_| {}, 2), true),
        ("a leaf flagged as a CA", issue(|p| p[2].is_ca = p[0].is_ca, 0), true),
        (
            "one subject for CA and leaf",
            issue(|p| p[1].distinguished_name = p[2].distinguished_name.clone(), 0),
            true,
        ),
        ("serial 0", issue(|p| p[2].serial_number = Some(0.into()), 0), true),
        (
            "no common name",
            issue(|p| p[2].distinguished_name = rcgen::DistinguishedName::new(), 0),
            true,
        ),
        ("a wildcard", issue(|p| p[2] = named("leaf", &["*.widgets.svc"]).unwrap(), 0), true),
        (
            "a name within the constraints",
            issue(|p| p[0].name_constraints = only_under("svc"), 0),
            true,
        ),
        ("a name outside them", issue(|p| p[0].name_constraints = only_under("test"), 0), false),
        ("the name as common name only", issue(|p| p[2] = named(HOST, &[]).unwrap(), 0), false),
        ("an expired root", issue(|p| p[0].not_after = date_time_ymd(2001, 1, 1), 0), false),
        (
            "a leaf from the future",
            issue(|p| p[2].not_before = date_time_ymd(3000, 1, 1), 0),
            false,
        ),
        (
            "a path length of 0",
            issue(|p| p[0].is_ca = IsCa::Ca(BasicConstraints::Constrained(0)), 0),
            false,
        ),
        ("a root that is no CA", issue(|p| p[0].is_ca = IsCa::NoCa, 0), false),
        (
            "a CA that may not sign",
            issue(|p| p[1].key_usages = vec![KeyUsagePurpose::CrlSign], 0),
            false,
        ),
        (
            "a client's leaf",
            issue(|p| p[2].extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth], 0),
            false,
        ),
        (
            "an unknown critical extension",
            issue(|p| p[1].custom_extensions = vec![critical_extension()], 0),
            false,
        ),
    ];
    let stage = installed(&["--no-guard"]).await;
    let (client, sample) = (stage.client(), traffic::samples().remove(0));
    stage.kubectl(&["delete", "validatingwebhookconfiguration", "widget-operator"]).await.unwrap();
    for (case, (served, bundle), trusted) in cases {
        let read = |pem: &str| Bundle::from_pem(pem.as_bytes());
        let ours = verify(&read(&served), &read(&bundle), HOST, jiff::Timestamp::now());
        assert_eq!(ours.is_ok(), trusted, "{case}: {ours:?}");

        stage::set_bundles(&stage, MUTATING, &bundle, "test").await.unwrap();
        let file = stage.write_file("served.pem", served).unwrap();
        let pod = stage
            .pods
            .start_ready(&stage.naive().args(["--serve".as_ref(), file.as_os_str()]), 1)
            .await
            .unwrap()
            .remove(0);
        let verdict = || async {
            let result = sample.send(&client).await;
            ensure!(
                !matches!(&result, Err(Fault::Failed(why)) if Cause::of(why) != Cause::Tls),
                "{result:?}"
            );
            Ok(result)
        };
        let theirs = until("the API server has judged the chain", verdict).await.unwrap();
        assert_eq!(theirs.is_ok(), trusted, "{case}: {theirs:?}");
        let (_, probed) = evenkeel(&stage, &["probe", "mutating/widget-operator"]).await;
        let layer = if trusted { serde_json::Value::Null } else { "tls".into() };
        assert_eq!(
            (&probed["results"][0]["ok"], &probed["results"][0]["failedLayer"]),
            (&trusted.into(), &layer),
            "{case}: {probed}"
        );
        pod.kill();
        pod.gone().await.unwrap();
    }
}
