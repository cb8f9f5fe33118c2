//! `evenkeel audit`.

use std::io;

use anyhow::{Result, ensure};
use evenkeel_admission::audit::{Gap, Incomplete, Part, PartKind, Refused, Report};
use evenkeel_cluster::audit;
use evenkeel_cluster::audit::{DEFAULT_RATE, Tick};
use evenkeel_core::text::{listed, one_line};

use crate::connection::Connection;
use crate::flags::Writer;
use crate::health::Health;
use crate::output;
use crate::output::{Output, Tone, counted};
use crate::report::row;
use crate::terminal::Ticker;

/// How many of a list a line names.
const NAMED: usize = 5;

/// How many reasons for a gap are printed.
const MOST_GAPS: usize = 20;

#[derive(Debug, clap::Args)]
pub(crate) struct Audit {
    /// Only the pods and objects with these labels. With no -n, those of every namespace are audited.
    #[arg(long, short = 'l', value_name = "SELECTOR")]
    selector: Option<String>,
    /// How many dry runs to make a second, at most.
    #[arg(long, default_value_t = DEFAULT_RATE, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rate: u32,
    /// Leave out the stored objects of other kinds.
    #[arg(long)]
    pods_only: bool,
    #[command(flatten)]
    writer: Writer,
    /// How to print the result.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

impl Audit {
    pub async fn execute(self, connection: &Connection) -> Result<Health> {
        let Self { selector, rate, pods_only, writer, output } = self;
        let config = connection.config().await?;
        let namespace = connection.namespace().map(Into::into);
        let audit = audit::Audit { namespace, selector, rate, pods_only };
        let ticker = Ticker::default();
        let show = |Tick { what, done, total }: Tick<'_>| match (one_line(what, 40), total) {
            (what, Some(total)) => ticker.show(format_args!("checking {what}: {done} of {total}")),
            (what, None) => ticker.show(format_args!("reading {what}: {done}")),
        };
        let mut report = audit.run(&config, &writer.config(&config), &show).await?;
        ticker.clear();
        let commands = report.incomplete.iter_mut().filter_map(|it| it.restart.command.as_mut());
        commands.for_each(|command| command.aim(&connection.kubectl_flags()));
        match output {
            Output::Text => print(&report)?,
            Output::Json => output::json(&report)?,
        }
        if report.has_findings() {
            return Ok(Health::Faulty);
        }
        ensure!(report.not_seen.is_empty(), "nothing was found, but not everything was seen");
        Ok(Health::Well)
    }
}

fn print(report: &Report) -> io::Result<()> {
    report.incomplete.iter().try_for_each(print_incomplete)?;
    report.refused.iter().try_for_each(print_refused)?;
    output::line(format_args!(
        "checked {} and {}: {} incomplete, {} refused",
        counted(report.pods_checked, "pod"),
        counted(report.objects_checked, "other object"),
        report.incomplete.iter().map(|it| it.pods.len()).sum::<usize>(),
        report.refused.len(),
    ))?;
    print_gaps("not seen", &report.not_seen)?;
    print_gaps("not tested", &report.not_tested)
}

fn print_incomplete(found: &Incomplete) -> io::Result<()> {
    let Incomplete { namespace, owner, pods, lacks, restart } = found;
    output::headline(Tone::Bad, "incomplete", format_args!("{owner} in {namespace}"))?;
    row("pods", &listed(pods, NAMED))?;
    let each = lacks.chunk_by(|one, next| one.kind == next.kind && one.container == next.container);
    each.take(NAMED).try_for_each(|alike| row("lack", &in_words(alike)))?;
    row("restart", &restart.command.as_ref().map(ToString::to_string).unwrap_or_default())?;
    restart.cautions.iter().try_for_each(|caution| row("caution", caution))?;
    output::line("")
}

/// Parts of one kind, in one container.
fn in_words(alike: &[Part]) -> String {
    let Some(Part { kind, container, .. }) = alike.first() else { return String::new() };
    let plural = if alike.len() == 1 { "" } else { "s" };
    let noun = match kind {
        PartKind::Container => format!("container{plural}"),
        PartKind::Volume => format!("volume{plural}"),
        PartKind::Variable => format!("variable{plural}"),
        PartKind::VariablesFrom => "the variables from".into(),
    };
    let place = container.as_ref().map(|it| format!(" in {it}")).unwrap_or_default();
    format!("{noun} {}{place}", listed(alike.iter().map(|part| &part.name), NAMED))
}

fn print_refused(Refused { namespace, object, write, message }: &Refused) -> io::Result<()> {
    let place = namespace.as_ref().map(|it| format!(" in {it}")).unwrap_or_default();
    output::headline(Tone::Bad, "refused", format_args!("{object}{place}"))?;
    let what = match *write {
        "update" => "an update that changes nothing",
        "create" => {
            "creating it again. A webhook that refuses duplicates may mean this very object"
        }
        _ => "a new pod. Mend that before any restart, since a pod that goes may not come back",
    };
    row("write", what)?;
    row("because", &one_line(message, 2000))?;
    output::line("")
}

fn print_gaps(label: &str, gaps: &[Gap]) -> io::Result<()> {
    for Gap { reason, objects } in gaps.iter().take(MOST_GAPS) {
        let reason = one_line(reason, 2000);
        if objects.is_empty() {
            output::line(format_args!("{label}: {reason}"))?;
        } else {
            output::line(format_args!("{label}: {}: {reason}", listed(objects, NAMED)))?;
        }
    }
    if gaps.len() > MOST_GAPS {
        output::line(format_args!(
            "{label}: {} more, which -o json lists",
            gaps.len() - MOST_GAPS
        ))?;
    }
    Ok(())
}
