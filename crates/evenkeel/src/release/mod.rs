//! What the program does for a release of its [`Chart`](crate::Chart) or its [`OlmBundle`](crate::OlmBundle),
//! besides serving.

pub(crate) mod barriers;
pub(crate) mod olm;
pub(crate) mod role;
pub(crate) mod uninstall;
