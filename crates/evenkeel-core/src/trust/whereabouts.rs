//! Which of the certificates in an application's Secrets is the one that it serves.
//!
//! Its handshake shows that once. From then on the place is followed, and not the handshake, since
//! the application learns of a new certificate through a volume, up to 90 s after the bundles do.

use std::collections::BTreeMap;

use super::issued::{Issued, IssuedError};
use super::secret::Data;
use crate::pki::{Bundle, Certificate, PrivateKey};

/// What is known so far of where an application keeps its certificate.
#[derive(Debug, Default)]
pub struct Whereabouts(Option<Place>);

#[derive(Debug)]
struct Place {
    secret: String,
    /// The leaf's key in the Secret, unless that holds only its CA.
    leaf: Option<String>,
}

/// What one Secret yields.
#[derive(Debug)]
pub struct Found<'a> {
    /// Its name.
    pub secret: &'a str,
    /// What there is to serve in it.
    pub issued: Result<Issued, IssuedError>,
}

impl Whereabouts {
    /// Reads the right one of `secrets`, which are by name, if it is among them.
    pub fn find<'a>(
        &mut self,
        secrets: &'a BTreeMap<String, Data>,
        presented: Option<&Certificate>,
    ) -> Option<Found<'a>> {
        if let Some(presented) = presented {
            self.0 = (holding(secrets, |it| it == presented))
                .or(self.0.take())
                .or_else(|| signing(secrets, presented));
        }
        if let Some(Place { secret, leaf }) = &self.0 {
            let (secret, data) = secrets.get_key_value(secret)?;
            return Some(Found { secret, issued: Issued::read_preferring(data, leaf.as_deref()) });
        }
        // The application is a step behind its Secret, or ahead of it.
        let each =
            secrets.iter().map(|(secret, data)| Found { secret, issued: Issued::read(data) });
        each.min_by_key(|found| match &found.issued {
            Ok(Issued { chain: Some(_), .. }) => 0,
            Ok(_) => 1,
            Err(_) => 2,
        })
    }
}

fn signing(secrets: &BTreeMap<String, Data>, leaf: &Certificate) -> Option<Place> {
    holding(secrets, |ca| leaf.is_signed_by(ca)).map(|place| Place { leaf: None, ..place })
}

/// The place of a certificate that `is_it`, and has its key beside it.
fn holding(
    secrets: &BTreeMap<String, Data>,
    is_it: impl Fn(&Certificate) -> bool,
) -> Option<Place> {
    for (secret, data) in secrets {
        let keys = Vec::from_iter(data.values().flat_map(|pem| PrivateKey::from_pem(pem)));
        for (name, pem) in data {
            if let Some(first) = Bundle::from_pem(pem).first()
                && is_it(first)
                && keys.iter().any(|key| key.belongs_to(first))
            {
                return Some(Place { secret: secret.clone(), leaf: Some(name.clone()) });
            }
        }
    }
    None
}
