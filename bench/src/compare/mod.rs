//! One run of evenkeel, the Go stack and the floor, on one machine.

mod availability;
mod burst;
mod chart;
mod contender;
mod cost;
mod cpu_limit;
mod effort;
mod results;
mod size;
mod writes;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use self::contender::Field;
use self::effort::Effort;
use self::results::Results;

#[derive(clap::Args)]
pub struct Compare {
    /// Print JSON, which has the tables too.
    #[arg(long)]
    json: bool,
    /// Also drill both stacks on real pods. It needs root, and takes ten minutes.
    #[arg(long)]
    availability: bool,
    /// Draw the main measures into this SVG file.
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Measure only the CPU and the memory of calls, which takes three minutes.
    #[arg(long, conflicts_with_all = ["availability", "burst"])]
    calls: bool,
    /// Also send 500 pod creations at once to each stack, under a CPU limit. It needs root.
    #[arg(long)]
    burst: bool,
    /// Run everything once and small, to see that it works. The figures mean nothing.
    #[arg(long)]
    quick: bool,
}

impl Compare {
    pub async fn run(self) -> Result<()> {
        let effort = match self.quick {
            true => Effort { rounds: 1, span: Duration::from_millis(200), shrink: 100 },
            false => Effort { rounds: 5, span: Duration::from_secs(1), shrink: 1 },
        };
        let mut results = Results::default();
        let field = Field::start().await?;
        cost::per_call(&field, effort, &mut results).await?;
        if !self.calls {
            cost::latency(&field, effort, &mut results).await?;
            size::list(&field, effort, &mut results).await?;
            size::fresh_processes(&field, effort, &mut results).await?;
            writes::of_the_stacks(&field, effort, &mut results).await?;
            field.stop_our_replicas().await?;
            cost::of_the_sidecar(&field, effort, &mut results).await?;
            writes::of_the_sidecar(&field, effort, &mut results).await?;
        }
        let mut bursts = None;
        if self.burst {
            field.stop_the_stacks().await?;
            bursts = Some(burst::of_each(&field, effort).await?);
        }
        let kubernetes = field.peer.stage.get("/version").await?["gitVersion"].take();
        drop(field);
        let availability = match self.availability {
            true => Some(availability::drill_both(self.quick).await?),
            false => None,
        };

        if let Some(file) = &self.chart {
            std::fs::write(file, chart::draw(&results))?;
        }
        let setup =
            format!("{}; Kubernetes {}", results::setup(), kubernetes.as_str().unwrap_or_default());
        if self.json {
            let mut report = results.to_json();
            (report["setup"], report["availability"]) = (setup.into(), json!(availability));
            report["burst"] = json!(bursts);
            report["tables"] = results.to_tables().into();
            println!("{report:#}");
        } else {
            println!("{setup}\n\n{}", results.to_tables());
            bursts.iter().for_each(|rows| println!("{}", burst::to_table(rows)));
            availability.iter().for_each(|rows| println!("{}", availability::to_table(rows)));
        }
        Ok(())
    }
}
