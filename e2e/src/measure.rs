//! x
/// x
pub async fn run(_: &std::path::Path) -> anyhow::Result<()> {
    Ok(())
}
