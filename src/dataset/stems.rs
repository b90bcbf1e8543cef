//! A variable's name as the stem of its files, and back.

use std::fmt::Write;

pub const LONGEST: usize = 240;
const SHORTENED: usize = 200;

/// Escapes a name, stopping before the stem would pass `most` bytes. Says whether all of it fit.
fn escape(name: &[u8], most: usize) -> (String, bool) {
    let mut stem = String::with_capacity(name.len());
    let mut add = |bytes: &[u8], plain: Option<char>| {
        let before = stem.len();
        match plain.filter(|&c| !(c.is_control() || "%/\\@".contains(c) || c == '.' && before == 0))
        {
            Some(character) => stem.push(character),
            None => {
                bytes.iter().for_each(|byte| write!(stem, "%{byte:02X}").expect("a string grows"))
            }
        }
        let fits = stem.len() <= most;
        stem.truncate(if fits { stem.len() } else { before });
        fits
    };
    let whole = name.utf8_chunks().all(|chunk| {
        let mut valid = chunk.valid().chars();
        valid.all(|c| add(c.encode_utf8(&mut [0; 4]).as_bytes(), Some(c)))
            && chunk.invalid().iter().all(|&byte| add(&[byte], None))
    });
    (stem, whole)
}

/// The stem of the variable at `place`, whose name has no trailing blanks.
pub fn stem(name: &[u8], place: usize, is_taken: impl Fn(&str) -> bool) -> String {
    match escape(name, LONGEST) {
        (stem, true) if !stem.is_empty() && !is_taken(&stem) => stem,
        _ => format!("{}@{place}", escape(name, SHORTENED).0),
    }
}

/// The name whose stem this is.
///
/// # Errors
/// The stem to use instead, if no name has this one.
pub fn name_of(stem: &[u8]) -> Result<Vec<u8>, String> {
    let (mut name, mut rest) = (Vec::new(), stem);
    while let Some((&byte, after)) = rest.split_first() {
        let digits = after
            .get(..2)
            .filter(|digits| byte == b'%' && digits.iter().all(u8::is_ascii_hexdigit));
        let escaped =
            digits.and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok());
        name.push(escaped.unwrap_or(byte));
        rest = if escaped.is_some() { &after[2..] } else { after };
    }
    let name = crate::base::text::trim_end(&name, b' ');
    match escape(name, LONGEST) {
        (canonical, true) if canonical.as_bytes() == stem => Ok(name.into()),
        (canonical, _) => Err(canonical),
    }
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
