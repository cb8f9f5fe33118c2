//! A handler's refusal.

use std::fmt;

use serde_json::{Value, json};

/// Why a request is refused. The user of `kubectl` reads it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Denial(Kind);

#[derive(Debug, Clone, PartialEq, Eq)]
enum Kind {
    /// With its status code.
    Refused(u16, String),
    Invalid(Vec<FieldFault>),
    /// To the client the same as `Invalid`, but no verdict of the handler's.
    Misfit(Vec<FieldFault>),
    Failed(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
struct FieldFault {
    path: String,
    message: String,
}

impl Denial {
    /// Refuses the request as a matter of policy (403).
    pub fn forbidden(message: impl fmt::Display) -> Self {
        Self::with_code(403, message)
    }

    /// Refuses the request for now (429). `kubectl drain` tries an eviction again after this denial, and
    /// after no other.
    pub fn retry_later(message: impl fmt::Display) -> Self {
        Self::with_code(429, message)
    }

    /// Refuses the request with an HTTP status from 400 to 499, such as 409 for a conflict. Any other
    /// `code` becomes 500.
    pub fn with_code(code: u16, message: impl fmt::Display) -> Self {
        Self(Kind::Refused(
            if (400..500).contains(&code) { code } else { 500 },
            message.to_string(),
        ))
    }

    /// Refuses the object because of one field, such as `spec.replicas` (422).
    pub fn field(path: impl Into<String>, message: impl fmt::Display) -> Self {
        Self(Kind::Invalid(vec![FieldFault { path: path.into(), message: message.to_string() }]))
    }

    /// Refuses the object if there are any `faults`, each a field's path and a message (422).
    /// kubectl lists them one to a line.
    pub fn for_fields<P: Into<String>, M: fmt::Display>(
        faults: impl IntoIterator<Item = (P, M)>,
    ) -> Result<(), Self> {
        let own = |(path, message): (P, M)| FieldFault {
            path: path.into(),
            message: message.to_string(),
        };
        let faults: Vec<_> = faults.into_iter().map(own).collect();
        match faults.is_empty() {
            true => Ok(()),
            false => Err(Self(Kind::Invalid(faults))),
        }
    }

    /// Refuses the request because the handler could not decide (500).
    pub fn failed(error: impl fmt::Display) -> Self {
        Self(Kind::Failed(error.to_string()))
    }

    /// The HTTP status that the client gets.
    pub fn code(&self) -> u16 {
        match self.0 {
            Kind::Refused(code, _) => code,
            Kind::Invalid(_) | Kind::Misfit(_) => 422,
            Kind::Failed(_) => 500,
        }
    }

    /// The `Status` object for a reply about the object of this group, kind and name.
    pub(super) fn to_status(&self, group: &str, kind: &str, name: Option<&str>) -> Value {
        let mut status =
            json!({"status": "Failure", "code": self.code(), "message": self.to_string()});
        match &self.0 {
            Kind::Refused(code, _) => status["reason"] = reason_for(*code).into(),
            Kind::Failed(_) => status["reason"] = "InternalError".into(),
            // For this reason kubectl prints the details, and not the message.
            Kind::Invalid(faults) | Kind::Misfit(faults) => {
                let cause = |FieldFault { path, message }: &FieldFault| {
                    json!({
                        "reason": "FieldValueInvalid",
                        "field": path,
                        "message": message,
                    })
                };
                status["reason"] = "Invalid".into();
                status["details"] = json!({
                    "group": group,
                    "kind": kind,
                    "name": name,
                    "causes": faults.iter().map(cause).collect::<Vec<_>>(),
                });
            }
        }
        status
    }
}

/// What Kubernetes calls a status. Its clients go by the code where there is no reason.
fn reason_for(code: u16) -> &'static str {
    match code {
        400 => "BadRequest",
        403 => "Forbidden",
        409 => "Conflict",
        429 => "TooManyRequests",
        _ => "",
    }
}

/// Refuses an object whose field at `path` does not fit the type that it is read as.
pub fn misfit(path: String, message: String) -> Denial {
    Denial(Kind::Misfit(vec![FieldFault { path, message }]))
}

/// Whether a handler has refused the request, as opposed to being unable to judge it.
pub fn is_deliberate(denial: &Denial) -> bool {
    matches!(denial.0, Kind::Refused(..) | Kind::Invalid(_))
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Refused(_, message) | Kind::Failed(message) => f.write_str(message),
            Kind::Invalid(faults) | Kind::Misfit(faults) => {
                let faults =
                    faults.iter().map(|fault| format!("{}: {}", fault.path, fault.message));
                f.write_str(&faults.collect::<Vec<_>>().join("; "))
            }
        }
    }
}

impl std::error::Error for Denial {}

/// A request of the handler's own has [failed](Denial::failed), so `?` works on one.
#[cfg(feature = "kube")]
impl From<kube::Error> for Denial {
    fn from(error: kube::Error) -> Self {
        let cause = match &error {
            kube::Error::Api(status) => status.message.clone(),
            other => crate::text::root_cause(other),
        };
        Self::failed(format!("a request to the API server failed: {cause}"))
    }
}
