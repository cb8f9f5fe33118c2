use evenkeel_core::pki::{
    Bundle, Certificate, Error, PrivateKey, Root, VerifyError, verify, verify_client,
};
use jiff::Timestamp;

use crate::{DAY, EPOCH, HOST, OWNER};

fn root() -> Root {
    Root::generate(OWNER, EPOCH, 10 * DAY).unwrap()
}

fn check(
    chain: &[Certificate],
    roots: &[&Root],
    host: &str,
    now: Timestamp,
) -> Result<(), VerifyError> {
    let roots: Vec<_> = roots.iter().map(|root| root.certificate().clone()).collect();
    verify(chain, &roots, host, now)
}

#[test]
fn a_cross_signed_chain_verifies_under_either_root() {
    let (old, new) = (root(), root());
    let leaf = new.issue(&[HOST.into()], EPOCH, DAY).unwrap();
    let refused = check(leaf.certificates(), &[&old], HOST, EPOCH);
    assert!(matches!(refused, Err(VerifyError::UnknownIssuer { .. })));
    let bridged = leaf.followed_by([old.cross_sign(OWNER, &new).unwrap()]);
    for roots in [&[&old][..], &[&new], &[&old, &new]] {
        assert_eq!(check(bridged.certificates(), roots, HOST, EPOCH), Ok(()));
    }
}

#[test]
fn names_match_as_in_go() {
    let root = root();
    let names = ["Hook.ns.svc", "*.wild.test", "192.0.2.1", "2001:db8::1"].map(String::from);
    let leaf = root.issue(&names, EPOCH, DAY).unwrap();
    let accepts = |host| check(leaf.certificates(), &[&root], host, EPOCH).is_ok();
    for host in [HOST, "HOOK.NS.SVC.", "a.wild.test", "192.0.2.1", "2001:db8:0::1"] {
        assert!(accepts(host), "{host}");
    }
    for host in ["hook.ns", "wild.test", "a.b.wild.test", "192.0.2.2", "evenkeel replica", ""] {
        assert!(!accepts(host), "{host}");
    }
}

#[test]
fn validity_is_checked_on_the_root_too() {
    let root = root();
    let leaf = root.issue(&[HOST.into()], EPOCH, 20 * DAY).unwrap();
    let error = check(leaf.certificates(), &[&root], HOST, EPOCH + 11 * DAY).unwrap_err();
    assert!(error.to_string().contains("evenkeel root"), "{error}");
    assert!(check(leaf.certificates(), &[&root], HOST, EPOCH - DAY).is_err());
    assert_eq!(check(leaf.certificates(), &[&root], HOST, EPOCH - DAY / 48), Ok(()));
}

#[test]
fn roots_that_vouch_for_each_other_do_not_hang_the_search() {
    let (a, b) = (root(), root());
    let bridges =
        (0..20).flat_map(|_| [a.cross_sign(OWNER, &b).unwrap(), b.cross_sign(OWNER, &a).unwrap()]);
    let chain = a.issue(&[HOST.into()], EPOCH, DAY).unwrap().followed_by(bridges);
    assert!(check(chain.certificates(), &[&root()], HOST, EPOCH).is_err());
}

#[test]
fn a_bundle_is_read_as_the_api_server_reads_it() {
    let [a, b] = [root(), root()].map(|root| root.certificate().to_pem());
    let count = |pem: String| Bundle::from_pem(pem.as_bytes()).len();
    assert_eq!(count("\n".into()), 0);
    assert_eq!(count(format!("# comment\n{a}junk\n{}{a}", b.replace('\n', "\r\n"))), 2);
    assert_eq!(count(format!("{}{b}", a.trim_end())), 0);
    assert_eq!(count(format!("{}{b}", a.replacen("MII", "M!I", 1))), 1);
    assert_eq!(
        Bundle::from_pem(format!("{a}{b}").as_bytes()),
        Bundle::from_pem(format!("{b}{a}").as_bytes())
    );
}

