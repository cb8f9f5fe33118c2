//! The main measures, as bars.

use super::results::Results;
use crate::server::Side;

const MEASURES: [&str; 6] =
    ["validateCpu", "mutateCpu", "convertCpu", "lazyValidateCpu", "lazyMutateCpu", "peakRss"];

/// Colours that stay apart in every common kind of colour blindness.
const BARS: [(Side, &str, &str); 3] = [
    (Side::Peer, "Go stack", "#e69f00"),
    (Side::Ours, "evenkeel", "#0072b2"),
    (Side::Floor, "floor", "#999999"),
];

const LONGEST_BAR: f64 = 440.0;

pub fn draw(results: &Results) -> String {
    let (mut shapes, mut y) = (String::new(), 0);
    for row in results.rows.iter().filter(|row| MEASURES.contains(&&*row.key)) {
        y += 30;
        shapes += &format!(
            "<text x='12' y='{y}' font-weight='bold'>{}</text>\n",
            row.label.replace('`', "")
        );
        let values = BARS.map(|(side, ..)| row.median(side).unwrap_or(0.0));
        let largest = values.into_iter().fold(f64::MIN_POSITIVE, f64::max);
        for ((side, name, colour), value) in BARS.into_iter().zip(values) {
            y += 20;
            let width = LONGEST_BAR * value / largest;
            shapes += &format!(
                "<text x='12' y='{y}'>{name}</text>\
                 <rect x='90' y='{}' width='{width:.1}' height='14' fill='{colour}'/>\
                 <text x='{:.1}' y='{y}'>{}</text>\n",
                y - 12,
                width + 96.0,
                row.show(side)
            );
        }
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='620' height='{}' font-family='sans-serif' \
         font-size='13'>\n<rect width='100%' height='100%' fill='white'/>\n{shapes}</svg>\n",
        y + 20
    )
}
