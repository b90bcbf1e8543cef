//! All that reading one variable's values needs, apart from the header.
//!
//! A merge holds a [`Storage`] for each variable of each file, so what files have in common is
//! kept once.

use std::borrow::Cow;
use std::sync::Arc;

use super::read::{Heads, IndexRoot, Pattern, Reader};
use super::record::{Dialect, FileOffset};
use super::{Block, Compression, Form, Header, Index, Sparse};
use crate::base::{Context, Extent, ReadAt, Result};

/// How and where one variable of one file is stored.
#[derive(Clone, PartialEq, Eq)]
pub struct Storage {
    /// MaxRec + 1.
    stored_records: u64,
    vxr_head: FileOffset,
    /// No block may overlap the VDR.
    vdr: Option<Extent>,
    common: Arc<Common<'static>>,
}

/// What seldom differs between the files of a dataset.
#[derive(PartialEq, Eq, Hash)]
struct Common<'a> {
    label: Cow<'a, str>,
    dialect: Dialect,
    multi_file: bool,
    form: Form,
    compression: Compression,
    sparse: Sparse,
    record_varying: bool,
    value_bytes: u64,
    record_bytes: u64,
    missing_value: Vec<u8>,
    /// Whether damage may have cost the variable its FILLVAL.
    fill_is_lost: bool,
    file_is_damaged: bool,
}

impl Header {
    /// The storage of the variable at this place in [`Self::variables`]. An outline gives it too.
    pub fn storage(&self, number: usize) -> Storage {
        self.storage_with(number, self.common(number).into_owned())
    }

    /// As [`Self::storage`], but it takes no memory if the variable differs from
    /// `model` only in its place and length.
    pub fn storage_like(&self, number: usize, model: &Storage) -> Storage {
        let common = self.common(number);
        let is_alike = common == *model.common;
        self.storage_with(number, if is_alike { model.common.clone() } else { common.into_owned() })
    }

    fn common(&self, number: usize) -> Common<'_> {
        let variable = &self.variables[number];
        let is_sparse = variable.sparse != Sparse::None;
        Common {
            label: variable.label(),
            dialect: self.dialect,
            multi_file: self.multi_file,
            form: self.form(variable),
            compression: variable.compression,
            sparse: variable.sparse,
            record_varying: variable.record_varying,
            value_bytes: variable.value_bytes(),
            record_bytes: variable.record_bytes(),
            missing_value: if is_sparse { self.missing_value(variable) } else { Vec::new() },
            fill_is_lost: self.may_have_lost_fill(variable),
            file_is_damaged: !self.damage.is_empty(),
        }
    }

    fn storage_with(&self, number: usize, common: Arc<Common<'static>>) -> Storage {
        let variable = &self.variables[number];
        Storage {
            stored_records: variable.stored_records,
            vxr_head: variable.vxr_head,
            vdr: variable.place,
            common,
        }
    }
}

impl Common<'_> {
    fn into_owned(self) -> Arc<Common<'static>> {
        Arc::new(Common { label: Cow::Owned(self.label.into_owned()), ..self })
    }
}

impl Storage {
    /// The variable's name, for messages.
    pub fn label(&self) -> &str {
        &self.common.label
    }

    /// The records that can be read. A constant has one at most, whatever is stored.
    pub fn records(&self) -> u64 {
        if self.common.record_varying { self.stored_records } else { self.stored_records.min(1) }
    }

    pub fn value_bytes(&self) -> u64 {
        self.common.value_bytes
    }

    pub fn record_bytes(&self) -> u64 {
        self.common.record_bytes
    }

    /// The bytes of all records that can be read.
    pub fn size(&self) -> u64 {
        self.records() * self.record_bytes()
    }

    pub fn form(&self) -> &Form {
        &self.common.form
    }

    pub fn compression(&self) -> Compression {
        self.common.compression
    }

    pub fn sparse(&self) -> Sparse {
        self.common.sparse
    }

    /// One value of a record that was never written. It is empty unless the variable is sparse,
    /// since the index of any other has no gap.
    pub fn missing_value(&self) -> &[u8] {
        &self.common.missing_value
    }

    /// Reads and checks the index. For a multi-file CDF, `bytes` is the variable's own file,
    /// which is one block.
    pub fn index(&self, bytes: &dyn ReadAt) -> Result<Index> {
        self.read_index(bytes, Heads::All)
    }

    /// An index to read by, which may leave the heads of gzip blocks unread. They lie all over
    /// the file, so that reading thousands of them costs more than the block that is wanted, and
    /// whatever is wrong with one fails its CRC.
    pub fn outline(&self, bytes: &dyn ReadAt) -> Result<Index> {
        let is_gzip = matches!(self.compression(), Compression::Gzip(_));
        let is_regular = self.sparse() == Sparse::None && !self.common.file_is_damaged;
        self.read_index(bytes, if is_gzip && is_regular { Heads::Irregular } else { Heads::All })
    }

    /// A presumed block in full, if it is a sound CVVR.
    pub fn confirm_block(&self, presumed: &Block, bytes: &dyn ReadAt) -> Option<Block> {
        self.root().confirm(&mut self.reader(bytes), presumed)
    }

    fn read_index(&self, bytes: &dyn ReadAt, heads: Heads) -> Result<Index> {
        let index = self.root().read(&mut self.reader(bytes), heads);
        bytes.confirm().and(index).about(self.label())
    }

    fn reader<'a>(&self, bytes: &'a dyn ReadAt) -> Reader<'a> {
        Reader::new(bytes, self.common.dialect, Pattern::FEW)
    }

    fn root(&self) -> IndexRoot {
        IndexRoot {
            vxr_head: self.vxr_head,
            vdr: self.vdr,
            multi_file: self.common.multi_file,
            stored_records: self.stored_records,
            records: self.records(),
            record_bytes: self.record_bytes(),
            compression: self.compression(),
            sparse: self.sparse(),
            fill_is_lost: self.common.fill_is_lost,
        }
    }
}
