//! Reads the API server's own counts.

use anyhow::{Context, Result};
use evenkeel_diagnose::Counts;
use futures::{AsyncBufReadExt, TryStreamExt};
use kube::Client;

use crate::api::{api_error, in_time};

/// Tells what the API server has counted between two of a writer's requests.
pub(crate) struct Witness {
    client: Client,
    last: Option<Counts>,
}

impl Witness {
    /// It reads through the `writer`, whose one connection stays with one API server behind a load
    /// balancer. A writer that impersonates someone may not read the counts, so then `reader` does.
    pub fn new(reader: &Client, writer: &Client, impersonates: bool) -> Self {
        Self { client: if impersonates { reader } else { writer }.clone(), last: None }
    }

    /// What has been counted since the last call, if both readings came from one API server.
    pub async fn rise(&mut self) -> Option<Counts> {
        let earlier = std::mem::replace(&mut self.last, read(&self.client).await.ok());
        self.last.as_ref()?.since(&earlier?)
    }
}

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
