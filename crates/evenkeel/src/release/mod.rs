//! What the program does for a release of its [`Chart`](crate::Chart), besides serving.

pub(crate) mod barriers;
pub(crate) mod role;
mod store;
pub(crate) mod uninstall;
