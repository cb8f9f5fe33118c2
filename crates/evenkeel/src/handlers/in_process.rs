//! Calls a conversion with no server between.

use std::time::Duration;

use evenkeel_versions::{Converter, Converting, Failure, Version};
use serde_json::Value;
use tokio::time::Instant;

use super::contain::contain;
use super::conversion::{Conversion, encode};

/// As long as the API server waits for a conversion.
const TIME_LIMIT: Duration = Duration::from_secs(30);

pub(crate) struct InProcess(pub Conversion);

impl InProcess {
    async fn convert_one(&self, object: &Value, to: &str) -> Result<Value, String> {
        let index_of = |version: &str| {
            let index = self.0.versions.iter().position(|known| known == version);
            index.ok_or_else(|| format!("{version:?} is not a version in {:?}", self.0))
        };
        let from = object["apiVersion"].as_str().and_then(|both| both.rsplit('/').next());
        let (from, to) = (index_of(from.unwrap_or_default())?, index_of(to)?);
        let object = encode(object).map_err(|error| error.to_string())?;
        let converted =
            contain(Instant::now() + TIME_LIMIT, self.0.convert(&object, from, to)).await;
        let converted =
            converted.map_err(|fault| fault.to_string())?.map_err(|it| it.to_string())?;
        serde_json::from_str(converted.get()).map_err(|error| error.to_string())
    }
}

impl Converter for InProcess {
    fn replicas(&self) -> Vec<String> {
        vec!["this process".into()]
    }

    fn convert<'a>(&'a self, _: usize, objects: &'a [Value], to: &'a Version) -> Converting<'a> {
        Box::pin(async move {
            let mut converted = Vec::new();
            for object in objects {
                converted.push(self.convert_one(object, &to.name).await.map_err(Failure::Refused)?);
            }
            Ok(converted)
        })
    }
}
