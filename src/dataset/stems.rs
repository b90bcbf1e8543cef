//! A variable's name as the stem of its files, and back.

use percent_encoding::{percent_decode, percent_encode_byte};

use crate::base::text::trim_end;

pub const LONGEST: usize = 240;
const SHORTENED: usize = 200;

/// A name with its special characters written `%XX`.
///
/// # Errors
/// As much of that as fits, if it would pass `max` bytes.
fn escaped(name: &[u8], max: usize) -> Result<String, String> {
    let mut stem = String::with_capacity(name.len());
    let characters = name.utf8_chunks().flat_map(|chunk| {
        chunk.valid().chars().map(Ok).chain(chunk.invalid().iter().copied().map(Err))
    });
    for character in characters {
        let before = stem.len();
        match character {
            Ok(plain) if !is_special(plain, before) => stem.push(plain),
            Ok(special) => {
                stem.extend(special.encode_utf8(&mut [0; 4]).bytes().map(percent_encode_byte));
            }
            Err(byte) => stem.push_str(percent_encode_byte(byte)),
        }
        if stem.len() > max {
            stem.truncate(before);
            return Err(stem);
        }
    }
    Ok(stem)
}

fn is_special(character: char, offset: usize) -> bool {
    let would_hide = character == '.' && offset == 0;
    character.is_control() || matches!(character, '%' | '/' | '\\' | '@') || would_hide
}

/// The stem of the variable at `index`, whose name has no trailing blanks.
pub fn stem(name: &[u8], index: usize, is_taken: impl Fn(&str) -> bool) -> String {
    if let Ok(stem) = escaped(name, LONGEST)
        && !stem.is_empty()
        && !is_taken(&stem)
    {
        return stem;
    }
    let (Ok(start) | Err(start)) = escaped(name, SHORTENED);
    format!("{start}@{index}")
}

/// The name whose stem this is.
///
/// # Errors
/// The stem to use instead, if no name has this one.
pub fn name_of(stem: &[u8]) -> Result<Vec<u8>, String> {
    let decoded: Vec<u8> = percent_decode(stem).collect();
    let name = trim_end(&decoded, b' ');
    let canonical = escaped(name, LONGEST)?;
    if canonical.as_bytes() == stem { Ok(name.into()) } else { Err(canonical) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn special_characters_are_escaped_and_come_back() {
        for (name, wanted) in
            [(&b".a.b/c%@\\"[..], "%2Ea.b%2Fc%25%40%5C"), (b"\xc3\xa9\xe9\n", "é%E9%0A")]
        {
            assert_eq!(stem(name, 0, |_| false), wanted);
            assert_eq!(name_of(wanted.as_bytes()).unwrap(), name);
        }
        assert_eq!(name_of(b"50%").unwrap_err(), "50%25");
    }

    #[test]
    fn empty_long_and_taken_stems_get_their_place() {
        assert_eq!(stem(b"", 3, |_| false), "@3");
        assert_eq!(stem(b"B", 4, |_| true), "B@4");
        assert_eq!(stem("€".repeat(81).as_bytes(), 5, |_| false), "€".repeat(66) + "@5");
    }
}
