//! Random disturbances of the example on real pods, under load that never retries.

mod resident;
mod upset;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use evenkeel_cluster::load::{Load, Pace};
use evenkeel_core::text::parse_duration;
use evenkeel_e2e::stage::SECRET;
use evenkeel_e2e::{on_node, traffic};

use self::resident::Resident;
use self::upset::Upset;

/// Bounds the load, however slow the machine.
const LONGEST: Duration = Duration::from_secs(6 * 3600);

#[derive(clap::Args)]
pub struct Soak {
    /// Go on for at least this long.
    #[arg(long, default_value = "20m", value_parser = parse_duration)]
    time: Duration,
    /// And for at least this many calls.
    #[arg(long, default_value_t = 200_000)]
    calls: u64,
    /// Chooses the disturbances. It is random unless given, and always printed.
    #[arg(long)]
    seed: Option<u64>,
}

impl Soak {
    pub async fn run(self) -> Result<()> {
        let seed = self.seed.unwrap_or_else(|| fastrand::u32(..).into());
        println!("seed {seed}");
        let [program] = crate::build::programs(["evenkeel-e2e"])?;
        let mut node = on_node::install(&program, 2).await?;
        let resident = Resident::start(&mut node).await?;
        let witness =
            || node.metric("apiserver_admission_webhook_rejection_count", "calling_webhook_error");
        let rejected = witness().await?;

        let pace = Pace { max_calls: 100_000_000, max_time: LONGEST, ..Pace::flat_out(8) };
        let (load, begun) =
            (Load::start(&[node.config()], traffic::samples(), pace)?, Instant::now());
        let (progress, counts) = (load.progress(), RefCell::new(BTreeMap::<Upset, u32>::new()));
        let is_enough = || {
            let tally = progress.borrow();
            let is_due = begun.elapsed() >= self.time && tally.sent >= self.calls;
            is_due || tally.failed() > 0 || begun.elapsed() >= LONGEST
        };
        // Two lanes, so that each kind of change to trust meets each kind of change to the pods.
        let lane = async |upsets: &[Upset], mut random: fastrand::Rng| {
            let mut backups = Vec::new();
            while !is_enough() {
                // The other lane may have just deleted it.
                backups.extend(node.get(SECRET).await);
                let upset = upsets[random.usize(..upsets.len())];
                eprintln!(
                    "{:.0?}: {upset:?}, after {} calls",
                    begun.elapsed(),
                    progress.borrow().sent
                );
                upset.cause(&node, &program, &backups, &mut random).await?;
                *counts.borrow_mut().entry(upset).or_default() += 1;
                tokio::time::sleep(Duration::from_millis(random.u64(..8000))).await;
            }
            anyhow::Ok(())
        };
        let (mut random, over) = (fastrand::Rng::with_seed(seed), Cell::new(false));
        let (for_pods, for_trust) = (random.fork(), random.fork());
        let upsets = async {
            tokio::try_join!(lane(&Upset::OF_PODS, for_pods), lane(&Upset::OF_TRUST, for_trust))?;
            over.set(true);
            anyhow::Ok(())
        };
        let ended = tokio::try_join!(upsets, resident.press(&node, || over.get()));

        let tally = load.stop().await;
        println!("{:.0?} with {:?}\n{tally}", begun.elapsed(), counts.borrow());
        let ((), usage) = ended?;
        println!("{usage}");
        ensure!(tally.failed() == 0 && !tally.ended_early, "calls failed, or too few were sent");
        ensure!(witness().await? == rejected, "the API server counted failed calls");
        usage.check_flat()
    }
}
