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
/// Its query for a hold that also lasts a number of seconds, up to 65,535.
pub const HOLD_AT_LEAST: &str = "at-least=";

/// A link to the running binary in the control folder. A hook does not go through the image's
/// entrypoint, and nothing else says where the binary is.
pub const SELF_LINK: &str = "evenkeel";

/// The flags of `evenkeel sidecar`.
#[derive(Debug, Clone, Default, PartialEq, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Config {
    /// A Service that the webhooks are called through. Repeat it.
    #[arg(long = "service", required = true, value_name = "NAME")]
    pub services: Vec<String>,
    /// The Service's port, if another of its ports has other webhooks. Repeat it.
    #[arg(long = "service-port", value_name = "PORT")]
    pub service_ports: Vec<u16>,
    /// Where the application listens, on loopback: http://127.0.0.1:8080, or https.
    #[arg(long, value_name = "URL")]
    pub upstream: http::Uri,
    /// A configuration, CRD or APIService that points at the Service, such as validating/NAME. Repeat it.
    #[arg(long = "target", required_unless_present = "tls_secrets", value_name = "KIND/NAME")]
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
    /// Write nothing: serve the application's own certificate, which is in this Secret, to whatever
    /// points at the Service. Repeat it if it may be in another.
    #[arg(long = "tls-secret", value_name = "SECRET")]
    #[arg(conflicts_with_all = ["targets", "secret", "adopt", "follow", "crd_guard", "cert_dir"])]
    pub tls_secrets: Vec<String>,
    /// OLM has made the first Service and its Secret: keep that Secret through upgrades, renew it, and
    /// look after the CRDs that are labelled for that Service.
    #[arg(long, requires = "tls_secrets")]
    pub olm: bool,
    /// The mutating configuration that holds the CRD guard.
    #[arg(long, value_name = "NAME")]
    pub crd_guard: Option<String>,
    /// Write tls.crt, tls.key and ca.crt for the application into this folder.
    #[arg(long, value_name = "DIR")]
    pub cert_dir: Option<PathBuf>,
    /// Write one of those under another name too, as in key.pem=tls.key. Repeat it.
    #[arg(long = "alias", value_name = "NAME=FILE", requires = "cert_dir")]
    pub aliases: Vec<Alias>,
    /// Write ca.crt into this folder, and call the application with a client certificate from that CA.
    /// EVENKEEL_CLIENT_CA must be set, so that the sidecar checks the callers in its place.
    #[arg(long, value_name = "DIR")]
    pub client_dir: Option<PathBuf>,
    /// A folder of the sidecar's own, through which its preStop hook starts the drain.
    #[arg(long, value_name = "DIR")]
    pub control_dir: Option<PathBuf>,
    /// Copy this program into this folder, for a preStop hook in the application's container.
    #[arg(long, value_name = "DIR")]
    pub hook_dir: Option<PathBuf>,
    /// After the drain, redirect the application's preStop hook to this scheme, port and path on the
    /// pod, as in http://localhost:8080/quit.
    #[arg(long, value_name = "URL")]
    pub after_hold: Option<http::Uri>,
    /// With no successor, pass on calls for at most this long after the application's hook has been
    /// answered. Give the grace period that the application had without the sidecar.
    #[arg(long, value_name = "SECONDS")]
    pub application_grace: Option<u64>,
    /// Pass no readiness probe for this long in a new pod. Unlike initialDelaySeconds, it does not apply
    /// again after a restart.
    #[arg(long, value_name = "SECONDS", requires = "control_dir")]
    pub ready_after: Option<u32>,
    /// The application may hold a leader lease. If the pod is deleted by force, let it stop at once, so
    /// that it can give that up while its token still works.
    #[arg(long)]
    pub may_lead: bool,
    /// Beside pods with another port, be Ready only once the API server has reached this one's. It takes
    /// get on pods/proxy.
    #[arg(long)]
    pub check_route: bool,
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
        let mut flags = Vec::from_iter(self.services.iter().map(|it| format!("--service={it}")));
        flags.extend(self.service_ports.iter().map(|port| format!("--service-port={port}")));
        flags.extend(self.tls_secrets.iter().map(|secret| format!("--tls-secret={secret}")));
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
        add("client-dir", self.client_dir.as_ref().map(shown));
        add("hook-dir", self.hook_dir.as_ref().map(shown));
        add("after-hold", self.after_hold.as_ref().map(ToString::to_string));
        add("application-grace", self.application_grace.map(|seconds| seconds.to_string()));
        add("ready-after", self.ready_after.map(|seconds| seconds.to_string()));
        for Alias { name, file } in &self.aliases {
            add("alias", Some(format!("{name}={file}")));
        }
        flags.extend(self.olm.then(|| "--olm".into()));
        flags.extend(self.may_lead.then(|| "--may-lead".into()));
        flags.extend(self.check_route.then(|| "--check-route".into()));
        flags
    }

    /// The flag for one target.
    pub fn target_flag(target: &TargetId) -> String {
        format!("--target={}/{}", target.kind.row().short_name, target.name)
    }

    /// What its replica looks after.
    pub fn spec(&self) -> Result<Spec, InvalidSpec> {
        let certificates = match (self.follow.clone(), self.adopt.clone()) {
            _ if self.follows_application() => {
                CertificateSource::of_application(self.tls_secrets.clone())
            }
            (Some(secret), _) => CertificateSource::external(Outside::Secret(secret), true),
            (None, Some(secret)) => CertificateSource::adopting(secret),
            (None, None) => CertificateSource::default(),
        };
        let mut targets = BTreeSet::from_iter(self.targets.iter().cloned());
        if let Some(name) = self.crd_guard.clone().filter(|_| self.guard().is_some()) {
            targets.insert(TargetId { kind: TargetKind::Mutating, name });
        }
        let name = self.services.first().ok_or(InvalidSpec::NoService)?;
        let secret = self.secret.clone().unwrap_or_else(|| root_secret_of(name));
        let spec = Spec::new(name.clone(), self.services.clone(), secret, certificates, targets)?;
        let spec = spec.behind_ports(self.service_ports.clone()).perhaps_incomplete();
        Ok(if self.olm { spec.under_olm() } else { spec })
    }

    /// Whether trust stays the application's.
    pub fn follows_application(&self) -> bool {
        !self.tls_secrets.is_empty()
    }

    /// Whether the application needs a file of the sidecar's when it starts.
    pub fn provides_files(&self) -> bool {
        [&self.cert_dir, &self.client_dir, &self.hook_dir].iter().any(|folder| folder.is_some())
    }

    /// The CRD guard, if it has one and may have a CRD to guard.
    pub fn guard(&self) -> Option<Entry> {
        let crds = self.targets.iter().filter(|target| target.kind == TargetKind::Crd);
        let crds = Vec::from_iter(crds.map(|crd| crd.name.as_str()));
        (self.olm || (self.crd_guard.is_some() && !crds.is_empty())).then(|| guard::entry(&crds))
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
            services: vec!["3hook".into(), "other".into()],
            service_ports: vec![443],
            tls_secrets: Vec::new(),
            olm: false,
            hook_dir: Some("/hook".into()),
            after_hold: "http://localhost:80/quit?now".parse().ok(),
            upstream: "https://127.0.0.1:9443".parse().unwrap(),
            targets: TargetKind::all().map(|kind| TargetId { kind, name: "a.b".into() }).collect(),
            secret: Some("root".into()),
            adopt: Some("theirs".into()),
            follow: None,
            crd_guard: Some("guard".into()),
            cert_dir: Some("/certs".into()),
            client_dir: Some("/client".into()),
            aliases: vec!["key.pem=tls.key".parse().unwrap()],
            control_dir: Some("/control".into()),
            application_grace: Some(30),
            ready_after: Some(5),
            may_lead: true,
            check_route: true,
        };
        let following =
            Config { secret: None, adopt: None, follow: Some("theirs".into()), ..adopting.clone() };
        let of_application = Config {
            services: adopting.services.clone(),
            upstream: adopting.upstream.clone(),
            tls_secrets: vec!["one".into(), "two".into()],
            olm: true,
            ..Config::default()
        };
        let all = TargetKind::all().len() + 1;
        for (config, targets) in [(adopting, all), (following, all), (of_application, 0)] {
            let command = Config::augment_args(Command::new("sidecar").no_binary_name(true));
            let read = Config::from_arg_matches(&command.get_matches_from(config.to_flags()));
            assert_eq!(read.unwrap(), config);
            assert_eq!(config.spec().unwrap().targets().len(), targets);
        }
    }
}
