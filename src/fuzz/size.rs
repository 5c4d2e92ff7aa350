//! Sizes agree with Spark's `JavaUtils.byteStringAs`. One that Spark reads and we do not would slip past a policy.

use super::is_digits;
use crate::spark::size::{Bare, mebibytes};

pub fn check(text: &str) {
    for (bare, power) in [(Bare::Bytes, 0), (Bare::Mebibytes, 2)] {
        assert_eq!(mebibytes(text, bare), model(text, power), "{text:?}");
    }
}

fn model(text: &str, bare_power: u32) -> Option<u64> {
    // Java's `toLowerCase` and `trim`.
    let text = text.to_lowercase();
    let text = text.trim_matches(|c| c <= ' ');
    let number = text.trim_end_matches(|c: char| c.is_ascii_lowercase());
    let power = match &text[number.len()..] {
        "" => bare_power,
        "b" => 0,
        "k" | "kb" | "ki" | "kib" => 1,
        "m" | "mb" | "mi" | "mib" => 2,
        "g" | "gb" | "gi" | "gib" => 3,
        "t" | "tb" | "ti" | "tib" => 4,
        "p" | "pb" | "pi" | "pib" => 5,
        _ => return None,
    };
    let number: u64 = number.parse().ok().filter(|_| is_digits(number))?;
    (u128::from(number) * 1024_u128.pow(power) / 1024 / 1024).try_into().ok()
}
