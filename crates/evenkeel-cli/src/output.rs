//! Prints results. Whatever came from a file or a cluster goes through here, and stays text.

use std::fmt::Display;
use std::io;
use std::io::{IsTerminal, Write};

use evenkeel_cluster::Progress;
use evenkeel_core::text::{ascii_json, one_line};
use serde::Serialize;

/// Long enough for any command that we print, which must not be cut.
const LONGEST_LINE: usize = 1 << 20;

/// How results are printed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Output {
    Text,
    Json,
}

/// The colour of a line's first word, on a terminal.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Tone {
    Bad = 31,
    Good = 32,
    Doubtful = 33,
}

pub(crate) fn json(value: &impl Serialize) -> io::Result<()> {
    write(&ascii_json(&serde_json::to_string_pretty(value)?))
}

pub(crate) fn line(text: impl Display) -> io::Result<()> {
    write(&one_line(&text.to_string(), LONGEST_LINE))
}

pub(crate) fn headline(tone: Tone, word: impl Display, text: impl Display) -> io::Result<()> {
    let text = one_line(&text.to_string(), LONGEST_LINE);
    write(&format!("{} {text}", painted(tone, &word.to_string())))
}

/// A line of several parts, some of which have a tone.
pub(crate) fn parts(parts: impl IntoIterator<Item = (Option<Tone>, String)>) -> io::Result<()> {
    let shown = parts.into_iter().map(|(tone, text)| {
        let text = one_line(&text, LONGEST_LINE);
        tone.map_or(text.clone(), |tone| painted(tone, &text))
    });
    write(String::from_iter(shown).trim_end())
}

/// Empties the screen, if stdout is a terminal.
pub(crate) fn clear_screen() -> io::Result<()> {
    put(format_args!("{}", if io::stdout().is_terminal() { "\x1b[H\x1b[2J" } else { "" }))
}

/// Whether stdout is still read, which only a write shows. It writes an empty line.
pub(crate) fn has_a_reader() -> bool {
    writeln!(io::stdout()).is_ok()
}

/// How wide a line may be, unless there is no limit.
pub(crate) fn columns() -> Option<usize> {
    let asked = std::env::var("COLUMNS").ok().and_then(|it| it.parse().ok()).filter(|it| *it > 0);
    asked.or_else(|| terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into()))
}

fn painted(tone: Tone, text: &str) -> String {
    let coloured =
        io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
    if coloured { format!("\x1b[1;{}m{text}\x1b[0m", tone as u8) } else { text.into() }
}

/// A file's own bytes. A terminal gets them with no control character but the line feed.
pub(crate) fn verbatim(text: &str) -> io::Result<()> {
    if io::stdout().is_terminal() {
        text.lines().try_for_each(line)
    } else {
        put(format_args!("{text}"))
    }
}

/// For what is no result.
pub(crate) fn aside(text: impl Display) {
    _ = writeln!(io::stderr(), "{}", one_line(&text.to_string(), 2000));
}

/// Prints what a task says on its way.
pub(crate) fn progress(progress: Progress) {
    match progress {
        Progress::Event(text) => _ = line(text),
        Progress::Waiting(_) if !io::stderr().is_terminal() => {}
        Progress::Note(text) | Progress::Waiting(text) => aside(text),
        Progress::Command(text) => _ = writeln!(io::stderr(), "{}", one_line(&text, LONGEST_LINE)),
    }
}

/// `count` and its noun, as in "1 error" and "2 errors".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A time of some milliseconds or seconds, in at most five characters.
pub(crate) fn brief_time(seconds: f64) -> String {
    match seconds * 1000.0 {
        milliseconds @ ..9.95 => format!("{milliseconds:.1}ms"),
        milliseconds @ ..999.5 => format!("{milliseconds:.0}ms"),
        ..99_950.0 => format!("{seconds:.1}s"),
        _ => format!("{seconds:.0}s"),
    }
}

fn write(line: &str) -> io::Result<()> {
    put(format_args!("{line}\n"))
}

/// A reader such as `head` that has seen enough is no error, and leaves the exit code as it was.
fn put(text: std::fmt::Arguments<'_>) -> io::Result<()> {
    (io::stdout().write_fmt(text).and_then(|()| io::stdout().flush()))
        .or_else(|e| if e.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(e) })
}
