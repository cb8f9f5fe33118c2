//! What one call costs.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;

use super::contender::Field;
use super::effort::Effort;
use super::results::{Results, percentile};
use crate::server::Server;
use crate::workload::{Workload, pod};

/// For CPU and memory. Latency is of one connection, so that no call waits for another.
const CONNECTIONS: usize = 8;

/// How often the servers alternate in a round of the sidecar's, so that a drift in the machine's
/// speed falls on them all alike.
const TURNS: u32 = 20;

/// Each with its key and its name.
fn workloads() -> [(&'static str, &'static str, Workload); 9] {
    let (validation, mutation) = (|| Workload::validation(pod(0)), || Workload::mutation(pod(0)));
    [
        ("validate", "validation of a 6 KB Pod", validation()),
        ("mutate", "mutation of it", mutation()),
        ("convert", "conversion of one object", Workload::conversion(1)),
        ("update", "validation of an update", Workload::update(pod(0), "checkout")),
        ("idleMutate", "mutation that changes nothing", Workload::idle_mutation(pod(0))),
        (
            "leanValidate",
            "validation without `managedFields`",
            validation().without_managed_fields(),
        ),
        ("leanMutate", "mutation without `managedFields`", mutation().without_managed_fields()),
        ("lazyValidate", "validation that decodes a few fields", validation().lazily()),
        ("lazyMutate", "mutation that decodes a few fields", mutation().lazily()),
    ]
}

pub async fn per_call(field: &Field, effort: Effort, results: &mut Results) -> Result<()> {
    let workloads = workloads();
    for server in field.servers() {
        let loose = || Workload::denial(pod(0));
        let moved = Workload::update(pod(0), "another");
        for denial in [loose(), loose().lazily(), loose().without_managed_fields(), moved] {
            denial.send(&mut server.dialer.connect().await?, server.side).await?;
        }
        for (.., workload) in &workloads {
            press(server, workload, CONNECTIONS, effort.span / 4).await?;
        }
    }
    for round in 1..=effort.rounds {
        eprintln!("CPU per call, round {round} of {}", effort.rounds);
        let mut measured = BTreeMap::new();
        for (key, what, workload) in &workloads {
            for server in field.servers() {
                // Two measures of the same call would differ by chance, and so would their ratios.
                let call = (server.pod.pid(), workload.path_on(server.side), workload.body());
                let each = match measured.entry(call) {
                    Entry::Occupied(earlier) => *earlier.get(),
                    Entry::Vacant(new) => {
                        *new.insert(cpu_per_call(server, workload, effort.span).await?)
                    }
                };
                results
                    .row(&format!("{key}Cpu"), &format!("CPU per {what}"), "µs")
                    .add(server.side, each);
            }
        }
    }
    for server in field.servers() {
        let row = results.row("peakRss", "Peak resident memory under that load", "MiB");
        row.add(server.side, server.peak_rss()?);
        let row = results.row("anonymousRss", "Heap and stacks after it", "MiB");
        row.add(server.side, server.anonymous_rss()?);
    }
    Ok(())
}

pub async fn latency(field: &Field, effort: Effort, results: &mut Results) -> Result<()> {
    eprintln!("latency and handshakes");
    let (workloads, servers) =
        (workloads(), [&field.ours.server, &field.peer.server, &field.floor]);
    for _ in 0..effort.rounds {
        for (key, what, workload) in &workloads[..3] {
            for server in servers {
                let mut times = press(server, workload, 1, effort.span / 2).await?;
                for (rank, share) in [(50, 0.5), (99, 0.99)] {
                    let row = results.row(
                        &format!("{key}P{rank}"),
                        &format!("Latency of a {what}, p{rank}"),
                        "µs",
                    );
                    row.add(server.side, percentile(&mut times, share));
                }
            }
        }
        for server in servers {
            let rate = handshakes(server, &workloads[2].2, effort.span / 2).await?;
            results
                .row("handshakes", "Handshakes, each with one conversion", "per s")
                .add(server.side, rate);
        }
    }
    Ok(())
}

/// The same validation, directly, through a sidecar and through a bare relay.
pub async fn of_the_sidecar(field: &Field, effort: Effort, results: &mut Results) -> Result<()> {
    eprintln!("the sidecar");
    let workload = Workload::validation(pod(0));
    for application in [&field.peer.server, &field.floor] {
        let (sidecar, side) = (field.sidecar_for(application).await?, application.side);
        let relay = field.relay_for(application).await?;
        for _ in 0..effort.rounds {
            let [direct, through, relayed] =
                medians_in_turns([application, &sidecar, &relay], &workload, effort.span).await?;
            results.sidecar_row("directP50", "A direct validation, p50", "µs").add(side, direct);
            results.sidecar_row("throughP50", "Through the sidecar, p50", "µs").add(side, through);
            results.sidecar_row("addedP50", "The sidecar adds", "µs").add(side, through - direct);
            results
                .sidecar_row("relayAddedP50", "A bare relay adds", "µs")
                .add(side, relayed - direct);
            let each = cpu_per_call(&sidecar, &workload, effort.span).await?;
            results.sidecar_row("cpu", "The sidecar's CPU per call", "µs").add(side, each);
        }
        results
            .sidecar_row("peakRss", "The sidecar's peak resident memory", "MiB")
            .add(side, sidecar.peak_rss()?);
        results
            .sidecar_row("anonymousRss", "Its heap and stacks after that", "MiB")
            .add(side, sidecar.anonymous_rss()?);
        sidecar.pod.kill();
        relay.pod.kill();
    }
    Ok(())
}

/// Each server's median latency over `span`.
async fn medians_in_turns<const N: usize>(
    servers: [&Server; N],
    workload: &Workload,
    span: Duration,
) -> Result<[f64; N]> {
    let mut times = servers.map(|_| Vec::new());
    for _ in 0..TURNS {
        for (server, times) in servers.iter().zip(&mut times) {
            times.extend(press(server, workload, 1, span / TURNS).await?);
        }
    }
    Ok(times.map(|mut times| percentile(&mut times, 0.5)))
}

async fn cpu_per_call(server: &Server, workload: &Workload, span: Duration) -> Result<f64> {
    let before = server.cpu()?;
    let calls = press(server, workload, CONNECTIONS, span).await?.len();
    Ok(micros(server.cpu()? - before) / calls as f64)
}

/// Calls back to back on each connection for `span`, and returns each call's microseconds.
async fn press(
    server: &Server,
    workload: &Workload,
    connections: usize,
    span: Duration,
) -> Result<Vec<f64>> {
    let until = Instant::now() + span;
    let each = (0..connections).map(async |_| {
        let (mut connection, mut times) = (server.dialer.connect().await?, Vec::new());
        while times.is_empty() || Instant::now() < until {
            times.push(micros(workload.send(&mut connection, server.side).await?));
        }
        anyhow::Ok(times)
    });
    Ok(try_join_all(each).await?.concat())
}

async fn handshakes(server: &Server, workload: &Workload, span: Duration) -> Result<f64> {
    let (begun, side) = (Instant::now(), server.side);
    let each = (0..CONNECTIONS).map(async |_| {
        let mut count = 0.0;
        while begun.elapsed() < span {
            workload.send(&mut server.dialer.connect().await?, side).await?;
            count += 1.0;
        }
        anyhow::Ok(count)
    });
    Ok(try_join_all(each).await?.iter().sum::<f64>() / begun.elapsed().as_secs_f64())
}

fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}
