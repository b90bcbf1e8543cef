//! Drafts the records of a laid-out file, leaving out those that are already there.
//!
//! Each list is emitted from its start, so that the old records are read in the file's order.

use super::blocks::Planned;
use super::descriptors::{self, edited};
use super::draft::FileDraft;
use super::plan::{
    AttributePlan, BlockPlan, DescriptorPlan, FilePlan, Unlinked, VariablePlan, VxrTree,
};
use super::space::Space;
use crate::base::{Extent, Result};
use crate::cdf::read::RecordReader;
use crate::cdf::record::{Adr, Aedr, Cdr, Dialect, FileOffset, Gdr, NameField, RecordNo, Uir, Vdr};
use crate::cdf::{Attribute, Compression, Header, Owner, Variable};

pub struct Emitter<'a> {
    pub header: &'a Header,
    /// Of the old file.
    pub reader: RecordReader<'a>,
    pub space: &'a Space,
    pub draft: &'a mut FileDraft,
}

/// Records that are sorted into the two lists that a GDR has of variables, and an ADR of entries.
#[derive(Default)]
struct Lists {
    /// Of the rVariables, or of the entries that are theirs or global.
    r: List,
    z: List,
    /// Each record's link to the next in its list.
    next: Vec<FileOffset>,
}

#[derive(Default)]
struct List {
    head: FileOffset,
    count: i32,
    highest: Option<i32>,
}

impl Lists {
    fn of(records: impl DoubleEndedIterator<Item = (Owner, FileOffset)>) -> Self {
        let mut lists = Self::default();
        for (owner, at) in records.rev() {
            let list = if owner.is_z { &mut lists.z } else { &mut lists.r };
            lists.next.push(list.head);
            list.head = at;
            list.count += 1;
            list.highest = list.highest.max(Some(owner.number as i32));
        }
        lists.next.reverse();
        lists
    }
}

