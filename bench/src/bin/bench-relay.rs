//! The sidecar's floor: it copies bytes from one TLS connection to another, and reads no HTTP.
//!
//! Its arguments are a PEM file with the chain and the key, the application's address, and a PEM
//! file with the application's roots.

use anyhow::{Context, Result};
use evenkeel_core::pki::Bundle;
use evenkeel_e2e::direct::Dialer;
use evenkeel_e2e::programs::naive::serve_each;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let argument = |at| std::env::args().nth(at).context("give a PEM file, an address and roots");
    let pem = std::fs::read(argument(1)?)?;
    let roots = Bundle::from_pem(&std::fs::read(argument(3)?)?);
    let application = Dialer::new(argument(2)?.parse()?, &roots)?;
    let relay = async move |mut caller| {
        tokio::io::copy_bidirectional(&mut caller, &mut application.stream().await?).await?;
        Ok(())
    };
    serve_each(&pem, relay).await
}
