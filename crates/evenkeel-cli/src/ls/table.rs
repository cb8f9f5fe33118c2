//! Prints the rows as a table that fits the terminal.

use std::collections::BTreeSet;
use std::io;

use evenkeel_admission::Role;
use evenkeel_admission::listing::{Listing, Row};
use evenkeel_core::text::{listed, one_line};
use jiff::Timestamp;

use super::cells;
use super::cells::Cell;
use crate::output;

/// Below this many columns, a type is a letter, and the versions go under the table.
const ROOMY: usize = 120;

/// What the name and the resources are cut down to at most.
const NARROWEST: usize = 8;

struct Column {
    title: &'static str,
    cells: Vec<Cell>,
    width: usize,
}

pub(super) fn print(listing: &Listing, is_wide: bool, now: Timestamp) -> io::Result<()> {
    let rows = &listing.rows;
    if rows.is_empty() {
        let seen = if listing.not_seen.is_empty() { "are" } else { "were seen" };
        output::line(format_args!(
            "No webhooks and no admission policies {seen} in this cluster."
        ))?;
    } else {
        let limit = output::columns().filter(|_| !is_wide);
        let is_tight = limit.is_some_and(|limit| limit < ROOMY);
        let mut columns = if is_wide { wide(rows, now) } else { usual(rows, is_tight, now) };
        let gap = if is_tight { 1 } else { 2 };
        if let Some(limit) = limit {
            fit(&mut columns, limit, gap);
        }
        print_columns(&columns, gap)?;
        output::line("")?;
        if is_tight {
            legend(rows).iter().try_for_each(output::line)?;
        }
        cells::notes(listing, now).iter().try_for_each(output::line)?;
    }
    listing.not_seen.iter().try_for_each(|it| output::line(format_args!("not seen: {it}")))
}

fn column(rows: &[Row], title: &'static str, cell: impl Fn(&Row) -> Cell) -> Column {
    let cells = Vec::from_iter(rows.iter().map(cell));
    let width =
        cells.iter().map(|cell| cell.text.chars().count()).max().unwrap_or(0).max(title.len());
    Column { title, cells, width }
}

fn usual(rows: &[Row], is_tight: bool, now: Timestamp) -> Vec<Column> {
    let covers = |row: &Row| match cells::resources(row)[..] {
        _ if !row.in_force => Cell::plain("nothing"),
        [only] => Cell::plain(only),
        [first, ref more @ ..] if is_tight || more.concat().len() + first.len() > 30 => {
            Cell::plain(format!("{first}+{}", more.len()))
        }
        ref all => Cell::plain(all.join(",")),
    };
    vec![
        column(rows, "NAME", |row| Cell::plain(&row.name)),
        if is_tight {
            column(rows, "T", |row| Cell::plain(letter(row.role)))
        } else {
            column(rows, "TYPE", |row| Cell::plain(row.role))
        },
        column(rows, "COVERS", covers),
        column(rows, "FAILS", cells::fails),
        column(rows, if is_tight { "UP" } else { "READY" }, cells::ready),
        column(rows, "CERT", |row| cells::certificate(row, now)),
        column(rows, "CALLS", cells::calls),
        column(rows, "MEAN", cells::mean),
        column(rows, if is_tight { "DENY" } else { "DENIED" }, cells::denied),
        column(rows, if is_tight { "FAIL" } else { "FAILED" }, cells::failed),
        if is_tight {
            column(rows, "KEEL", cells::mode)
        } else {
            column(rows, "EVENKEEL", cells::mode_and_version)
        },
    ]
}

fn wide(rows: &[Row], now: Timestamp) -> Vec<Column> {
    let joined = |items: Vec<&str>, between| {
        Cell::known(Some(items.join(between)).filter(|it| !it.is_empty()))
    };
    vec![
        column(rows, "NAME", |row| Cell::plain(&row.name)),
        column(rows, "TYPE", |row| Cell::plain(row.role)),
        column(rows, "FAILS", cells::fails),
        column(rows, "TIMEOUT", |row| Cell::known(row.timeout_seconds.map(|it| format!("{it}s")))),
        column(rows, "READY", cells::ready),
        column(rows, "CERT", |row| cells::certificate(row, now)),
        column(rows, "CALLS", cells::calls),
        column(rows, "MEAN", cells::mean),
        column(rows, "P99", cells::p99),
        column(rows, "TOTAL", cells::total),
        column(rows, "DENIED", cells::denied),
        column(rows, "FAILED-CLOSED", cells::failed_closed),
        column(rows, "FAILED-OPEN", cells::failed_open),
        column(rows, "EVENKEEL", cells::mode_and_version),
        column(rows, "SIDECAR", |row| {
            Cell::known(row.evenkeel.as_ref().and_then(|it| it.image.as_ref()))
        }),
        column(rows, "SERVER", |row| Cell::known(row.server.as_ref())),
        column(rows, "IN", |row| Cell::known(row.object.split_once('/').map(|(_, name)| name))),
        column(rows, "OPERATIONS", |row| {
            joined(row.operations.iter().map(String::as_str).collect(), ",")
        }),
        column(rows, "COVERS", |row| {
            let resources = Vec::from_iter(row.resources.iter().map(String::as_str));
            let limits = row.limited_by.iter().map(|it| format!("; {it}"));
            Cell::plain(joined(resources, ",").text + &String::from_iter(limits))
        }),
    ]
}

/// Narrows the names and the resources, until a line has `limit` characters. A name gets twice the room.
fn fit(columns: &mut [Column], limit: usize, gap: usize) {
    let width = columns.iter().map(|column| column.width + gap).sum::<usize>() - gap;
    let [name, _, covers, ..] = columns else { return };
    for _ in limit..width {
        let wider = if covers.width > NARROWEST && covers.width * 2 > name.width {
            &mut *covers
        } else {
            &mut *name
        };
        wider.width -= usize::from(wider.width > NARROWEST);
    }
}

fn print_columns(columns: &[Column], gap: usize) -> io::Result<()> {
    let padded = |column: &Column, text: &str| {
        format!("{:width$}", shortened(text, column.width), width = column.width + gap)
    };
    output::parts(columns.iter().map(|column| (None, padded(column, column.title))))?;
    (0..columns[0].cells.len()).try_for_each(|at| {
        output::parts(columns.iter().flat_map(|column| {
            let (text, tone) = (padded(column, &column.cells[at].text), column.cells[at].tone);
            let (words, space) = text.split_at(text.trim_end().len());
            [(tone, words.to_owned()), (None, space.to_owned())]
        }))
    })
}

/// Keeps the `+2` that counts further resources.
fn shortened(text: &str, width: usize) -> String {
    let (start, count) = text.split_at(text.rfind('+').unwrap_or(text.len()));
    one_line(&(one_line(start, width.saturating_sub(count.len())) + count), width)
}

fn letter(role: Role) -> char {
    match role {
        Role::Mutating => 'M',
        Role::Validating => 'V',
        Role::Conversion => 'C',
        Role::MutatingPolicy | Role::ValidatingPolicy => 'P',
    }
}

fn legend(rows: &[Row]) -> Vec<String> {
    let versions = BTreeSet::from_iter(rows.iter().filter_map(cells::version));
    let mut lines =
        vec!["T: Mutating, Validating, Conversion or Policy. -o wide shows more.".to_owned()];
    if !versions.is_empty() {
        lines.push(format!("KEEL: evenkeel's mode. Its replicas run {}.", listed(versions, 4)));
    }
    lines
}
