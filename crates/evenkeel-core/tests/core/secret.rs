use evenkeel_core::trust::secret::{Data, Unreadable, decode, encode};
use evenkeel_core::trust::{Issued, IssuedError, Record};

use crate::{DAY, EPOCH, HOST, policy};

fn rotated() -> Record {
    let mut first = Record::first(&policy(), EPOCH).unwrap();
    first.settled = Some(first.id());
    first.successor(&policy(), EPOCH, true).unwrap()
}

fn data(entries: &[(&str, String)]) -> Data {
    entries.iter().map(|(key, text)| (key.to_string(), text.clone().into_bytes())).collect()
}

#[test]
fn a_record_is_stored_whole() {
    let record = rotated();
    let read = decode(&encode(&record)).unwrap().unwrap();
    assert_eq!(
        (read.id(), read.settled, &read.ancestors),
        (record.id(), record.settled, &record.ancestors)
    );
    assert_eq!(read.root.key().expose_pem(), record.root.key().expose_pem());
}

#[test]
fn unknown_keys_and_fields_are_ignored() {
    let mut stored = encode(&rotated());
    stored.insert("later".into(), b"x".to_vec());
    stored.get_mut("lineage.json").unwrap().splice(1..1, *br#""later":1,"#);
    assert_eq!(decode(&stored).unwrap().unwrap().ancestors.len(), 1);
}

#[test]
fn only_a_secret_with_nothing_in_it_is_empty() {
    assert!(decode(&Data::new()).unwrap().is_none());
    assert!(decode(&data(&[("tls.crt", String::new())])).unwrap().is_none());
    assert_eq!(decode(&data(&[("password", "x".into())])).unwrap_err(), Unreadable::Foreign);
    assert_eq!(decode(&data(&[("format", "2".into())])).unwrap_err(), Unreadable::Newer(2));
}

#[test]
fn damage_is_named_and_the_key_never_quoted() {
    let record = rotated();
    let pem = record.root.key().expose_pem();
    let secret_line = pem.lines().nth(1).unwrap();
    for key in ["format", "ca.crt", "ca.key", "lineage.json"] {
        let mut stored = encode(&record);
        stored.insert(key.into(), format!("{:?}", &pem[..pem.len() / 2]).into_bytes());
        let error = decode(&stored).unwrap_err().to_string();
        assert!(error.contains(key) && !error.contains(secret_line), "{error}");
    }
    assert_eq!(format!("{:?}", record.root.key()), "PrivateKey(..)");
    assert!(!format!("{record:?}").contains(secret_line));
}

#[test]
fn another_tools_secret_is_read_by_its_contents() {
    let ca = rotated().root;
    let [leaf, other] = [(); 2].map(|()| ca.issue(&[HOST.into()], EPOCH, DAY).unwrap());
    let (crt, key) = (leaf.leaf().to_pem(), leaf.key().expose_pem());
    let misleading =
        [("ca.key", crt.clone()), ("ca.crt", key.clone()), ("tls.crt", ca.certificate().to_pem())];
    let issued = Issued::read(&data(&misleading)).unwrap();
    assert_eq!(issued.chain.unwrap(), leaf);
    assert_eq!(issued.anchors[..], [ca.certificate().clone()]);
    assert!(issued.signer.is_none());

    assert!(Issued::read(&data(&[("both.pem", format!("{key}{crt}"))])).unwrap().chain.is_some());
    let error = |entries: &[(&str, String)]| Issued::read(&data(entries)).unwrap_err();
    assert_eq!(
        error(&[("crt", crt.clone()), ("key", other.key().expose_pem())]),
        IssuedError::Mismatch
    );
    assert_eq!(error(&[("crt", crt), ("key", "placeholder".into())]), IssuedError::NoKey);
    assert_eq!(error(&[("crt", "placeholder".into()), ("key", key)]), IssuedError::NoCertificate);
}

/// Every release must open this file as it is. Its key was made for this test, and guards nothing.
#[test]
fn a_secret_of_format_1_opens_whole() {
    let stored: std::collections::BTreeMap<String, String> =
        serde_json::from_str(include_str!("secret-format-1.json")).unwrap();
    let stored: Data = stored.into_iter().map(|(key, text)| (key, text.into_bytes())).collect();
    let record = decode(&stored).unwrap().unwrap();
    assert!(
        record.is_settled() && record.root.certificate().is_root_of("widgets/widget-operator-root")
    );
    assert_eq!(
        record.ancestors.iter().map(|ancestor| ancestor.revoked).collect::<Vec<_>>(),
        [false, true]
    );
    assert_eq!(encode(&record), stored);
}
