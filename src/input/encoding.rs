//! Bytes to text. Windows PowerShell's `>` writes UTF-16, and many editors add a byte-order mark.

use super::Problem;

pub fn decode(bytes: Vec<u8>) -> Result<String, Problem> {
    // Without a mark, UTF-16 shows in the zero half of the first character, which is ASCII in every format we read.
    let text = match bytes.as_slice() {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(&bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(&bytes, u16::from_be_bytes)?,
        _ => {
            String::from_utf8(bytes).map_err(|error| not_text(&error.as_bytes()[..error.utf8_error().valid_up_to()]))?
        }
    };
    if let Some(position) = text.find('\0') {
        return Err(not_text(&text.as_bytes()[..position]));
    }
    // `cat a.yaml b.yaml` leaves the second file's mark at the start of a line.
    Ok(text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Problem> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for c in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(c.map_err(|_| not_text(text.as_bytes()))?);
    }
    if odd_byte.is_empty() { Ok(text) } else { Err(not_text(text.as_bytes())) }
}

fn not_text(before: &[u8]) -> Problem {
    let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
    Problem::at(line, "this is not UTF-8 or UTF-16 text; save the file as UTF-8")
}
