//! Which records the new file has, and how big each is.

use std::ops::Range;

use super::blocks::Planned;
use super::descriptors::{self, VXR_ENTRIES};
use super::space::{RecordSlot, Requests};
use crate::base::{Extent, Result, ensure, limits};
use crate::cdf::record::FileOffset;
use crate::cdf::{Attribute, Compression, FormatVersion, Header, Index, Variable};

/// A variable's blocks in the new file.
pub struct BlockPlan {
    /// The old one.
    pub index: Index,
    pub blocks: Vec<Planned>,
    /// Whether the old VXRs still list the right records, so that only links change.
    pub keeps_index: bool,
}

impl BlockPlan {
    /// Gives up room that was allocated ahead, for a file that is laid out afresh.
    pub fn trim(&mut self, header: &Header, variable: &Variable) {
        self.keeps_index = false;
        for block in self.blocks.iter_mut().filter(|block| !block.is_packed) {
            block.records.end = block.records.end.min(variable.stored_records);
            let records = block.records.end - block.records.start;
            block.size = header.dialect.head() + records * variable.record_bytes();
        }
    }
}

/// A slot for every record.
pub struct FilePlan {
    pub requests: Requests,
    pub cdr: DescriptorPlan,
    pub gdr: DescriptorPlan,
    pub variables: Vec<VariablePlan>,
    pub attributes: Vec<AttributePlan>,
}

pub struct DescriptorPlan {
    pub slot: RecordSlot,
    pub bytes: Unlinked,
}

/// A descriptor before its links and counts are set.
pub enum Unlinked {
    Old(Extent),
    New(Vec<u8>),
}

pub struct AttributePlan {
    pub adr: DescriptorPlan,
    pub entries: Vec<DescriptorPlan>,
}

pub struct VariablePlan {
    pub vdr: DescriptorPlan,
    pub cpr: Option<DescriptorPlan>,
    pub blocks: Vec<RecordSlot>,
    pub tree: VxrTree,
}

/// A new index. It is empty if the old one stays, or if there is no block.
#[derive(Default)]
pub struct VxrTree {
    pub vxrs: Vec<VxrPlan>,
    /// The VXRs that are chained from the VDR.
    pub top: Vec<RecordSlot>,
}

pub struct VxrPlan {
    pub slot: RecordSlot,
    pub children: Vec<VxrChild>,
}

/// Records, and the block or VXR that holds them.
#[derive(Clone)]
pub struct VxrChild {
    pub records: Range<u64>,
    pub slot: RecordSlot,
}

impl FilePlan {
    pub fn new(header: &Header, values: &[BlockPlan]) -> Result<Self> {
        let mut builder = Builder { header, requests: Requests::default(), descriptor_bytes: 0 };
        let cdr = builder.descriptor(header.cdr, || Ok(descriptors::new_cdr(header)))?;
        let gdr = builder.descriptor(header.gdr, || Ok(descriptors::new_gdr(header)))?;
        let attributes = header.attributes.iter().map(|attribute| builder.attribute(attribute));
        let attributes = attributes.collect::<Result<_>>()?;
        let entry_count: usize = header.attributes.iter().map(count_entries).sum();
        let max = limits::ATTRIBUTE_ENTRIES;
        ensure!(entry_count <= max, Invalid, "a file holds at most {max} attribute entries");
        let variables = header.variables.iter().zip(values);
        let variables = variables.map(|(variable, values)| builder.variable(variable, values));
        let variables = variables.collect::<Result<_>>()?;
        Ok(Self { requests: builder.requests, cdr, gdr, variables, attributes })
    }
}

/// The gaps between global entries count too.
fn count_entries(attribute: &Attribute) -> usize {
    if !attribute.is_global {
        return attribute.entries.len();
    }
    attribute.entries.iter().map(|entry| entry.owner.number as usize + 1).max().unwrap_or(0)
}

struct Builder<'a> {
    header: &'a Header,
    requests: Requests,
    descriptor_bytes: u64,
}

