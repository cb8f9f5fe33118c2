//! One replica: the server, with the operator's own checks, metrics and routes, and the controller.

use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use evenkeel::k8s_openapi::api::core::v1::ConfigMap;
use evenkeel::kube::{Api, Client};

use crate::injector::{CONFIG_MAP, webhooks};
use crate::metrics::Metrics;
use crate::{controller, leader};

/// What a replica is told.
#[derive(clap::Args)]
pub struct Settings {
    /// The proxy that Pods are to use.
    #[arg(long, value_name = "URL")]
    proxy: String,
    /// This replica's name in the election.
    #[arg(long, env = "EVENKEEL_POD_NAME")]
    name: String,
}

/// Serves until SIGTERM, and returns after the drain.
pub async fn run(client: Client, Settings { proxy, name }: Settings) -> anyhow::Result<()> {
    let metrics = Metrics::default();
    let routes = Router::new().route("/namespaces/{name}", get(settings_of));
    let (scraped, checked) = (metrics.clone(), client.clone());
    let server = webhooks()
        .state(metrics.clone())
        .bind(client.clone())
        .await?
        .metrics(move || scraped.render())
        .check("look-up", Duration::from_secs(10), move || can_look_up(checked.clone()))
        .health_routes(routes.with_state(client.clone()));

    let lead = async || {
        let _shown = metrics.show_lead();
        controller::run(client.clone(), proxy.clone()).await;
    };
    let election = leader::elect(client.clone(), &name, server.handle(), lead);
    let ((), served) = tokio::join!(election, server.run_until_signal());
    Ok(served?)
}

/// A replica that is cut off from the API server would let every Pod pass, so it gives way to the others.
async fn can_look_up(client: Client) -> anyhow::Result<()> {
    Api::<ConfigMap>::default_namespaced(client).get_metadata_opt(CONFIG_MAP).await?;
    Ok(())
}

/// Says whether a namespace has its settings yet. They may hold a password, so only their names show.
async fn settings_of(
    State(client): State<Client>,
    Path(namespace): Path<String>,
) -> Result<Json<Vec<String>>, StatusCode> {
    if !namespace.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Err(StatusCode::BAD_REQUEST);
    }
    match Api::<ConfigMap>::namespaced(client, &namespace).get_opt(CONFIG_MAP).await {
        Ok(Some(settings)) => Ok(Json(settings.data.unwrap_or_default().into_keys().collect())),
        Ok(None) => Err(StatusCode::NOT_FOUND),
        Err(_) => Err(StatusCode::BAD_GATEWAY),
    }
}
