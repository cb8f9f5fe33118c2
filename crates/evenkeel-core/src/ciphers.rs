//! Reads a list of cipher suites, as Go programs take it after `--tls-cipher-suites`.

use crate::text::one_line;

/// The suites that can be served, by their IANA names and numbers.
const TLS_1_2: [(&str, u16); 6] = [
    ("TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", 0xc02b),
    ("TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", 0xc02c),
    ("TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256", 0xcca9),
    ("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", 0xc02f),
    ("TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384", 0xc030),
    ("TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256", 0xcca8),
];
const TLS_1_3: [(&str, u16); 3] = [
    ("TLS_AES_128_GCM_SHA256", 0x1301),
    ("TLS_AES_256_GCM_SHA384", 0x1302),
    ("TLS_CHACHA20_POLY1305_SHA256", 0x1303),
];

/// In the name of each suite that Go has and that is never served. A list may allow these.
const WEAK: [&str; 3] = ["TLS_RSA_WITH_", "_CBC_", "_RC4_"];

/// A list that cannot be used.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum BadCiphers {
    #[error("{0:?} is no cipher suite: use IANA's names, such as {example}", example = TLS_1_2[0].0)]
    Unknown(String),
    #[error("none of the cipher suites is safe to serve: add one such as {}", TLS_1_2[0].0)]
    OnlyWeak,
}

/// The numbers of the suites that `names` allow, which is all of them if there are no names. As in Go,
/// a list that names no suite of TLS 1.3 leaves that version alone.
pub fn allowed(names: &[impl AsRef<str>]) -> Result<Vec<u16>, BadCiphers> {
    let all = || TLS_1_2.into_iter().chain(TLS_1_3);
    if names.is_empty() {
        return Ok(all().map(|(_, number)| number).collect());
    }
    let mut numbers = Vec::new();
    for name in names.iter().map(AsRef::as_ref) {
        // Go also knows the ChaCha20 suites by a name with no hash.
        let is_it = |known: &str| {
            known == name || (name.ends_with("1305") && known.strip_suffix("_SHA256") == Some(name))
        };
        match all().find(|(known, _)| is_it(known)) {
            Some((_, number)) => numbers.push(number),
            None if WEAK.iter().any(|part| name.contains(part)) => {}
            None => return Err(BadCiphers::Unknown(one_line(name, 100))),
        }
    }
    if numbers.is_empty() {
        return Err(BadCiphers::OnlyWeak);
    }
    let newest = TLS_1_3.map(|(_, number)| number);
    if !newest.iter().any(|number| numbers.contains(number)) {
        numbers.extend(newest);
    }
    Ok(numbers)
}

#[test]
fn a_list_that_was_written_for_go_is_read_as_go_reads_it() {
    let list = ["TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305", "TLS_RSA_WITH_AES_128_CBC_SHA"];
    assert_eq!(allowed(&list), Ok(vec![0xcca8, 0x1301, 0x1302, 0x1303]));
    assert_eq!(allowed(&["TLS_AES_256_GCM_SHA384"]), Ok(vec![0x1302]));
    assert_eq!(allowed(&list[1..]), Err(BadCiphers::OnlyWeak));
    assert!(matches!(allowed(&["ECDHE-RSA-AES128-GCM-SHA256"]), Err(BadCiphers::Unknown(_))));
}
