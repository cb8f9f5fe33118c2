//! Numbers that are likely to fit a schema.

use fastrand::Rng;
use serde_json::Value;

use crate::schema::Schema;

/// With `is_plain` it is small. Otherwise it is sometimes at the end of its range.
pub(super) fn integer(schema: &Schema, rng: &mut Rng, is_plain: bool) -> Value {
    // The API server checks only some of these formats, but no client's type could hold more.
    let (least, most) = match schema.format.as_str() {
        "int8" => (-128, 127),
        "uint8" => (0, 255),
        "int16" => (-32_768, 32_767),
        "uint16" => (0, 65_535),
        "uint32" => (0, u32::MAX.into()),
        // Just past what a float holds exactly.
        "int64" => (-(1 << 53) - 1, (1 << 53) + 1),
        "uint64" | "uint" => (0, (1 << 53) + 1),
        _ => (i32::MIN.into(), i32::MAX.into()),
    };
    let low =
        schema.minimum.map(|it| (it.ceil() as i64).saturating_add(schema.exclusive_minimum.into()));
    let high = schema
        .maximum
        .map(|it| (it.floor() as i64).saturating_sub(schema.exclusive_maximum.into()));
    let low = low.unwrap_or(least.min(high.unwrap_or(least)));
    let high = high.unwrap_or(most).max(low);
    let near = 0.clamp(low, high);
    let number = match if is_plain { 9 } else { rng.u8(..12) } {
        0 => low.max(least.min(high)),
        1 => high.min(most.max(low)),
        2 => near,
        3 => rng.i64(near..=high.min(near.saturating_add(100_000))),
        _ => rng.i64(near.saturating_add(1).min(high)..=high.min(near.saturating_add(10))),
    };
    let step = schema.multiple_of.map_or(1, |step| (step as i64).max(1));
    (if number.abs_diff(0) < step as u64 { number.signum() * step } else { number / step * step })
        .into()
}

/// In quarters, which a float of any width holds exactly.
pub(super) fn fraction(schema: &Schema, rng: &mut Rng) -> Value {
    let low = schema.minimum.unwrap_or(schema.maximum.map_or(0.0, |most| (most - 10.0).min(0.0)));
    let span = schema.maximum.map_or(10.0, |most| (most - low).min(10.0));
    let step = schema.multiple_of.unwrap_or(if span < 0.5 { span / 2.0 } else { 0.25 });
    let number = ((low + span * rng.f64()) / step).round() * step;
    if number.fract() == 0.0 { (number as i64).into() } else { number.into() }
}
