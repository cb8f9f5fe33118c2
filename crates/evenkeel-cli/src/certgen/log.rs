//! Lines on stdout, with the fields that kube-webhook-certgen's have.

use std::fmt::Display;

use clap::ValueEnum;
use evenkeel_cluster::Progress;
use evenkeel_core::text::{ascii_json, one_line};
use jiff::Timestamp;
use serde_json::json;

use crate::output;

const LONGEST_MESSAGE: usize = 4000;

#[derive(Debug, Clone, Copy, clap::Args)]
pub(super) struct Log {
    /// The least important lines to print.
    #[arg(long, global = true, value_enum, ignore_case = true, default_value = "info")]
    log_level: Level,
    /// How to print them.
    #[arg(long, global = true, value_enum, default_value = "json")]
    log_format: Format,
}

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, ValueEnum)]
enum Level {
    Panic,
    Fatal,
    Error,
    #[value(alias = "warning")]
    Warn,
    Info,
    Debug,
    Trace,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Format {
    Json,
    Text,
}

impl Log {
    pub fn progress(self, progress: Progress) {
        match progress {
            Progress::Event(message) => self.write(Level::Info, "info", message),
            Progress::Note(message) => self.write(Level::Warn, "warning", message),
            other => output::progress(other),
        }
    }

    pub fn fatal(self, message: impl Display) {
        self.write(Level::Fatal, "fatal", message);
    }

    fn write(self, level: Level, name: &str, message: impl Display) {
        if level > self.log_level {
            return;
        }
        let time = format!("{:.0}", Timestamp::now());
        let message = json!(one_line(&message.to_string(), LONGEST_MESSAGE));
        let line = match self.log_format {
            Format::Json => json!({"level": name, "msg": message, "time": time}).to_string(),
            Format::Text => format!("time=\"{time}\" level={name} msg={message}"),
        };
        _ = output::line(ascii_json(&line));
    }
}
