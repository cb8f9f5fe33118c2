//! Questions and progress, for a user who is watching.

use std::fmt::Display;
use std::io::{BufRead, IsTerminal, Read, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;

const REDRAW_AFTER: Duration = Duration::from_millis(100);
const CLEAR_LINE: &str = "\r\x1b[K";

/// One line on stderr that is drawn again and again, if that is a terminal. It goes when this does.
#[derive(Default)]
pub(crate) struct Ticker {
    drawn: Mutex<Option<Instant>>,
}

impl Ticker {
    /// `text` must be our own.
    pub fn show(&self, text: impl Display) {
        let mut drawn = self.drawn.lock();
        if drawn.is_none_or(|at| at.elapsed() > REDRAW_AFTER) && std::io::stderr().is_terminal() {
            _ = write!(std::io::stderr(), "{CLEAR_LINE}{text}");
            *drawn = Some(Instant::now());
        }
    }

    pub fn clear(&self) {
        if self.drawn.lock().take().is_some() {
            _ = write!(std::io::stderr(), "{CLEAR_LINE}");
        }
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.clear();
    }
}

pub(crate) fn confirmed() -> Result<bool> {
    eprint!("Go on? [y/N] ");
    let mut answer = String::new();
    std::io::stdin().lock().take(100).read_line(&mut answer).context("cannot read the answer")?;
    if !std::io::stdin().is_terminal() {
        eprintln!();
    }
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
