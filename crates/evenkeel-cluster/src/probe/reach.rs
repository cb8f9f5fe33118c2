//! How probes get to a webhook.

use std::time::Duration;

use evenkeel_core::pki::Chain;

/// How probes get to a webhook.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "named as the command's flags")]
pub struct Reach {
    pub timeout: Duration,
    pub direct: bool,
    pub client_cert: Option<Chain>,
}
