//! An OLM bundle, from the same parts as the manifests.

mod contents;
mod files;
mod webhooks;

pub use self::files::OlmBundle;
