//! Certificates: reading them, issuing them, and judging them as the API server does.

mod bundle;
mod certificate;
mod chain;
mod error;
mod key;
mod root;
mod verify;

pub use bundle::Bundle;
pub use certificate::{Certificate, Fingerprint};
pub use chain::Chain;
pub use error::Error;
pub use key::PrivateKey;
pub use root::{BACKDATE, Root};
pub use verify::{VerifyError, trusted_until, verify, verify_client};
