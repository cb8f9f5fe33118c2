//! A handler's span, in the trace that the API server exports.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use anyhow::ensure;
use evenkeel::{Denial, Webhooks};
use evenkeel_testkit::{TestCluster, until};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use opentelemetry::trace::{TraceContextExt, TracerProvider};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use serde_json::json;
use tokio::net::TcpListener;
use tracing::Level;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

const WEBHOOK: &str = "traced.example.com";

#[derive(Debug, Clone, Default)]
struct OurSpans(Arc<Mutex<Vec<SpanData>>>);

impl SpanExporter for OurSpans {
    async fn export(&self, mut batch: Vec<SpanData>) -> OTelSdkResult {
        // Other tests run in this process too.
        batch.retain(|span| span.attributes.iter().any(|it| it.value.as_str() == WEBHOOK));
        self.0.lock().unwrap().extend(batch);
        Ok(())
    }
}

/// Keeps the bytes of each OTLP export, in which a span's trace id and its own follow each other.
async fn collect(listener: TcpListener, exported: Arc<Mutex<Vec<u8>>>) {
    while let Ok((stream, _)) = listener.accept().await {
        let exported = exported.clone();
        let export = service_fn(move |request: http::Request<Incoming>| {
            let exported = exported.clone();
            async move {
                let body = request.into_body().collect().await.unwrap_or_default().to_bytes();
                exported.lock().unwrap().extend(body);
                let reply = http::Response::builder().header("content-type", "application/grpc");
                Ok::<_, Infallible>(reply.header("grpc-status", "0").body(String::new()).unwrap())
            }
        });
        tokio::spawn(
            http2::Builder::new(TokioExecutor::new())
                .serve_connection(TokioIo::new(stream), export),
        );
    }
}

#[tokio::test]
async fn a_handlers_span_is_the_child_of_one_that_the_api_server_exports() {
    let (ours, theirs) = (OurSpans::default(), Arc::<Mutex<Vec<u8>>>::default());
    let provider = SdkTracerProvider::builder().with_simple_exporter(ours.clone()).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
    let only_calls = Targets::new().with_target("evenkeel::handlers", Level::INFO);
    // One for this thread alone would race with the other tests over which spans are turned on.
    tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(only_calls).with(layer),
    )
    .unwrap();

    let (listener, file) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), tempfile::NamedTempFile::new().unwrap());
    let configuration = json!({
        "apiVersion": "apiserver.config.k8s.io/v1beta1",
        "kind": "TracingConfiguration",
        "endpoint": listener.local_addr().unwrap(),
        "samplingRatePerMillion": 1_000_000,
    });
    std::fs::write(&file, configuration.to_string()).unwrap();
    tokio::spawn(collect(listener, theirs.clone()));
    let flag = format!("--tracing-config-file={}", file.path().display());
    let cluster = TestCluster::start_with_flags(&[&flag]).await.unwrap();
    let tell = async |_: ConfigMap, request: evenkeel::Request<ConfigMap>| {
        let trace = tracing::Span::current().context().span().span_context().trace_id();
        Err(Denial::forbidden(format!("{trace} {}", request.uid())))
    };
    cluster.serve(Webhooks::new("traced").validate(WEBHOOK, tell)).await.unwrap();
    let map: ConfigMap = serde_json::from_value(json!({"metadata": {"name": "a"}})).unwrap();
    let told = Api::default_namespaced(cluster.client()).create(&Default::default(), &map).await;

    let span = ours.0.lock().unwrap().pop().unwrap();
    let field =
        |key| span.attributes.iter().find(|it| it.key.as_str() == key).unwrap().value.to_string();
    assert_eq!(
        ["operation", "kind", "namespace", "name"].map(field),
        ["CREATE", "ConfigMap", "default", "a"]
    );
    let trace = span.span_context.trace_id();
    assert!(told.unwrap_err().to_string().contains(&format!("{trace} {}", field("uid"))));
    let parent = [&trace.to_bytes()[..], &[0x12, 8], &span.parent_span_id.to_bytes()].concat();
    let is_exported = || async {
        ensure!(theirs.lock().unwrap().windows(parent.len()).any(|it| it == parent), "it has not");
        Ok(())
    };
    until("the API server has exported the span's parent", is_exported).await.unwrap();
}
