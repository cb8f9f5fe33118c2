//! Reads the API server's own counts.

use anyhow::{Context, Result};
use evenkeel_diagnose::Counts;
use futures::{AsyncBufReadExt, TryStreamExt};
use kube::Client;

use crate::api::{api_error, in_time};

/// `/metrics` comes to tens of megabytes in a large cluster, so it is read a line at a time.
pub(crate) async fn read(client: &Client) -> Result<Counts> {
    let reading = async {
        let request = http::Request::get("/metrics").body(Vec::new());
        let body = client.request_stream(request.map_err(kube::Error::HttpError)?).await?;
        let mut lines = std::pin::pin!(body.lines());
        let mut counts = Counts::default();
        while let Some(line) = lines.try_next().await.map_err(kube::Error::ReadEvents)? {
            counts.read_line(&line);
        }
        Ok(counts)
    };
    in_time(reading).await.map_err(api_error).context("cannot read the API server's counts")
}
