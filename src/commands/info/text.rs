//! Text for a terminal: aligned columns, lists, and words that a shell takes as they are.

use crate::base::text::one_line;
use crate::dataset::LeftOut;

/// A longer cell does not widen its column.
const WIDEST_COLUMN: usize = 60;

/// Sections with a blank line between them. Nothing that is added can forge a line or drive a
/// terminal.
#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, line: &str) {
        self.0 += one_line(line).trim_end();
        self.0.push('\n');
    }

    /// Nothing is added without rows.
    pub fn table<const N: usize>(&mut self, headings: [&str; N], rows: Vec<[String; N]>) {
        if rows.is_empty() {
            return;
        }
        let rows = std::iter::once(headings.map(String::from)).chain(rows);
        let rows: Vec<[String; N]> = rows.map(|row| row.map(|cell| one_line(&cell))).collect();
        let widths: [usize; N] = std::array::from_fn(|column| {
            let widths = rows.iter().map(|row| row[column].chars().count());
            widths.filter(|&width| width <= WIDEST_COLUMN).max().unwrap_or(0)
        });
        self.line("");
        for row in &rows {
            let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
            self.line(&cells.collect::<String>());
        }
    }

    /// Nothing is added without items.
    pub fn list(&mut self, title: &str, items: impl IntoIterator<Item = String>) {
        for (number, item) in items.into_iter().enumerate() {
            if number == 0 {
                self.line("");
                self.line(&format!("{title}:"));
            }
            self.line(&format!("  {item}"));
        }
    }

    /// Commands to paste into a shell, each below what it does.
    pub fn suggestions(&mut self, suggestions: Vec<Suggestion>) {
        let lines = |Suggestion { purpose, command }| [format!("# {purpose}"), command];
        self.list("Try next", suggestions.into_iter().flat_map(lines));
    }

    pub fn finish(self) -> String {
        self.0
    }
}

pub struct Suggestion {
    pub purpose: &'static str,
    pub command: String,
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn shell_word(word: &str) -> String {
    let is_plain =
        |character: char| character.is_alphanumeric() || "/@%_-+.,:=".contains(character);
    if word.chars().all(is_plain) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// What a view has left out, and why.
pub fn omission(left_out: &LeftOut) -> String {
    let (LeftOut::Variable { name, reason } | LeftOut::File { name, reason }) = left_out;
    format!("{name}: {reason}")
}
