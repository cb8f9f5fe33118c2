//! What the user asks of an injection.

use evenkeel_core::install::container::Ports;

/// The sidecar's usual ports, which an application is unlikely to have.
pub const PORTS: Ports = Ports { webhook: 19443, health: 18081 };

/// The flags of `evenkeel inject`.
#[derive(Debug)]
#[expect(missing_docs, reason = "the command's help describes each")]
pub struct Options {
    pub image: String,
    pub plain_http: bool,
    pub cert_volume: Option<String>,
    pub keep_issuer: bool,
    pub rotation_off: bool,
    pub ports: Ports,
    pub openshift: bool,
}
