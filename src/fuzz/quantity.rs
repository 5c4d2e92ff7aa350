//! Quantities agree with Kubernetes' grammar and with fractions, and survive being printed.

use super::is_digits;
use crate::api::quantity::Quantity;

const SUFFIXES: [(&str, u32, i64); 15] = [
    ("Ki", 10, 0),
    ("Mi", 20, 0),
    ("Gi", 30, 0),
    ("Ti", 40, 0),
    ("Pi", 50, 0),
    ("Ei", 60, 0),
    ("n", 0, -9),
    ("u", 0, -6),
    ("m", 0, -3),
    ("k", 0, 3),
    ("M", 0, 6),
    ("G", 0, 9),
    ("T", 0, 12),
    ("P", 0, 15),
    ("E", 0, 18),
];

/// Its magnitude is `digits` × 2^`twos` × 10^`tens`.
struct Written {
    digits: String,
    twos: u32,
    tens: i64,
}

pub fn check(text: &str) {
    let (parsed, written) = (text.parse::<Quantity>().ok(), written(text));
    assert_eq!(parsed.is_some(), written.is_some(), "{text:?}");
    let Some((quantity, written)) = parsed.zip(written) else { return };
    assert_eq!(quantity.to_string().parse(), Ok(quantity), "{text:?}");
    assert_eq!(serde_json::from_value(text.into()).ok(), Some(quantity), "{text:?}");
    if let Some(nanos) = nanos(&written) {
        let nanos = if text.starts_with('-') { -nanos } else { nanos };
        assert_eq!(format!("{nanos}n").parse(), Ok(quantity), "{text:?}");
        assert_eq!(quantity.millis(), -(-nanos).div_euclid(1_000_000), "{text:?}");
    }
}

fn written(text: &str) -> Option<Written> {
    let text = text.strip_prefix(['+', '-']).unwrap_or(text);
    let suffixed = SUFFIXES.into_iter().find_map(|(suffix, twos, tens)| Some((text.strip_suffix(suffix)?, twos, tens)));
    let (number, twos, tens) = match (suffixed, text.split_once(['e', 'E'])) {
        (Some(parts), _) => parts,
        (None, Some((number, exponent))) => (number, 0, exponent.parse::<i32>().ok()?.into()),
        (None, None) => (text, 0, 0),
    };
    let digits = number.replacen('.', "", 1);
    let decimals = number.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i64);
    is_digits(&digits).then_some(Written { digits, twos, tens: tens - decimals })
}

/// Rounded up and capped. `None` where 128 bits are too few for the model.
fn nanos(written: &Written) -> Option<i128> {
    let whole = written.digits.parse::<u128>().ok()?.checked_mul(1 << written.twos)?;
    let tens = written.tens + 9;
    let scale = 10_u128.checked_pow(tens.unsigned_abs().try_into().ok()?)?;
    let nanos = if tens < 0 { whole.div_ceil(scale) } else { whole.saturating_mul(scale) };
    nanos.min(i64::MAX as u128 * 1_000_000_000).try_into().ok()
}
