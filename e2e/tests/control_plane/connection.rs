//! The commands find and reach a cluster wherever kubectl does.

use std::net::Ipv4Addr;
use std::path::Path;

use anyhow::Result;
use base64::prelude::*;
use evenkeel_e2e::cases::Authority;
use evenkeel_e2e::programs::naive::acceptor;
use evenkeel_testkit::lab::{Cluster, Tool};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::PROGRAM;
use crate::shared::SharedPlane;

/// The exit code of `evenkeel probe`, and what it said.
async fn probe(cluster: &Cluster, env: &[(&str, &Path)]) -> (i32, String) {
    let mut command = cluster.command(PROGRAM);
    let output = command.args(["evenkeel", "probe"]).envs(env.to_vec()).output().await.unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
}

fn kubeconfig(cluster: &Cluster) -> Value {
    serde_json::from_slice(&std::fs::read(cluster.kubeconfig()).unwrap()).unwrap()
}

/// Takes a request for an IPv4 address, with no authentication.
async fn socks5(mut client: TcpStream) -> Result<()> {
    let mut bytes = [0; 10];
    client.read_exact(&mut bytes[..3]).await?;
    client.write_all(&[5, 0]).await?;
    client.read_exact(&mut bytes).await?;
    let [_, _, _, _, a, b, c, d, high, low] = bytes;
    let mut server =
        TcpStream::connect((Ipv4Addr::new(a, b, c, d), u16::from_be_bytes([high, low]))).await?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    Ok(tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)?)
}

#[tokio::test]
async fn a_missing_file_in_the_list_and_a_socks_proxy_work_and_an_error_names_the_server() {
    let plane = SharedPlane::join().await;
    let list = format!("/absent/config:{}", plane.kubeconfig().display());
    assert_eq!(probe(&plane, &[("KUBECONFIG", list.as_ref())]).await, (0, String::new()));

    let (proxy, mut config) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), kubeconfig(&plane));
    let url = format!("socks5://{}", proxy.local_addr().unwrap());
    config["clusters"][0]["cluster"]["proxy-url"] = url.clone().into();
    let file = plane.write_file("proxied.conf", config.to_string()).unwrap();
    let relay = tokio::spawn(async move {
        while let Ok((client, _)) = proxy.accept().await {
            tokio::spawn(socks5(client));
        }
    });
    assert_eq!(probe(&plane, &[("KUBECONFIG", &file)]).await, (0, String::new()));
    relay.abort();
    _ = relay.await;
    let (code, said) = probe(&plane, &[("KUBECONFIG", &file)]).await;
    assert!(
        code == 2 && said.contains(&format!("https://{} through {url}", plane.address())),
        "{said}"
    );

    let closed = TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (mut config, server) =
        (kubeconfig(&plane), format!("https://{}", closed.local_addr().unwrap()));
    config["clusters"][0]["cluster"]["server"] = server.clone().into();
    let file = plane.write_file("closed.conf", config.to_string()).unwrap();
    let (code, said) = probe(&plane, &[("KUBECONFIG", &file)]).await;
    assert!(
        code == 2 && said.contains(&format!("cannot reach {server}: Connection refused")),
        "{said}"
    );
}

#[tokio::test]
async fn an_expired_oidc_token_is_refreshed_and_the_next_refresh_token_is_saved() {
    let plane = SharedPlane::join().await;
    let ca = Authority::until(2100).unwrap();
    // A ServiceAccount's token is a JWT that the API server takes.
    let grant = "kubectl create sa user && kubectl create clusterrolebinding user \
                 --clusterrole=cluster-admin --serviceaccount=default:user";
    plane.paste(grant).await.unwrap();
    let token = plane.kubectl(&["create", "token", "user"]).await.unwrap();
    let provider = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let issuer = format!("https://{}", provider.local_addr().unwrap());
    let answer = json!({
        "token_endpoint": format!("{issuer}/token"),
        "id_token": token.trim(),
        "access_token": "unused",
        "refresh_token": "second",
    });
    let tls = acceptor(ca.sound().unwrap().as_bytes()).unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = provider.accept().await {
            let reply = || {
                http::Response::builder()
                    .header("content-type", "application/json")
                    .body(answer.to_string())
            };
            let (stream, mut http) =
                (TokioIo::new(tls.accept(stream).await.unwrap()), http1::Builder::new());
            _ = http
                .keep_alive(false)
                .serve_connection(stream, service_fn(|_| std::future::ready(reply())))
                .await;
        }
    });
    let mut config = kubeconfig(&plane);
    config["users"][0]["user"] = json!({"auth-provider": {"name": "oidc", "config": {
        "idp-issuer-url": issuer,
        "client-id": "a",
        "client-secret": "b",
        "id-token": format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":1}"#)),
        "refresh-token": "first",
    }}});
    let file = plane.write_file("oidc.conf", config.to_string()).unwrap();
    let roots =
        plane.write_file("roots.pem", BASE64_STANDARD.decode(ca.bundle()).unwrap()).unwrap();
    let with_kubectl = Tool::Kubectl.path().await.unwrap().with_file_name("");
    for (path, is_saved) in [(Path::new("/absent"), false), (&with_kubectl, true)] {
        let env = [("KUBECONFIG", &*file), ("SSL_CERT_FILE", &roots), ("PATH", path)];
        assert_eq!(probe(&plane, &env).await, (0, String::new()));
        assert_eq!(std::fs::read_to_string(&file).unwrap().contains("second"), is_saved);
    }
}
