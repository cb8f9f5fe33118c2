//! Finds out whether OLM runs the program, and behind which Service.

use std::{env, fs};

use evenkeel_core::install::container::OLM_SERVICE;
use evenkeel_core::pki::Bundle;
use evenkeel_core::spec::CertificateSource;

use crate::error::Error;

/// OLM sets this in every container of an operator.
const OLM_VARIABLE: &str = "OPERATOR_CONDITION_NAME";
/// OLM mounts this in every container of a Deployment that the CSV gives a webhook.
const OLM_CERTIFICATE: &str = "/apiserver.local.config/certificates/apiserver.crt";

/// A generated bundle names the Service. In a CSV that was written by hand, OLM's certificate does,
/// unless the program has chosen its `certificates` itself.
pub(crate) fn service(certificates: &CertificateSource) -> Result<Option<String>, Error> {
    if let Some(name) = env::var_os(OLM_SERVICE).filter(|name| !name.is_empty()) {
        let not_text = |_| Error::Setting(format!("{OLM_SERVICE} is not UTF-8"));
        return name.into_string().map(Some).map_err(not_text);
    }
    if *certificates != CertificateSource::default() || env::var_os(OLM_VARIABLE).is_none() {
        return Ok(None);
    }
    let mounted = Bundle::from_pem(&fs::read(OLM_CERTIFICATE).unwrap_or_default());
    let host = mounted.first().and_then(|leaf| leaf.hosts().next());
    Ok(host.and_then(|host| host.split('.').next().map(str::to_owned)))
}
