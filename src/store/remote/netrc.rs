//! The logins in `~/.netrc`, read as curl reads them.
//!
//! The crates for this either know no quotes, or follow Python: they drop a backslash from a bare
//! password, take the last entry for a host, and refuse the whole file for one unknown word.

use std::collections::HashMap;
use std::path::PathBuf;

use super::settings::variable;

/// Stands for the host of the `default` entry. No host can have this name.
pub const DEFAULT: &str = "";

/// It has no `Debug`, so that it cannot reach a log.
#[derive(Default)]
pub struct Login {
    pub user: String,
    pub password: String,
}

/// The text of `$NETRC` or `~/.netrc`, which is empty if there is none.
pub fn read_netrc() -> String {
    let named = variable("NETRC").map(PathBuf::from);
    let path = named.or_else(|| Some(std::env::home_dir()?.join(".netrc")));
    let bytes = path.and_then(|path| std::fs::read(path).ok());
    String::from_utf8_lossy(&bytes.unwrap_or_default()).into()
}

/// Each host's first login.
pub fn parse(text: &str) -> HashMap<String, Login> {
    let mut entries: Vec<(String, Login)> = Vec::new();
    let mut words = netrc_words(text).into_iter();
    while let Some(keyword) = words.next() {
        let mut value = || words.next().unwrap_or_default();
        match (&*keyword.to_ascii_lowercase(), entries.last_mut()) {
            ("default", _) => entries.push((DEFAULT.into(), Login::default())),
            ("machine", _) => entries.push((value().to_lowercase(), Login::default())),
            ("login", Some((_, login))) => login.user = value(),
            ("password", Some((_, login))) => login.password = value(),
            ("login" | "password" | "account", _) => drop(value()),
            _ => {}
        }
    }
    entries.into_iter().rev().collect()
}

/// Leaves out comments, and macros, which end at a blank line.
fn netrc_words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut lines = text.lines().map(str::trim);
    while let Some(line) = lines.next() {
        if line.starts_with("macdef") {
            lines.find(|line| line.is_empty());
            continue;
        }
        if line.starts_with('#') {
            continue;
        }
        let mut characters = line.chars();
        while let Some(first) = characters.find(|c| !c.is_whitespace()) {
            words.push(match first {
                '"' => quoted_word(&mut characters),
                _ => {
                    let rest = characters.by_ref().take_while(|c| !c.is_whitespace());
                    std::iter::once(first).chain(rest).collect()
                }
            });
        }
    }
    words
}

fn quoted_word(characters: &mut std::str::Chars) -> String {
    let mut word = String::new();
    while let Some(character) = characters.next() {
        match character {
            '"' => break,
            '\\' => word.extend(characters.next().map(|escaped| match escaped {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                other => other,
            })),
            other => word.push(other),
        }
    }
    word
}
