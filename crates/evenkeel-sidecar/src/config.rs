//! All that a sidecar is told, and what follows from it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::str::FromStr;

use evenkeel_core::guard;
use evenkeel_core::registration::{Entry, TargetId, TargetKind};
use evenkeel_core::spec::{CertificateSource, InvalidSpec, Outside, Spec, root_secret_of};

/// The application's CA, key and certificate, in the order that they are written.
pub const FILES: [&str; 3] = ["ca.crt", "tls.key", "tls.crt"];

/// Where the health port holds the application's `preStop` hook.
pub const HOLD_PATH: &str = "/evenkeel/hold";

/// A link to the running binary in the control folder. A hook does not go through the image's
/// entrypoint, and nothing else says where the binary is.
pub const SELF_LINK: &str = "evenkeel";

/// The flags of `evenkeel sidecar`.
#[derive(Debug, Clone, Default, PartialEq, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Config {
    /// The Service that the webhooks are called through.
    #[arg(long, value_name = "NAME")]
    pub service: String,
    /// Where the application listens, on loopback: http://127.0.0.1:8080, or https.
    #[arg(long, value_name = "URL")]
    pub upstream: http::Uri,
    /// A configuration or CRD that points at the Service, such as validating/NAME. Repeat it.
    #[arg(long = "target", required = true, value_name = "KIND/NAME")]
    pub targets: Vec<TargetId>,
    /// The root Secret, in place of the Service's name with -root.
    #[arg(long, value_name = "NAME")]
    pub secret: Option<String>,
    /// Take over from the certificate in this Secret.
    #[arg(long, value_name = "SECRET")]
    pub adopt: Option<String>,
    /// Make no root: serve the certificate in this Secret, and add its CA to the bundles.
    #[arg(long, value_name = "SECRET", conflicts_with_all = ["adopt", "secret"])]
    pub follow: Option<String>,
    /// The mutating configuration that holds the CRD guard.
    #[arg(long, value_name = "NAME")]
    pub crd_guard: Option<String>,
    /// Write tls.crt, tls.key and ca.crt for the application into this folder.
    #[arg(long, value_name = "DIR")]
    pub cert_dir: Option<PathBuf>,
    /// Write one of those under another name too, as in key.pem=tls.key. Repeat it.
    #[arg(long = "alias", value_name = "NAME=FILE", requires = "cert_dir")]
    pub aliases: Vec<Alias>,
    /// A folder of the sidecar's own, through which its preStop hook starts the drain.
    #[arg(long, value_name = "DIR")]
    pub control_dir: Option<PathBuf>,
}

/// Another name for one of the [`FILES`].
#[derive(Debug, Clone, PartialEq)]
pub struct Alias {
    /// The name that the application knows it by.
    pub name: String,
    /// The file.
    pub file: &'static str,
}

/// Text that is no [`Alias`].
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum BadAlias {
    #[error("expected NAME=FILE")]
    Form,
    #[error("the file must be one of {}", FILES.join(", "))]
    File,
    #[error("a name has only letters, digits, '-', '_' and '.'")]
    Name,
    #[error("{0} is written already")]
    Taken(String),
}

impl Config {
    /// The flags that say the same.
    pub fn to_flags(&self) -> Vec<String> {
        let mut flags = vec![format!("--service={}", self.service)];
        flags.extend(self.targets.iter().map(Self::target_flag));
        let mut add = |flag: &str, value: Option<String>| {
            flags.extend(value.map(|value| format!("--{flag}={value}")));
        };
        let shown = |folder: &PathBuf| folder.display().to_string();
        add("secret", self.secret.clone());
        add("adopt", self.adopt.clone());
        add("follow", self.follow.clone());
        add("crd-guard", self.crd_guard.clone());
        add("upstream", Some(self.upstream.to_string().trim_end_matches('/').into()));
        add("control-dir", self.control_dir.as_ref().map(shown));
        add("cert-dir", self.cert_dir.as_ref().map(shown));
        for Alias { name, file } in &self.aliases {
            add("alias", Some(format!("{name}={file}")));
        }
        flags
    }

    /// The flag for one target.
    pub fn target_flag(target: &TargetId) -> String {
        format!("--target={}/{}", target.kind.row().short_name, target.name)
    }

    /// What its replica looks after.
    pub fn spec(&self) -> Result<Spec, InvalidSpec> {
        let certificates = match (self.follow.clone(), self.adopt.clone()) {
            (Some(secret), _) => CertificateSource::external(Outside::Secret(secret), true),
            (None, Some(secret)) => CertificateSource::adopting(secret),
            (None, None) => CertificateSource::default(),
        };
        let mut targets = BTreeSet::from_iter(self.targets.iter().cloned());
        if let Some(name) = self.crd_guard.clone().filter(|_| self.guard().is_some()) {
            targets.insert(TargetId { kind: TargetKind::Mutating, name });
        }
        let secret = self.secret.clone().unwrap_or_else(|| root_secret_of(&self.service));
        Spec::new(self.service.clone(), vec![self.service.clone()], secret, certificates, targets)
            .map(Spec::perhaps_incomplete)
    }

    /// The CRD guard, if it has one and a CRD to guard.
    pub fn guard(&self) -> Option<Entry> {
        let crds = self.targets.iter().filter(|target| target.kind == TargetKind::Crd);
        let crds = Vec::from_iter(crds.map(|crd| crd.name.as_str()));
        (self.crd_guard.is_some() && !crds.is_empty()).then(|| guard::entry(&crds))
    }
}

impl FromStr for Alias {
    type Err = BadAlias;

    fn from_str(text: &str) -> Result<Self, BadAlias> {
        let (name, file) = text.split_once('=').ok_or(BadAlias::Form)?;
        let file = FILES.into_iter().find(|known| *known == file).ok_or(BadAlias::File)?;
        if !is_file_name(name) {
            return Err(BadAlias::Name);
        }
        if FILES.contains(&name) {
            return Err(BadAlias::Taken(name.into()));
        }
        Ok(Self { name: name.into(), file })
    }
}

/// Whether `name` can be a key of a Secret, and so a file beside the others.
pub fn is_file_name(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    (1..=253).contains(&name.len()) && name.chars().all(allowed) && !name.starts_with('.')
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    #[test]
    fn what_is_written_as_flags_is_read_back_the_same() {
        let adopting = Config {
            service: "3hook".into(),
            upstream: "https://127.0.0.1:9443".parse().unwrap(),
            targets: TargetKind::all().map(|kind| TargetId { kind, name: "a.b".into() }).collect(),
            secret: Some("root".into()),
            adopt: Some("theirs".into()),
            follow: None,
            crd_guard: Some("guard".into()),
            cert_dir: Some("/certs".into()),
            aliases: vec!["key.pem=tls.key".parse().unwrap()],
            control_dir: Some("/control".into()),
        };
        let following =
            Config { secret: None, adopt: None, follow: Some("theirs".into()), ..adopting.clone() };
        for config in [adopting, following] {
            let command = Config::augment_args(Command::new("sidecar").no_binary_name(true));
            let read = Config::from_arg_matches(&command.get_matches_from(config.to_flags()));
            assert_eq!(read.unwrap(), config);
            assert_eq!(config.spec().unwrap().targets().len(), TargetKind::all().len() + 1);
        }
    }
}
