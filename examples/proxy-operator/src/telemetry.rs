//! Logs, and traces if `OTEL_EXPORTER_OTLP_ENDPOINT` names a collector.

use std::io::IsTerminal;

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// Installs the subscriber. evenkeel makes each call's span a child of the API server's.
pub fn init() -> anyhow::Result<Option<SdkTracerProvider>> {
    let has_collector = std::env::var_os("OTEL_EXPORTER_OTLP_ENDPOINT").is_some();
    let provider = has_collector.then(exporting).transpose()?;
    let tracer = provider.as_ref().map(|provider| provider.tracer("proxy-operator"));
    let logs = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    tracing_subscriber::registry()
        .with(EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into()))
        .with(logs.with_ansi(std::io::stderr().is_terminal()))
        .with(tracer.map(|tracer| tracing_opentelemetry::layer().with_tracer(tracer)))
        .try_init()?;
    Ok(provider)
}

/// Sends the spans of the last calls.
pub async fn flush(provider: Option<SdkTracerProvider>) {
    let Some(provider) = provider else { return };
    if let Ok(Err(error)) = tokio::task::spawn_blocking(move || provider.shutdown()).await {
        tracing::warn!(%error, "some spans are lost");
    }
}

fn exporting() -> anyhow::Result<SdkTracerProvider> {
    Ok(SdkTracerProvider::builder()
        .with_resource(Resource::builder().with_service_name("proxy-operator").build())
        .with_batch_exporter(SpanExporter::builder().with_tonic().build()?)
        .build())
}
