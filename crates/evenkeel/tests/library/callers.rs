//! Client certificates and cipher suites.
//!
//! `openssl x509 -req` made the certificates in `callers/`, so they are of version 1. The forged one is
//! signed by another client's, which is no CA.

use std::error::Error as _;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use evenkeel::{Error, Options};
use evenkeel_core::pki::{Chain, Root};
use evenkeel_runtime::tls::{unverified_client, unverified_tls12_client};
use rustls::CipherSuite;
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use crate::manifests::with_hook;
use crate::review;
use crate::running::{Reply, Running, options, unreachable_api};

const PATH: &str = "/validate/pods.example.com";
const HOUR: Duration = Duration::from_secs(3600);

fn authority() -> Root {
    Root::generate("callers", jiff::Timestamp::now(), HOUR).unwrap()
}

fn caller(authority: &Root, name: &str) -> Chain {
    authority.issue_client(name, jiff::Timestamp::now(), HOUR).unwrap()
}

fn checking(file: &Path) -> Options {
    options().client_ca(file).client_names(["other", "kube-apiserver"])
}

async fn start(file: &Path) -> Running {
    let routes = axum::Router::new().fallback(async || "mine");
    Running::prepared(with_hook("pods.example.com"), checking(file), |it| it.routes(routes)).await
}

async fn call(server: &Running, identity: Option<&Chain>, method: &str, path: &str) -> Reply {
    let tls = Arc::new(unverified_client(identity).unwrap()).into();
    let body = if method == "POST" { review("pod-create").to_string() } else { String::new() };
    server.connect_over(&tls).await.unwrap().send(method, path, &body).await
}

#[tokio::test]
async fn only_a_named_caller_gets_past_the_probes() {
    let (authority, file) = (authority(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, authority.certificate().to_pem() + include_str!("callers/ca.crt")).unwrap();
    let server = start(file.path()).await;
    let version_1 = Chain::from_pem(include_bytes!("callers/version-1.pem")).unwrap();
    for accepted in [caller(&authority, "kube-apiserver"), version_1] {
        assert!(
            call(&server, Some(&accepted), "POST", PATH).await.body.contains("\"allowed\":true")
        );
        assert_eq!(call(&server, Some(&accepted), "GET", "/mine").await.body, "mine");
    }
    for (refused, says) in [
        (None, "none was presented"),
        (Some(caller(&authority, "system:node:a")), "not for other or kube-apiserver"),
        (Some(caller(&self::authority(), "kube-apiserver")), "not among the roots"),
        (Chain::from_pem(include_bytes!("callers/forged.pem")).ok(), "CN=node is not a CA"),
    ] {
        for (method, path) in [("POST", PATH), ("GET", "/mine")] {
            let reply = call(&server, refused.as_ref(), method, path).await;
            assert!(reply.status == 403 && reply.body.contains(says), "{}", reply.body);
        }
        for path in ["/livez", "/evenkeel/report"] {
            assert_eq!(call(&server, refused.as_ref(), "GET", path).await.status, 200);
        }
    }
}

#[tokio::test]
async fn a_certificate_is_worth_nothing_without_its_key() {
    let (authority, file) = (authority(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, authority.certificate().to_pem()).unwrap();
    let server = start(file.path()).await;
    let (real, thief) = (caller(&authority, "kube-apiserver"), caller(&authority, "thief"));
    for client in [unverified_client(None), unverified_tls12_client(None)] {
        let key = rustls::crypto::aws_lc_rs::sign::any_supported_type(&thief.key().expose_der());
        let stolen = CertifiedKey::new(vec![real.leaf().der().to_vec().into()], key.unwrap());
        let mut client = client.unwrap();
        client.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(stolen));
        // In TLS 1.3 the refusal comes with the first read.
        let refusal = match server.connect_over(&Arc::new(client).into()).await {
            Ok(mut it) => tokio::io::AsyncReadExt::read_u8(&mut it.0).await.unwrap_err(),
            Err(refusal) => refusal,
        };
        assert!(refusal.to_string().contains("alert"), "{refusal}");
    }
}

#[tokio::test]
async fn a_new_file_is_followed_and_a_broken_one_is_outlasted() {
    let (old, new, file) = (authority(), authority(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, old.certificate().to_pem()).unwrap();
    let server = start(file.path()).await;
    let statuses = async || {
        let status =
            async |root| call(&server, Some(&caller(root, "other")), "POST", PATH).await.status;
        [status(&old).await, status(&new).await]
    };
    fs::write(&file, "half a fi").unwrap();
    server.shows("/readyz?verbose", "[!]client-ca waived: cannot use the client CA").await;
    assert_eq!(statuses().await, [200, 403]);
    let as_saved_on_windows =
        format!("\u{feff}{}", new.certificate().to_pem().replace('\n', "\r\n"));
    fs::write(&file, as_saved_on_windows).unwrap();
    server.shows("/readyz?verbose", "[+]client-ca ok").await;
    assert_eq!(statuses().await, [403, 200]);
}

#[tokio::test]
async fn a_file_that_would_lock_a_caller_out_is_refused_at_the_start() {
    let (pem, folder) = (authority().certificate().to_pem(), tempfile::tempdir().unwrap());
    let file = folder.path().join("ca.crt");
    let bind = async || {
        with_hook("pods.example.com").bind_with(unreachable_api().0, checking(&file)).await
    };
    let missing = bind().await.unwrap_err();
    let source = missing.source().and_then(|source| source.downcast_ref::<io::Error>());
    assert_eq!(source.unwrap().kind(), io::ErrorKind::NotFound);
    for (contents, says) in [
        ("LS0tLS1CRUdJTg==".into(), "decode it first"),
        (format!("{}{pem}", pem.trim_end()), "share a line"),
        (format!("{pem}{}", &pem[..200]), "cut short"),
        (pem.repeat(3000), "over 1 MiB"),
    ] {
        fs::write(&file, contents).unwrap();
        let error = bind().await.unwrap_err();
        assert!(
            matches!(error, Error::ClientCa { .. }) && error.to_string().contains(says),
            "{error}"
        );
    }
}

#[tokio::test]
async fn only_the_chosen_suites_are_served() {
    use CipherSuite::{TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, TLS13_AES_128_GCM_SHA256};
    let older = "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256";
    for (names, over_tls12) in [
        (
            &["TLS_AES_128_GCM_SHA256", older][..],
            Some(TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256),
        ),
        (&["TLS_AES_128_GCM_SHA256"], None),
    ] {
        let options = options().tls_ciphers(names.iter().copied());
        let server = Running::start_with(with_hook("pods.example.com"), options).await;
        let suite = async |client: Result<rustls::ClientConfig, rustls::Error>| {
            let connection = server.connect_over(&Arc::new(client.unwrap()).into()).await.ok()?;
            Some(connection.0.get_ref().get_ref().1.negotiated_cipher_suite()?.suite())
        };
        assert_eq!(suite(unverified_client(None)).await, Some(TLS13_AES_128_GCM_SHA256));
        assert_eq!(suite(unverified_tls12_client(None)).await, over_tls12);
    }
}
