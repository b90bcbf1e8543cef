//! What writing to a name in a CDF's directory means.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::{Fidelity, Submission, declare, metadata, npy, records};
use crate::base::{Id, Result, ensure, error};
use crate::cache::{ContentRef, Memory};
use crate::cdf::write::Change;
use crate::dataset::{Dataset, stems};
use crate::formats::{ERROR_TXT, Meaning, flat};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WriteTarget {
    Existing(Meaning),
    /// A `.npy` that adds a variable with this name.
    Added(Vec<u8>),
}

/// What a CDF shows under a name. A file that it does not have yet is empty.
pub struct Stored {
    pub content: ContentRef,
    /// Of the dataset that `content` comes from.
    pub source: Id,
    pub exists: bool,
    /// The size of each number in the file, or 1 for text.
    pub value_bytes: usize,
    /// The same for value files whose records have the same type and shape.
    pub record_form: Option<Id>,
}

impl Stored {
    pub fn of(dataset: &Dataset, name: &OsStr) -> Result<Self> {
        let source = dataset.id;
        let Some(file) = flat::find(dataset, &name.to_string_lossy())? else {
            return Ok(Self {
                content: Memory::shared([]),
                source,
                exists: false,
                value_bytes: 1,
                record_form: None,
            });
        };
        let index = file.meaning().and_then(Meaning::values_of);
        let variable = index.map(|index| dataset.variable(index));
        Ok(Self {
            content: file.open()?,
            source,
            exists: true,
            value_bytes: variable.as_ref().map_or(1, |variable| variable.ty.scalar().size()),
            record_form: variable.map(|one| Id::of((one.ty.name(), one.elements, &one.dims))),
        })
    }
}

impl WriteTarget {
    /// `None` for a scratch file's name. A new `.json` is one until it declares a variable.
    pub fn of(dataset: &Dataset, name: &OsStr) -> Result<Option<Self>> {
        if let Some(name) = name.to_str()
            && let Some(meaning) = flat::find(dataset, name)?.and_then(|file| file.meaning())
        {
            return Ok(Some(Self::Existing(meaning)));
        }
        ensure!(name != ERROR_TXT, Invalid, "this name is kept for reporting damage");
        let name = name.as_bytes();
        if name.starts_with(b".") {
            return Ok(None);
        }
        if let Some(stem) = name.strip_suffix(b".bin").or(name.strip_suffix(b".datetime64")) {
            let stem = String::from_utf8_lossy(stem);
            let is_taken = flat::find(dataset, &format!("{stem}.json"))?.is_some();
            ensure!(!is_taken, Invalid, "{stem} does not hold times; write {stem}.bin");
            return Err(error!(
                Invalid,
                "a raw file has no type; first declare the variable in {stem}.json, or add it with \
                 np.save(\"{stem}.npy\", ...)"
            ));
        }
        let Some(stem) = name.strip_suffix(b".npy") else { return Ok(None) };
        let max = stems::LONGEST;
        ensure!(stem.len() <= max, Invalid, "a new variable's stem takes at most {max} bytes");
        match stems::name_of(stem) {
            Ok(name) => Ok(Some(Self::Added(name))),
            Err(stem) => Err(error!(Invalid, "no variable has this stem; write {stem}.npy")),
        }
    }
}

/// The change that a written file stands for, and how the file will read once that is saved.
pub fn parse(file: Submission) -> Result<(Change, Fidelity)> {
    let cdf = file.dataset.cdf()?;
    let mut change = Change::of(&cdf.header, cdf.snapshot.envelope.compression());
    let mut fidelity = Fidelity::OtherLayout;
    match WriteTarget::of(file.dataset, file.name)? {
        Some(WriteTarget::Existing(meaning)) => match meaning {
            Meaning::Bin(_) | Meaning::Datetime(_) => {
                fidelity = records::edit(&mut change, file, meaning)?;
            }
            Meaning::Npy(index) => fidelity = npy::replace(&mut change, file, index)?,
            Meaning::Json(index) => metadata::edit_variable(&mut change, file, index)?,
            Meaning::FileJson => metadata::edit_file(&mut change, file)?,
        },
        Some(WriteTarget::Added(name)) => npy::add(&mut change, file.written.bytes, &name)?,
        None => declare::add(&mut change, file)?,
    }
    Ok((change, fidelity))
}