impl Emitter<'_> {
    pub fn emit(&mut self, plan: &FilePlan, values: &[BlockPlan]) -> Result<()> {
        let Self { header, space, .. } = *self;
        let link = |cdr: &mut Cdr| (cdr.gdr, cdr.flags) = (space.at(plan.gdr.slot), header.flags);
        self.descriptor(&plan.cdr, |bytes| edited(header, bytes, link))?;

        let owners = header.variables.iter().map(|variable| variable.owner);
        let vdrs = plan.variables.iter().map(|variable| space.at(variable.vdr.slot));
        let variables = Lists::of(owners.zip(vdrs));
        for (number, variable) in header.variables.iter().enumerate() {
            let next = variables.next[number];
            self.variable(variable, &plan.variables[number], &values[number], next)?;
        }

        let adr_at = |number| {
            space.link(plan.attributes.get(number).map(|plan: &AttributePlan| plan.adr.slot))
        };
        for (number, attribute) in header.attributes.iter().enumerate() {
            self.attribute(attribute, &plan.attributes[number], number, adr_at(number + 1))?;
        }

        let uir_head = self.holes()?;
        let link = |gdr: &mut Gdr| {
            (gdr.r_vdr_head, gdr.r_variables) = (variables.r.head, variables.r.count);
            (gdr.z_vdr_head, gdr.z_variables) = (variables.z.head, variables.z.count);
            (gdr.adr_head, gdr.attributes) = (adr_at(0), header.attributes.len() as i32);
            (gdr.uir_head, gdr.eof) = (uir_head, space.eof);
            gdr.r_max_rec = RecordNo::last_of(header.r_records);
            if header.dialect == Dialect::V3 {
                gdr.leap_date = header.leap_date;
            }
        };
        self.descriptor(&plan.gdr, |bytes| edited(header, bytes, link))
    }

    /// Drafts `bytes` unless the file has them there already.
    fn put(&mut self, at: FileOffset, bytes: &[u8]) -> Result<()> {
        let extent = at.extent(bytes.len() as u64);
        if extent.end() <= self.reader.file_size() && self.reader.bytes(extent)? == bytes {
            return Ok(());
        }
        self.draft.put(extent.at, bytes)
    }

    fn descriptor(
        &mut self,
        descriptor: &DescriptorPlan,
        link: impl FnOnce(&[u8]) -> Result<Vec<u8>>,
    ) -> Result<()> {
        let unlinked = match &descriptor.bytes {
            Unlinked::Old(extent) => self.reader.bytes(*extent)?,
            Unlinked::New(bytes) => bytes,
        };
        let linked = link(unlinked)?;
        assert_eq!(linked.len(), unlinked.len(), "a record keeps its size");
        self.put(self.space.at(descriptor.slot), &linked)
    }

    fn attribute(
        &mut self,
        attribute: &Attribute,
        plan: &AttributePlan,
        number: usize,
        next: FileOffset,
    ) -> Result<()> {
        let Self { header, space, .. } = *self;
        let entries = attribute.entries.iter().zip(&plan.entries);
        let lists =
            Lists::of(entries.clone().map(|(entry, aedr)| (entry.owner, space.at(aedr.slot))));
        let Lists { r, z, .. } = &lists;
        let link = |adr: &mut Adr| {
            (adr.next, adr.number) = (next, number as i32);
            (adr.gr_head, adr.gr_entries) = (r.head, r.count);
            (adr.z_head, adr.z_entries) = (z.head, z.count);
            adr.max_gr_entry = r.highest.unwrap_or(-1);
            adr.max_z_entry = z.highest.unwrap_or(-1);
        };
        self.descriptor(&plan.adr, |bytes| edited(header, bytes, link))?;
        for ((entry, plan), next) in entries.zip(lists.next) {
            let link = |aedr: &mut Aedr| {
                aedr.next = next;
                (aedr.attribute, aedr.number) = (number as i32, entry.owner.number as i32);
            };
            self.descriptor(plan, |bytes| edited(header, bytes, link))?;
        }
        Ok(())
    }

    fn variable(
        &mut self,
        variable: &Variable,
        plan: &VariablePlan,
        values: &BlockPlan,
        next: FileOffset,
    ) -> Result<()> {
        let Self { header, space, .. } = *self;
        self.descriptor(&plan.vdr, |bytes| {
            edited(header, bytes, |vdr: &mut Vdr| {
                (vdr.next, vdr.number) = (next, variable.owner.number as i32);
                vdr.max_rec = RecordNo::last_of(variable.stored_records);
                vdr.blocking_factor = blocking_factor(variable, &values.blocks);
                if !values.keeps_index {
                    vdr.vxr_head = space.link(plan.tree.top.first().copied());
                    vdr.vxr_tail = space.link(plan.tree.top.last().copied());
                }
                vdr.cpr = plan.cpr.as_ref().map_or(FileOffset::UNUSED, |cpr| space.at(cpr.slot));
                vdr.flags &= !Vdr::HAS_CPR;
                if plan.cpr.is_some() {
                    vdr.flags |= Vdr::HAS_CPR;
                }
                if vdr.name.text() != &variable.name[..] {
                    vdr.name = NameField(&variable.name);
                }
            })
        })?;
        if let Some(cpr) = &plan.cpr {
            self.descriptor(cpr, |cpr| Ok(cpr.to_vec()))?;
        }
        for (block, &slot) in values.blocks.iter().zip(&plan.blocks) {
            self.block(block, space.at(slot))?;
        }
        if values.keeps_index { self.relink(plan, values) } else { self.tree(&plan.tree) }
    }

    /// Points the old VXRs at the blocks that lie elsewhere now.
    fn relink(&mut self, plan: &VariablePlan, values: &BlockPlan) -> Result<()> {
        for (old, &slot) in values.index.blocks.iter().zip(&plan.blocks) {
            let at = self.space.at(slot);
            if at != FileOffset::of(old.extent) {
                self.draft.put(old.link_at.0, &descriptors::link(self.header.dialect, at))?;
            }
        }
        Ok(())
    }

    fn tree(&mut self, tree: &VxrTree) -> Result<()> {
        let Self { header, space, .. } = *self;
        // A tree has one VXR at the top, and a chain has none below it.
        let mut chained = tree.top.iter().copied().skip(1);
        for vxr in &tree.vxrs {
            let children = vxr.children.iter();
            let children: Vec<_> =
                children.map(|child| (child.records.clone(), space.at(child.slot))).collect();
            let next = space.link(chained.next());
            self.put(space.at(vxr.slot), &descriptors::vxr(header.dialect, next, &children))?;
        }
        Ok(())
    }

    fn block(&mut self, block: &Planned, at: FileOffset) -> Result<()> {
        let dialect = self.header.dialect;
        if let Some(old) = block.old.filter(|&old| FileOffset::of(old) != at) {
            let moved =
                self.draft.store_from(self.reader.file(), Extent { size: block.size, ..old })?;
            self.draft.patch(at.0, moved);
        }
        if block.old.is_none_or(|old| old.size != block.size) {
            self.draft.put(at.0, &descriptors::block_head(dialect, block))?;
        }
        let data_at = at + if block.is_packed { dialect.cvvr_head() } else { dialect.head() };
        for patch in &block.patches {
            self.draft.patch(data_at.0 + patch.at, patch.from);
        }
        Ok(())
    }

    /// Marks each hole as a UIR, since NASA's library walks the file record by record. Returns
    /// the head of their list.
    fn holes(&mut self) -> Result<FileOffset> {
        let dialect = self.header.dialect;
        let holes = self.space.holes.iter().copied();
        let (linked, small): (Vec<_>, Vec<_>) =
            holes.partition(|hole| hole.size >= dialect.linked_uir());
        for hole in small {
            self.put(FileOffset::of(hole), &descriptors::uir_head(dialect, hole.size, None))?;
        }
        let link =
            |number: usize| linked.get(number).copied().map_or(FileOffset::NONE, FileOffset::of);
        let mut previous = FileOffset::NONE;
        for (number, hole) in linked.iter().enumerate() {
            let links = Uir { next: link(number + 1), previous };
            self.put(link(number), &descriptors::uir_head(dialect, hole.size, Some(links)))?;
            previous = link(number);
        }
        Ok(link(0))
    }
}

/// No new block of a compressed variable may hold more records than its VDR says.
fn blocking_factor(variable: &Variable, blocks: &[Planned]) -> i32 {
    if variable.compression == Compression::None {
        return variable.blocking_factor;
    }
    let new_blocks = blocks.iter().filter(|block| block.old.is_none());
    let lengths = new_blocks.map(|block| (block.records.end - block.records.start) as i32);
    lengths.fold(variable.blocking_factor, i32::max)
}