impl Builder<'_> {
    /// The old record at `extent`, or else a new one.
    fn descriptor(
        &mut self,
        extent: Option<Extent>,
        new: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<DescriptorPlan> {
        if let Some(extent) = extent {
            self.descriptor_bytes += extent.size;
            return Ok(DescriptorPlan {
                slot: self.requests.keep(extent),
                bytes: Unlinked::Old(extent),
            });
        }
        let bytes = new()?;
        let size = bytes.len() as u64;
        self.descriptor_bytes += size;
        let max = limits::HEADER_BYTES / 2;
        let fits = self.descriptor_bytes <= max;
        ensure!(fits, Invalid, "the descriptors would pass {} MiB", max >> 20);
        Ok(DescriptorPlan { slot: self.requests.add(size, None), bytes: Unlinked::New(bytes) })
    }

    fn attribute(&mut self, attribute: &Attribute) -> Result<AttributePlan> {
        let header = self.header;
        let adr =
            self.descriptor(attribute.extent, || Ok(descriptors::new_adr(header, attribute)))?;
        let mut entries = Vec::with_capacity(attribute.entries.len());
        for entry in &attribute.entries {
            entries.push(self.descriptor(entry.extent, || descriptors::new_aedr(header, entry))?);
        }
        Ok(AttributePlan { adr, entries })
    }

    fn variable(&mut self, variable: &Variable, values: &BlockPlan) -> Result<VariablePlan> {
        let header = self.header;
        let vdr = self.descriptor(variable.extent, || descriptors::new_vdr(header, variable))?;
        let mut cpr = None;
        if variable.cpr.is_some() || variable.compression != Compression::None {
            let new = || Ok(descriptors::cpr(header.dialect, variable.compression));
            cpr = Some(self.descriptor(variable.cpr, new)?);
        }
        let extent = |block: &Planned| self.requests.add(block.size, block.old.map(FileOffset::of));
        let blocks: Vec<RecordSlot> = values.blocks.iter().map(extent).collect();
        let mut tree = VxrTree::default();
        if values.keeps_index {
            for extent in values.index.own_extents() {
                self.requests.keep(extent);
            }
        } else {
            tree = VxrTree::over(header, values, &blocks, &mut self.requests);
        }
        Ok(VariablePlan { vdr, cpr, blocks, tree })
    }
}

impl VxrTree {
    /// Builds a tree that is full on the left, in the places of the old VXRs and in their order.
    /// An append then changes only those on the right edge.
    fn over(
        header: &Header,
        values: &BlockPlan,
        slots: &[RecordSlot],
        requests: &mut Requests,
    ) -> Self {
        let size = header.dialect.vxr_size(VXR_ENTRIES as u64);
        let mut old = values.index.vxrs.iter().copied().filter(|old| old.size == size);
        let mut next_slot = || requests.add(size, old.next().map(FileOffset::of));
        let leaves = values.blocks.iter().zip(slots);
        let leaves: Vec<VxrChild> = leaves
            .map(|(block, &slot)| VxrChild { records: block.records.clone(), slot })
            .collect();
        let mut span = VXR_ENTRIES;
        while span < leaves.len() && header.version >= FormatVersion::NESTED_VXRS {
            span *= VXR_ENTRIES;
        }
        let mut tree = Self::default();
        for part in leaves.chunks(span) {
            let top = tree.add(part, span, &mut next_slot);
            tree.top.push(top.slot);
        }
        tree
    }

    /// Adds a VXR that has room below it for `span` blocks.
    fn add(
        &mut self,
        leaves: &[VxrChild],
        span: usize,
        next_slot: &mut dyn FnMut() -> RecordSlot,
    ) -> VxrChild {
        let children = match span / VXR_ENTRIES {
            1 => leaves.to_vec(),
            span => leaves.chunks(span).map(|part| self.add(part, span, next_slot)).collect(),
        };
        let slot = next_slot();
        self.vxrs.push(VxrPlan { slot, children });
        let (first, last) = (&leaves[0], &leaves[leaves.len() - 1]);
        VxrChild { records: first.records.start..last.records.end, slot }
    }
}
