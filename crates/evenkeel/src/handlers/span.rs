//! The `tracing` span of a call.

use evenkeel_core::review::conversion::Header;
use evenkeel_core::review::{admission, conversion};
use http::HeaderMap;
use tracing::{Span, info_span};

pub(super) fn of_admission(
    webhook: &str,
    request: &admission::Request,
    headers: &HeaderMap,
) -> Span {
    let span = info_span!(
        "admission",
        webhook,
        uid = request.uid,
        operation = admission::name_of(request.operation),
        kind = request.kind.kind,
        namespace = request.namespace.as_deref(),
        name = request.name.as_deref(),
    );
    join_trace(&span, headers);
    span
}

/// It names the `first` object. The API server sends one at a time.
pub(super) fn of_conversion(
    webhook: &str,
    request: &conversion::Request,
    first: &Header,
    headers: &HeaderMap,
) -> Span {
    let names = first.metadata.as_ref();
    let span = info_span!(
        "conversion",
        webhook,
        uid = request.uid,
        to = request.desired,
        kind = first.kind,
        namespace = names.and_then(|names| names.namespace.as_deref()),
        name = names.and_then(|names| names.name.as_deref()),
    );
    join_trace(&span, headers);
    span
}

/// The API server sends W3C's headers, whatever propagator the program has installed.
#[cfg(feature = "opentelemetry")]
fn join_trace(span: &Span, headers: &HeaderMap) {
    use std::collections::HashMap;

    use opentelemetry::propagation::TextMapPropagator;
    use opentelemetry_sdk::propagation::TraceContextPropagator;
    use tracing_opentelemetry::OpenTelemetrySpanExt;

    if !headers.contains_key("traceparent") {
        return;
    }
    let propagator = TraceContextPropagator::new();
    let header = |name: &str| Some((name.to_owned(), headers.get(name)?.to_str().ok()?.to_owned()));
    let carrier: HashMap<String, String> = propagator.fields().filter_map(header).collect();
    // It fails only if the span is turned off, or no OpenTelemetry layer is installed.
    _ = span.set_parent(propagator.extract(&carrier));
}

#[cfg(not(feature = "opentelemetry"))]
fn join_trace(_: &Span, _: &HeaderMap) {}
