//! A write that is never stored, with all that the API server says to it.

use std::time::Instant;

use evenkeel_admission::{Answer, Refusal};
use evenkeel_objects::{Object, Resource, text};
use http::header::{CONTENT_TYPE, WARNING};
use kube::Client;
use serde_json::{Value, json};

use crate::api::{api_error, in_time};
use crate::snapshot::path_of;

/// As kubectl does, it has the API server refuse a field that it does not know.
const OPTIONS: &str = "dryRun=All&fieldManager=evenkeel&fieldValidation=Strict";

/// Creates `object`, or changes `old` into it.
pub(crate) async fn dry_run(
    client: &Client,
    resource: &Resource,
    object: &Object,
    old: Option<&Object>,
) -> Answer {
    let uri = |name| format!("{}?{OPTIONS}", path_of(resource, object.namespace(), name));
    let request = match old {
        None => http::Request::post(uri(None))
            .header(CONTENT_TYPE, "application/json")
            .body(object.value.to_string().into_bytes()),
        // A patch does not conflict with a controller that writes the status meanwhile.
        Some(old) => http::Request::patch(uri(Some(old.name())))
            .header(CONTENT_TYPE, "application/json-patch+json")
            .body(json!(json_patch::diff(&old.value, &object.value)).to_string().into_bytes()),
    };
    let begun = Instant::now();
    let mut warnings = Vec::new();
    let sent = in_time(async {
        let request = request.map_err(kube::Error::HttpError)?.map(Into::into);
        let (head, body) = client.send(request).await?.into_parts();
        warnings.extend(head.headers.get_all(WARNING).iter().map(|it| warning_in(it.as_bytes())));
        Ok((head.status, body.collect_bytes().await?))
    });
    let result = match sent.await {
        Ok((status, body)) => match serde_json::from_slice::<Value>(&body) {
            Ok(stored) if status.is_success() && stored["metadata"].is_object() => Ok(stored),
            Ok(said) => Err(Refusal::new(status.as_u16(), text(&said["message"]))),
            Err(_) => {
                Err(Refusal { code: 0, message: format!("the answer, {status}, is no JSON") })
            }
        },
        Err(error) => Err(Refusal { code: 0, message: api_error(error).to_string() }),
    };
    Answer { result, warnings, seconds: begun.elapsed().as_secs_f64(), counted: None }
}

/// The text in `299 - "text"`, whose escapes are JSON's.
fn warning_in(header: &[u8]) -> String {
    let header = String::from_utf8_lossy(header);
    serde_json::from_str(header.trim_start_matches("299 - ")).unwrap_or_else(|_| header.into())
}
