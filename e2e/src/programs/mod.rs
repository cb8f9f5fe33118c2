//! Programs that run as pods.

pub mod fragile;
pub mod gadget;
pub mod mock;
pub mod naive;
mod next_release;
pub mod ordinary;
pub mod variant;

/// Serves `webhooks` until SIGTERM.
pub async fn serve(webhooks: evenkeel::Webhooks) -> anyhow::Result<()> {
    widget_operator::init_logging();
    Ok(webhooks.bind(kube::Client::try_default().await?).await?.run_until_signal().await?)
}
