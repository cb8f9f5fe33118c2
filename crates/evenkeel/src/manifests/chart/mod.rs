//! A Helm chart, from the same objects as the manifests.

mod files;
mod hooks;
mod phasing;
mod template;
mod values;

pub use self::files::Chart;
