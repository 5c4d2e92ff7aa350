//! Properties agree with a reader that goes a character at a time, as Java's does, and survive being written.

use std::collections::BTreeMap;

use crate::spark::properties::{parse, write};

pub fn check(text: &str) {
    assert_eq!(parse(text).ok(), model(text), "{text:?}");
    // A tenant's text, as a key or a value, is one setting and no more.
    let (key, value) = text.split_once('=').unwrap_or((text, text));
    let settings = BTreeMap::from([(key.to_owned(), value.to_owned()), ("z".to_owned(), text.to_owned())]);
    assert_eq!(model(&write(&settings)), Some(settings), "{text:?}");
}

fn model(text: &str) -> Option<BTreeMap<String, String>> {
    logical_lines(text).iter().map(|line| setting(line)).collect()
}

fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\x0c')
}

fn logical_lines(text: &str) -> Vec<String> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n") + "\n";
    let (mut lines, mut line) = (Vec::new(), String::new());
    let (mut indent, mut comment, mut escaped) = (true, false, false);
    for c in text.chars() {
        match c {
            '\n' => {
                if escaped {
                    line.pop();
                } else {
                    lines.push(std::mem::take(&mut line));
                }
                (indent, comment, escaped) = (true, false, false);
            }
            _ if comment || (indent && is_blank(c)) => {}
            '#' | '!' if line.is_empty() => comment = true,
            _ => {
                line.push(c);
                (indent, escaped) = (false, c == '\\' && !escaped);
            }
        }
    }
    lines.into_iter().chain([line]).filter(|line| !line.is_empty()).collect()
}

fn setting(line: &str) -> Option<(String, String)> {
    enum Place {
        Key,
        BeforeSeparator,
        AfterSeparator,
        Value,
    }
    let (mut key, mut value, mut place) = (Vec::new(), Vec::new(), Place::Key);
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        match (&place, c) {
            (Place::Key | Place::BeforeSeparator, '=' | ':') => place = Place::AfterSeparator,
            (Place::Key, _) if is_blank(c) => place = Place::BeforeSeparator,
            (Place::BeforeSeparator | Place::AfterSeparator, _) if is_blank(c) => {}
            (Place::Key, _) => key.extend(code_units(c, &mut chars)?),
            _ => {
                place = Place::Value;
                value.extend(code_units(c, &mut chars)?);
            }
        }
    }
    Some((String::from_utf16_lossy(&key), String::from_utf16_lossy(&value)))
}

fn code_units(first: char, rest: &mut impl Iterator<Item = char>) -> Option<Vec<u16>> {
    let c = match (first == '\\').then(|| rest.next()).flatten() {
        Some('u') => {
            let hex: String = rest.take(4).filter(char::is_ascii_hexdigit).collect();
            return u16::from_str_radix(&hex, 16).ok().filter(|_| hex.len() == 4).map(|unit| vec![unit]);
        }
        Some('t') => '\t',
        Some('n') => '\n',
        Some('r') => '\r',
        Some('f') => '\x0c',
        other => other.unwrap_or(first),
    };
    Some(c.to_string().encode_utf16().collect())
}
