//! `evenkeel ls`.

mod cells;
mod page;
mod table;

use std::time::Duration;

use anyhow::{Result, ensure};
use evenkeel_admission::listing::{Listing, Protection, Row};
use evenkeel_cluster::list::Lister;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::connection::Connection;
use crate::flags::Reach;
use crate::fleet::{Contexts, Survey};
use crate::health::Health;
use crate::output::counted;
use crate::{doctor, flags, output};

#[derive(Debug, clap::Args)]
#[command(mut_arg("timeout", |timeout| timeout.default_value(HANDSHAKE)))]
pub(crate) struct Ls {
    /// How to print the result. A page also has the doctor's findings.
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
    /// List again and again, until interrupted.
    #[arg(long, short)]
    watch: bool,
    /// The pause between two lists.
    #[arg(long, default_value = "10s", value_parser = flags::duration, value_name = "DURATION", requires = "watch")]
    interval: Duration,
    #[command(flatten)]
    contexts: Contexts,
    #[command(flatten)]
    reach: Reach,
}

/// A server that hangs must not hold up a list for long.
const HANDSHAKE: &str = "2s";

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Wide,
    Json,
    Html,
}

impl Ls {
    pub async fn execute(self, connection: &Connection) -> Result<Health> {
        ensure!(
            !self.watch || self.output != Format::Html,
            "a page is written once: leave out --watch"
        );
        if connection.namespace().is_some() {
            output::aside("webhooks are in no namespace, so -n leaves none out");
        }
        if let Some(fleet) = self.contexts.fleet(connection)? {
            ensure!(
                !self.watch && self.output != Format::Html,
                "--watch and a page are for one cluster: name one context"
            );
            let is_json = self.output == Format::Json;
            return fleet.survey(self, is_json).await;
        }
        let config = connection.config().await?;
        let lister = Lister::new(&config, self.reach.options())?;
        if self.watch {
            let show = |listing| {
                if self.output != Format::Json {
                    output::clear_screen()?;
                }
                self.print(&listing)?;
                Ok(output::has_a_reader())
            };
            lister.watch(self.interval, show).await?;
            return Ok(Health::Well);
        }
        let listing = lister.list().await?;
        if self.output == Format::Html {
            let mut reach = self.reach.options();
            reach.timeout = reach.timeout.max(Reach::by_default()?.options().timeout);
            // After the list, whose counts would otherwise have the doctor's own calls.
            let look = doctor::look_by_default(&config, reach).await?;
            let page = page::render(
                &connection.context_name(),
                &listing,
                &look.report,
                &look.seen.not_seen,
                Timestamp::now(),
            );
            output::verbatim(&page)?;
        } else {
            self.print(&listing)?;
        }
        Ok(Health::Well)
    }
}

impl Survey for Ls {
    type Found = Listing;

    async fn look(&self, connection: &Connection) -> Result<Listing> {
        Lister::new(&connection.config().await?, self.reach.options())?.list().await
    }

    fn print(&self, listing: &Listing) -> std::io::Result<()> {
        match self.output {
            Format::Json => output::json(listing),
            format => table::print(listing, format == Format::Wide, Timestamp::now()),
        }
    }

    fn json(&self, listing: &Listing) -> Value {
        json!(listing)
    }

    fn summary(&self, listing: &Listing) -> Result<(Health, String)> {
        let webhooks = Vec::from_iter(listing.rows.iter().filter(|row| !row.role.is_a_policy()));
        let count = |holds: fn(&Row) -> bool| webhooks.iter().filter(|row| holds(row)).count();
        let summary = format!(
            "{}, {} down, {} with evenkeel{}",
            counted(webhooks.len(), "webhook"),
            count(Row::is_down),
            count(|row| row.evenkeel.as_ref().is_some_and(Protection::has_only_replicas)),
            if listing.not_seen.is_empty() { "" } else { ", and not all was seen" }
        );
        Ok((Health::Well, summary))
    }
}
