//! Names that begin with `@` are ours, so a source's is shown with `%40`. One that already looks
//! like that gets `%25` for its `%`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

pub fn shown_name(name: &OsStr) -> OsString {
    match name.as_bytes() {
        [b'@', rest @ ..] => OsStr::from_bytes(&[b"%40", rest].concat()).into(),
        [b'%', rest @ ..] if looks_escaped(rest) => {
            OsStr::from_bytes(&[b"%25", rest].concat()).into()
        }
        _ => name.into(),
    }
}

fn looks_escaped(mut after_percent: &[u8]) -> bool {
    while let Some(rest) = after_percent.strip_prefix(b"25") {
        after_percent = rest;
    }
    after_percent.starts_with(b"40")
}

pub fn source_name(shown: &OsStr) -> OsString {
    match shown.as_bytes() {
        [b'%', b'4', b'0', rest @ ..] => OsStr::from_bytes(&[b"@", rest].concat()).into(),
        [b'%', b'2', b'5', rest @ ..] if looks_escaped(rest) => {
            OsStr::from_bytes(&[b"%", rest].concat()).into()
        }
        _ => shown.into(),
    }
}