#[test]
fn damaged_certificates_never_panic() {
    let (der, mut rng) = (root().certificate().der().to_vec(), fastrand::Rng::with_seed(1));
    let mut parsed = 0;
    for _ in 0..3000 {
        let mut damaged = der.clone();
        damaged[rng.usize(..der.len())] = rng.u8(..);
        if let Ok(certificate) = Certificate::from_der(&damaged) {
            parsed += 1;
            let chain = [certificate];
            assert!(verify(&chain, &chain, HOST, EPOCH).is_err());
        }
    }
    assert!(parsed > 0);
}

#[test]
fn a_key_must_belong_to_its_certificate() {
    let mismatch = Root::new(root().certificate().clone(), root().key().clone());
    assert!(matches!(mismatch, Err(Error::KeyMismatch(_))));
    assert_eq!(PrivateKey::from_pem(b"placeholder").unwrap_err(), Error::Key);
}

#[test]
fn a_refusal_names_its_cause_in_plain_words() {
    let ca = |name: &str| {
        let mut params = rcgen::CertificateParams::default();
        params.distinguished_name.push(rcgen::DnType::CommonName, name);
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        rcgen::CertifiedIssuer::self_signed(params, rcgen::KeyPair::generate().unwrap()).unwrap()
    };
    let (signer, twin, other) = (ca("CA"), ca("CA"), ca("other"));
    let read = |der: &[u8]| Certificate::from_der(der).unwrap();
    let says = |names: &[&str], years: [i32; 2], root: &[u8]| {
        let names = Vec::from_iter(names.iter().map(|name| name.to_string()));
        let mut params = rcgen::CertificateParams::new(names).unwrap();
        [params.not_before, params.not_after] = years.map(|year| rcgen::date_time_ymd(year, 1, 1));
        let leaf = params.signed_by(&rcgen::KeyPair::generate().unwrap(), &signer).unwrap();
        let now = "2030-06-01T00:00:00Z".parse().unwrap();
        verify(&[read(leaf.der())], &[read(root)], HOST, now).unwrap_err().to_string()
    };
    let fingerprint = read(twin.der()).id().to_string();
    for (said, words) in [
        (says(&[HOST], [2031, 2032], signer.der()), "is not valid yet: it starts at 2031"),
        (says(&[HOST], [2028, 2029], signer.der()), "expired at 2029"),
        (says(&[], [2030, 2031], signer.der()), "no subjectAltName, and its Common Name does not"),
        (says(&[HOST], [2030, 2031], twin.der()), "CN=CA, but another key"),
        (says(&[HOST], [2030, 2031], twin.der()), &fingerprint),
        (says(&[HOST], [2030, 2031], other.der()), "CN=CA is not among the roots [CN=other]"),
    ] {
        assert!(said.contains(words), "{said}");
    }
}

#[test]
fn a_caller_needs_the_right_root_usage_name_and_time() {
    let (root, other) = (root(), root());
    let caller = root.issue_client("kube-apiserver", EPOCH, DAY).unwrap();
    let server = root.issue(&["kube-apiserver".into()], EPOCH, DAY).unwrap();
    let judge = |chain: &[Certificate], root: &Root, names: &[&str], now| {
        let names = Vec::from_iter(names.iter().map(|name| name.to_string()));
        let verdict = verify_client(chain, &[root.certificate().clone()], &names, now);
        verdict.err().map(|error| error.to_string()).unwrap_or_default()
    };
    assert_eq!(judge(caller.certificates(), &root, &[], EPOCH), "");
    assert_eq!(judge(caller.certificates(), &root, &["a", "kube-apiserver"], EPOCH), "");
    for (refusal, says) in [
        (judge(caller.certificates(), &root, &["kube"], EPOCH), "not for kube"),
        (judge(caller.certificates(), &other, &[], EPOCH), "not among the roots"),
        (judge(caller.certificates(), &root, &[], EPOCH + 2 * DAY), "expired"),
        (judge(server.certificates(), &root, &[], EPOCH), "not for client authentication"),
        (judge(&[], &root, &[], EPOCH), "no certificate"),
    ] {
        assert!(refusal.contains(says), "{refusal}");
    }
}
