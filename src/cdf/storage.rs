//! All that reading one variable's values needs, apart from the header.
//!
//! A merge holds a [`Storage`] for each variable of each file, so what files have in common is
//! kept once.

use std::sync::Arc;

use super::read::{RecordReader, WindowSizes, confirm_block, read_index};
use super::record::{Dialect, FileOffset};
use super::{Block, Compression, Form, Header, Index, IndexDepth, Sparse, Variable};
use crate::base::{Context, Extent, ReadAt, Result};

/// How and where one variable of one file is stored.
#[derive(Clone, PartialEq, Eq)]
pub struct Storage {
    /// MaxRec + 1.
    pub(super) stored_records: u64,
    pub(super) vxr_head: FileOffset,
    /// No block may overlap the VDR.
    pub(super) vdr: Option<Extent>,
    pub(super) common: Arc<SharedStorage>,
}

/// What seldom differs between the files of a dataset.
#[derive(PartialEq, Eq)]
pub(super) struct SharedStorage {
    label: String,
    dialect: Dialect,
    pub multi_file: bool,
    form: Form,
    compression: Compression,
    sparse: Sparse,
    record_varying: bool,
    value_bytes: u64,
    record_bytes: u64,
    missing_value: Vec<u8>,
    /// Whether damage may have cost the variable its FILLVAL.
    pub fill_is_lost: bool,
    file_is_damaged: bool,
}

impl Header {
    /// The storage of the variable at this index in [`Self::variables`]. An outline gives it too.
    pub fn storage(&self, number: usize) -> Storage {
        let variable = &self.variables[number];
        Storage::new(self, variable, self.missing_value(variable))
    }
}

impl Storage {
    /// An index needs no `missing_value`, which a header whose attributes are being edited cannot give.
    pub(super) fn new(header: &Header, variable: &Variable, missing_value: Vec<u8>) -> Self {
        let common = Arc::new(SharedStorage {
            label: variable.label().into(),
            dialect: header.dialect,
            multi_file: header.multi_file,
            form: header.form(variable),
            compression: variable.compression,
            sparse: variable.sparse,
            record_varying: variable.record_varying,
            value_bytes: variable.value_bytes(),
            record_bytes: variable.record_bytes(),
            missing_value,
            fill_is_lost: header.may_have_lost_fill(variable),
            file_is_damaged: !header.damage.is_empty(),
        });
        let Variable { stored_records, vxr_head, extent, .. } = *variable;
        Self { stored_records, vxr_head, vdr: extent, common }
    }

    /// The storage of another file's variable, which differs only in its place and length.
    pub fn placed_as(&self, variable: &Variable) -> Self {
        let Variable { stored_records, vxr_head, extent, .. } = *variable;
        Self { stored_records, vxr_head, vdr: extent, common: self.common.clone() }
    }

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

    /// See [`Header::missing_value`].
    pub fn missing_value(&self) -> &[u8] {
        &self.common.missing_value
    }

    /// Reads and checks the index. For a multi-file CDF, `bytes` is the variable's own file,
    /// which is one block.
    pub fn index(&self, bytes: &dyn ReadAt, depth: IndexDepth) -> Result<Index> {
        let is_gzip = matches!(self.compression(), Compression::Gzip(_));
        let is_regular = self.sparse() == Sparse::None && !self.common.file_is_damaged;
        let depth = if is_gzip && is_regular { depth } else { IndexDepth::Full };
        let index = read_index(&mut self.reader(bytes), self, depth);
        bytes.confirm().and(index).about(self.label())
    }

    /// A presumed block in full, if it is a sound CVVR.
    pub fn confirm_block(&self, presumed: &Block, bytes: &dyn ReadAt) -> Option<Block> {
        confirm_block(&mut self.reader(bytes), self, presumed)
    }

    fn reader<'a>(&self, bytes: &'a dyn ReadAt) -> RecordReader<'a> {
        RecordReader::new(bytes, self.common.dialect, WindowSizes::FEW)
    }
}
