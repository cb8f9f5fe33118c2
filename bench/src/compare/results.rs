//! The figures of a run, as tables and as JSON.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::server::Side;

#[derive(Default)]
pub struct Results {
    pub rows: Vec<Row>,
    /// Here a side is the application behind the sidecar.
    sidecar: Vec<Row>,
}

/// One measure, and each side's runs of it.
pub struct Row {
    pub key: String,
    pub label: String,
    pub unit: &'static str,
    runs: BTreeMap<Side, Vec<f64>>,
}

impl Results {
    pub fn row(&mut self, key: &str, label: &str, unit: &'static str) -> &mut Row {
        find_or_add(&mut self.rows, key, label, unit)
    }

    pub fn sidecar_row(&mut self, key: &str, label: &str, unit: &'static str) -> &mut Row {
        find_or_add(&mut self.sidecar, key, label, unit)
    }

    pub fn to_json(&self) -> Value {
        let by_key = |rows: &[Row], value: &dyn Fn(&Row) -> Value| -> Value {
            let entries = rows.iter().map(|row| (row.key.clone(), value(row)));
            entries.filter(|(_, value)| !value.is_null()).collect()
        };
        let medians = |row: &Row| {
            let [ours, peer, floor] =
                [Side::Ours, Side::Peer, Side::Floor].map(|it| row.median(it));
            let on_malloc = row.median(Side::OursOnMalloc);
            json!({"unit": row.unit, "ours": ours, "oursOnMalloc": on_malloc, "peer": peer, "floor": floor})
        };
        json!({
            "measures": by_key(&self.rows, &medians),
            "peerOverOurs": by_key(&self.rows, &|row| row.ratio(Side::Peer, Side::Ours).into()),
            "oursOverFloor": by_key(&self.rows, &|row| row.ratio(Side::Ours, Side::Floor).into()),
            "sidecarInFrontOf": by_key(&self.sidecar, &medians),
        })
    }

    pub fn to_tables(&self) -> String {
        let ratio = |ratio: Option<f64>| ratio.map(|it| format!("{it:.1}")).unwrap_or_default();
        let mut text =
            "| Measure | evenkeel | Go stack | Floor | Go ÷ evenkeel | evenkeel ÷ floor |\n\
                        |---|--:|--:|--:|--:|--:|\n"
                .to_owned();
        for row in &self.rows {
            let [ours, peer, floor] = [Side::Ours, Side::Peer, Side::Floor].map(|it| row.show(it));
            let [gain, gap] =
                [row.ratio(Side::Peer, Side::Ours), row.ratio(Side::Ours, Side::Floor)].map(ratio);
            text += &format!("| {} | {ours} | {peer} | {floor} | {gain} | {gap} |\n", row.label);
        }
        text += "\n| Measure | With mimalloc | With malloc | Go ÷ that | That ÷ floor |\n|---|--:|--:|--:|--:|\n";
        for row in self.rows.iter().filter(|row| row.median(Side::OursOnMalloc).is_some()) {
            let [with, without] = [Side::Ours, Side::OursOnMalloc].map(|it| row.show(it));
            let [gain, gap] = [
                row.ratio(Side::Peer, Side::OursOnMalloc),
                row.ratio(Side::OursOnMalloc, Side::Floor),
            ]
            .map(ratio);
            text += &format!("| {} | {with} | {without} | {gain} | {gap} |\n", row.label);
        }
        if self.sidecar.is_empty() {
            return text;
        }
        text += "\n| Measure | In front of the Go stack | In front of the floor |\n|---|--:|--:|\n";
        for row in &self.sidecar {
            let [peer, floor] = [Side::Peer, Side::Floor].map(|it| row.show(it));
            text += &format!("| {} | {peer} | {floor} |\n", row.label);
        }
        text
    }
}

impl Row {
    pub fn add(&mut self, side: Side, value: f64) {
        self.runs.entry(side).or_default().push(value);
    }

    pub fn median(&self, side: Side) -> Option<f64> {
        self.runs.get(&side).map(|runs| percentile(&mut runs.clone(), 0.5))
    }

    pub fn show(&self, side: Side) -> String {
        let show = |value: f64| format!("{value:.*} {}", usize::from(value < 100.0), self.unit);
        self.median(side).map(show).unwrap_or_default()
    }

    fn ratio(&self, over: Side, under: Side) -> Option<f64> {
        Some(self.median(over)? / self.median(under)?)
    }
}

/// The value that `share` of `values` do not exceed. It sorts them.
pub fn percentile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() as f64 * share).ceil() as usize).saturating_sub(1)]
}

/// The hardware and the versions, in a sentence.
pub fn setup() -> String {
    let cpus = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split(": ").nth(1));
    let version = |program, argument, word| {
        let said = std::process::Command::new(program).arg(argument).output().ok()?.stdout;
        Some(String::from_utf8(said).ok()?.split(' ').nth(word)?.to_owned())
    };
    let module = |name: &str| {
        let mut lines = include_str!("../../peer/go.mod").lines();
        lines.find_map(|line| line.split_once(&format!("/{name} "))).map_or("", |(_, it)| it)
    };
    format!(
        "{} cores of {}; Rust {}, {} profile; {}, controller-runtime {}, cert-controller {}",
        std::thread::available_parallelism().map_or(0, usize::from),
        model.unwrap_or("an unknown processor"),
        version("rustc", "--version", 1).unwrap_or_default(),
        if cfg!(debug_assertions) { "dev" } else { "dist" },
        version("go", "version", 2).unwrap_or_default(),
        module("controller-runtime"),
        module("cert-controller"),
    )
}

fn find_or_add<'r>(
    rows: &'r mut Vec<Row>,
    key: &str,
    label: &str,
    unit: &'static str,
) -> &'r mut Row {
    let at = rows.iter().position(|row| row.key == key).unwrap_or_else(|| {
        rows.push(Row { key: key.into(), label: label.into(), unit, runs: BTreeMap::new() });
        rows.len() - 1
    });
    &mut rows[at]
}
