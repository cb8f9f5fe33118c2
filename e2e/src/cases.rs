//! The faulty installs in `e2e/cases`, the certificates for their servers, and a diagnosis of them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::prelude::*;
use evenkeel_objects::items;
use rcgen::{BasicConstraints, CertifiedIssuer, IsCa, KeyPair, date_time_ymd};
use serde_json::Value;
use tokio::process::Command;

use crate::issuer::named;

/// A CA for the Services in the namespace `hooks`.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// What `doctor` or `lint` came to.
pub struct Diagnosis {
    /// Its exit code.
    pub code: i32,
    /// What it printed for `-o json`.
    pub report: Value,
}

/// The file of a case.
pub fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("cases/{name}.yaml"))
}

impl Authority {
    /// Each has the same name, and a key of its own. It ends as `year` begins.
    pub fn until(year: i32) -> Result<Self> {
        let mut params = named("example CA", &[])?;
        (params.is_ca, params.not_after) =
            (IsCa::Ca(BasicConstraints::Unconstrained), date_time_ymd(year, 1, 1));
        Ok(Self(CertifiedIssuer::self_signed(params, KeyPair::generate()?)?))
    }

    /// Its certificate.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// As a `caBundle`.
    pub fn bundle(&self) -> String {
        BASE64_STANDARD.encode(self.0.pem())
    }

    /// A certificate and its key that any such Service can serve.
    pub fn sound(&self) -> Result<String> {
        self.issue(&["*.hooks.svc", "127.0.0.1"], 2000)
    }

    /// One for `hosts`, that starts as `year` begins.
    pub fn issue(&self, hosts: &[&str], year: i32) -> Result<String> {
        let (mut params, key) = (named("cn.hooks.svc", hosts)?, KeyPair::generate()?);
        params.not_before = date_time_ymd(year, 1, 1);
        Ok(params.signed_by(&key, &self.0)?.pem() + &key.serialize_pem())
    }

    /// A case, with this CA in its bundles.
    pub fn case(&self, name: &str) -> Result<String> {
        Ok(std::fs::read_to_string(path(name))?.replace("CA_BUNDLE", &self.bundle()))
    }
}

impl Diagnosis {
    /// Runs `evenkeel` with `args`. `program` is a command for `evenkeel-e2e`.
    pub async fn by(mut program: Command, args: &[&str]) -> Result<Self> {
        let output = program.arg("evenkeel").args(args).args(["-o", "json"]).output().await?;
        let report = serde_json::from_slice(&output.stdout)
            .with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())?;
        Ok(Self { code: output.status.code().context("it was killed")?, report })
    }

    /// The findings, in order.
    pub fn findings(&self) -> &[Value] {
        items(&self.report["findings"])
    }

    /// The codes of the errors, in order.
    pub fn errors(&self) -> Vec<&str> {
        let errors = self.findings().iter().filter(|finding| finding["severity"] == "error");
        errors.filter_map(|finding| finding["code"].as_str()).collect()
    }

    /// The first finding with this severity and code, as in `error no-service`, that has all `words`.
    pub fn find(&self, kind: &str, words: &[&str]) -> Result<&Value> {
        let is_it = |finding: &&Value| {
            kind.split_once(' ') == finding["severity"].as_str().zip(finding["code"].as_str())
                && words.iter().all(|words| finding.to_string().contains(words))
        };
        self.findings()
            .iter()
            .find(is_it)
            .with_context(|| format!("no {kind} says {words:?}: {self}"))
    }

    /// Whether any finding has this code.
    pub fn has(&self, code: &str) -> bool {
        self.findings().iter().any(|finding| finding["code"] == code)
    }
}

impl std::fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "exit code {}", self.code)?;
        for finding in self.findings() {
            let parts =
                ["severity", "code", "message", "blocks", "stuck"].map(|part| &finding[part]);
            write!(
                f,
                "\n{} {}",
                Value::from_iter(parts.map(Value::clone)),
                finding["fix"]["advice"]
            )?;
        }
        write!(f, "\n{}\n{}", self.report["notSeen"], self.report["notTested"])
    }
}
