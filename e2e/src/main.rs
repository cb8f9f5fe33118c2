//! The demo, the measurements, and the programs that run as pods in them and in the tests.

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use evenkeel_e2e::programs::{fragile, gadget, mock, naive, ordinary, variant};
use evenkeel_e2e::stage::NAME;
use evenkeel_e2e::{demo, measure, policies, programs};

#[derive(Parser)]
enum Program {
    /// Put the example and a naive server through an install, an upgrade and a rotation.
    Demo,
    /// Take one of the measurements in the docs.
    #[command(subcommand)]
    Measure(measure::Measure),
    /// The example, as it ships.
    #[command(subcommand)]
    WidgetOperator(widget_operator::Command),
    /// The example of a policy engine, as it ships.
    #[command(subcommand)]
    PolicyEngine(policy_engine::Command),
    /// A later release of that, with one more webhook.
    #[command(subcommand)]
    NextPolicyEngine(policy_engine::Command),
    /// The evenkeel command, as it ships.
    Evenkeel(Box<evenkeel_cli::Cli>),
    /// The example, changed for one test.
    Variant(variant::Variant),
    /// The example's webhooks, written the way that goes wrong.
    Naive(naive::Naive),
    /// A webhook server whose paths each have a fault, or none.
    Mock(mock::Mock),
    /// An application that ends on a review that the API server could not have sent.
    Fragile(fragile::Fragile),
    /// A webhook server as most projects have one.
    Ordinary(ordinary::Ordinary),
    /// Only take time, as an init container that stands for a slow start.
    Sleep {
        /// How long.
        seconds: u64,
    },
    /// An operator whose CRD changes its versions.
    Gadget {
        /// Which release of it.
        release: gadget::Release,
    },
    /// An operator whose CRD has three versions.
    Routes {
        /// The storage version.
        storage: String,
    },
}

fn main() -> anyhow::Result<ExitCode> {
    match Program::parse() {
        Program::Demo => run(demo::run(&std::env::current_exe()?)),
        Program::Measure(measure) => run(measure.run(&std::env::current_exe()?)),
        Program::WidgetOperator(command) => run(command.execute()),
        Program::PolicyEngine(command) => run(command.execute(policy_engine::webhooks())),
        Program::NextPolicyEngine(command) => run(command.execute(policies::next_release())),
        Program::Evenkeel(cli) => Ok(cli.run()),
        Program::Variant(variant) => run(variant.run()),
        Program::Naive(naive) => run(naive.run()),
        Program::Mock(mock) => run(mock.run()),
        Program::Fragile(fragile) => run(fragile.run()),
        Program::Ordinary(ordinary) => run(ordinary.run()),
        Program::Sleep { seconds } => {
            std::thread::sleep(Duration::from_secs(seconds));
            Ok(ExitCode::SUCCESS)
        }
        Program::Gadget { release } => run(programs::serve(release.webhooks())),
        Program::Routes { storage } => {
            run(programs::serve(evenkeel_model::webhooks(NAME, &storage)))
        }
    }
}

fn run(program: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<ExitCode> {
    tokio::runtime::Runtime::new()?.block_on(program).map(|()| ExitCode::SUCCESS)
}
