//! `@error.txt`: what is wrong with a dataset's files, one cause to a line.

use super::rendering::{File, Rendering};
use crate::base::Result;
use crate::base::text::one_line;
use crate::cache::{ContentRef, Memory};
use crate::dataset::Dataset;

pub const NAME: &str = "@error.txt";

/// `None` if nothing is wrong. For one CDF, this reads every index.
pub fn file_of(dataset: &Dataset) -> Result<Option<File<'_>>> {
    let problems = dataset.problems()?;
    if problems.is_empty() {
        return Ok(None);
    }
    Ok(Some(Box::new(ErrorTxt(problems))))
}

struct ErrorTxt(Vec<String>);

impl Rendering for ErrorTxt {
    fn open(&self) -> Result<ContentRef> {
        Ok(Memory::shared(self.0.iter().map(|line| one_line(line) + "\n").collect::<String>()))
    }

    /// A read may yet meet more damage.
    fn is_settled(&self) -> bool {
        false
    }
}
