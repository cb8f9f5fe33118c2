//! A request's time limit, its patch, and its error in words.

use std::time::Duration;

use evenkeel_core::text::one_line;
use kube::api::Patch;
use serde_json::Value;

use evenkeel_core::text::root_cause;

/// A request that failed. Its cause is no `source`, which would be printed with whatever it quotes.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action}: {}", describe(cause))]
pub struct FailedRequest {
    /// Its verb and object.
    pub action: String,
    /// What the client said.
    pub cause: Box<kube::Error>,
}

/// Gives `request` a time limit. The client's own are for each read, and must let a watch be silent.
pub async fn within<T>(
    limit: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> kube::Result<T> {
    let answer = tokio::time::timeout(limit, request).await;
    answer.unwrap_or_else(|_| {
        Err(kube::Error::Service("the API server did not answer in time".into()))
    })
}

/// A JSON patch if `change` is a list, or else a merge patch.
pub fn patch_of(change: Value) -> kube::Result<Patch<Value>> {
    match change {
        Value::Array(_) => {
            serde_json::from_value(change).map(Patch::Json).map_err(kube::Error::SerdeError)
        }
        _ => Ok(Patch::Merge(change)),
    }
}

/// Whether the API server does not know the client, or does not allow it that.
pub fn is_refusal(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if [401, 403].contains(&status.code))
}

/// A replica's error on one line, with its deepest cause and with no key in it.
pub fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => explain(status.code, &status.message),
        other => root_cause(other),
    }
}

fn explain(code: u16, message: &str) -> String {
    // The API server quotes a patch that it refuses, and so may an admission policy.
    let signs_of_a_key = ["ca.key", "tls.key", "upcoming.pem", "PRIVATE KEY"];
    if message.is_empty() || signs_of_a_key.iter().any(|sign| message.contains(sign)) {
        return format!("the API server answered {code}");
    }
    let message = one_line(message, 500);
    match code == 403 && message.contains("cannot") {
        true => format!("{message}: grant that in the operator's RBAC"),
        false => message,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_that_quotes_the_key_is_withheld() {
        let quoted = r#"patch: Invalid value: "{\"data\":{\"ca.key\":\"LS0tLS1CRUdJTg==\"}}""#;
        assert_eq!(explain(422, quoted), "the API server answered 422");
    }
}
