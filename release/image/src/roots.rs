//! The CAs that go into the image.

use anyhow::{Result, ensure};
use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;

/// Fails unless `evenkeel` will read each block of `pem` as a certificate. It skips any other in
/// silence, and a key must never be shipped.
pub fn check_roots(pem: &[u8]) -> Result<()> {
    let blocks = String::from_utf8_lossy(pem).matches("-----BEGIN ").count();
    let certificates = CertificateDer::pem_slice_iter(pem).flatten().count();
    ensure!(blocks > 0, "it has no certificate in PEM. Convert one in DER or in UTF-16 first");
    ensure!(
        certificates == blocks,
        "only {certificates} of its {blocks} PEM blocks can be read as certificates. Remove any \
         key, and anything before a BEGIN on its line, such as spaces or a byte order mark"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOT: &str = "-----BEGIN CERTIFICATE-----\nMAA=\n-----END CERTIFICATE-----\n";

    #[test]
    fn roots_are_read_whole_or_refused() {
        let two = format!("# A comment\n{ROOT}\n{ROOT}");
        for whole in [&two, &two.replace('\n', "\r\n"), two.trim_end()] {
            check_roots(whole.as_bytes()).unwrap();
        }
        let key = ROOT.replace("CERTIFICATE", "PRIVATE KEY");
        for (pem, cause) in [
            (String::new(), "no certificate"),
            (format!("\u{feff}{ROOT}{ROOT}"), "only 1 of its 2"),
            (format!("{ROOT}{key}"), "only 1 of its 2"),
            (format!("{ROOT}{}", &ROOT[..30]), "only 1 of its 2"),
        ] {
            let error = check_roots(pem.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(cause), "{pem}: {error}");
        }
    }
}
