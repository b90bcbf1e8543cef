//! Reads the VDRs, and the CPRs that they link to. A VDR that makes no sense costs one variable.

use smallvec::SmallVec;

use super::list::{check_count, tolerate, walk};
use super::reader::RecordReader;
use crate::base::text::decode;
use crate::base::{Context, Extent, Result, ensure, error, limits};
use crate::cdf::header::List;
use crate::cdf::record::{FieldReader, FileOffset, Type, Vdr, VdrReserveRule};
use crate::cdf::{DataType, FormatVersion, Header, Owner, Sparse, Variable};

/// What the GDR says of the variables.
pub struct VariableLists {
    pub r: List,
    pub z: List,
    /// The dimensions that all rVariables share.
    pub r_sizes: SmallVec<[i32; 4]>,
}

#[derive(Clone, Copy)]
enum VdrKind<'a> {
    R { sizes: &'a [i32] },
    Z,
}

/// Gives the header its variables, sorted.
pub fn read(reader: &mut RecordReader, header: &mut Header, lists: &VariableLists) -> Result<()> {
    header.variables.reserve(lists.r.likely_length() + lists.z.likely_length());
    let known_damage = header.damage.len();
    let r = VdrKind::R { sizes: &lists.r_sizes };
    for (list, family, what) in [(lists.r, r, "rVariables"), (lists.z, VdrKind::Z, "zVariables")] {
        let walked = walk(list, header.version, |at| read_variable(reader, header, at, family));
        tolerate(walked.about(what), &mut header.damage)?;
    }
    header.variables_lost = header.damage.len() > known_damage;
    header.variables.sort_by_key(|variable| variable.owner);
    match header.variables.windows(2).find(|pair| pair[0].owner == pair[1].owner) {
        Some([a, b]) => {
            Err(error!(Damaged, "{} and {} have the same number", a.label(), b.label()))
        }
        _ => Ok(()),
    }
}

/// Reads the sizes of `rank` dimensions.
pub fn read_sizes(from: &mut FieldReader, rank: i32) -> Result<SmallVec<[i32; 4]>> {
    ensure!(rank >= 0, Damaged, "the number of dimensions is {rank}");
    check_count(rank.into(), limits::DIMENSIONS, "dimensions")?;
    Ok((0..rank).map(|_| from.read::<i32>()).collect())
}

pub fn data_type(code: i32) -> Result<DataType> {
    DataType::from_code(code).ok_or_else(|| error!(Damaged, "unknown data type {code}"))
}

/// Returns the next link.
fn read_variable(
    reader: &mut RecordReader,
    header: &mut Header,
    at: FileOffset,
    family: VdrKind,
) -> Result<FileOffset> {
    let ty = if let VdrKind::Z = family { Type::ZVdr } else { Type::RVdr };
    let (next, cpr_at, variable) = reader.record(at, ty, |extent, from| {
        from.vdr_reserve = header.vdr_reserve();
        let vdr: Vdr = from.read();
        let is_cut_out = from.vdr_reserve == VdrReserveRule::IfZero && vdr.reserve.0.is_empty();
        header.is_shortened |= is_cut_out;
        let variable = from_vdr(header, extent, &vdr, from, family)
            .map_err(|error| error.about(decode(vdr.name.text().trim_ascii_end())));
        Ok((vdr.next, vdr.cpr, variable))
    })?;
    let variable = variable.and_then(|variable| with_compression(reader, variable, cpr_at));
    let variable = tolerate(variable, &mut header.damage)?;
    header.variables.extend(variable);
    Ok(next)
}

fn with_compression(
    reader: &mut RecordReader,
    mut variable: Variable,
    cpr_at: FileOffset,
) -> Result<Variable> {
    if variable.flags & Vdr::HAS_CPR != 0 {
        let (cpr, compression) = reader.cpr(cpr_at).about(variable.label())?;
        variable.cpr = Some(cpr);
        variable.compression = compression;
    }
    Ok(variable)
}

/// `rest` is what follows the VDR's name.
fn from_vdr(
    header: &Header,
    extent: Extent,
    vdr: &Vdr,
    rest: &mut FieldReader,
    family: VdrKind,
) -> Result<Variable> {
    let Vdr { max_rec, number, elements, .. } = *vdr;
    let dims = read_dims(rest, family)?;
    let stored_records =
        max_rec.count().ok_or_else(|| error!(Damaged, "its last record is number {max_rec}"))?;
    ensure!(number >= 0, Damaged, "its number is {number}");
    let ty = type_of(vdr, header.version, family)?;
    let max = if ty.is_text() { limits::STRING_BYTES as i32 } else { 1 };
    let is_possible = (1..=max).contains(&elements);
    ensure!(is_possible, Damaged, "a value has {elements} elements, and the limit is {max}");

    let mut variable = Variable {
        extent: Some(extent),
        owner: Owner { is_z: matches!(family, VdrKind::Z), number: number as u32 },
        record_varying: vdr.flags & Vdr::RECORD_VARYING != 0,
        stored_records,
        sparse: sparseness(vdr, header.version)?,
        flags: vdr.flags,
        blocking_factor: vdr.blocking_factor,
        vxr_head: vdr.vxr_head,
        ..Variable::new(vdr.name.text(), ty, elements as u32, &dims)
    };
    variable.check_size(stored_records)?;
    if vdr.flags & Vdr::HAS_PAD == 0 {
        variable.pad = header.default_pad(&variable).into();
    } else {
        variable.pad = SmallVec::from_slice(rest.bytes(variable.value_bytes() as usize));
        header.encoding.form(ty).decode_values(&mut variable.pad);
    }
    Ok(variable)
}

/// The sizes of the dimensions that vary.
fn read_dims(from: &mut FieldReader, family: VdrKind) -> Result<SmallVec<[u32; 4]>> {
    let mut sizes = match family {
        VdrKind::R { sizes } => SmallVec::from_slice(sizes),
        VdrKind::Z => {
            let rank = from.read();
            read_sizes(from, rank)?
        }
    };
    let varies = |_: &mut i32| from.read::<i32>() != 0;
    sizes.retain(varies);
    ensure!(sizes.iter().all(|&size| size > 0), Damaged, "its dimensions are {sizes:?}");
    Ok(sizes.into_iter().map(i32::cast_unsigned).collect())
}

fn type_of(vdr: &Vdr, version: FormatVersion, family: VdrKind) -> Result<DataType> {
    let ty = data_type(vdr.data_type)?;
    // Before CDF_EPOCH existed, the name said it.
    let is_epoch = version < FormatVersion::EPOCH
        && matches!(family, VdrKind::R { .. })
        && vdr.name.text().trim_ascii_end() == b"EPOCH"
        && ty.is_equivalent(DataType::Epoch);
    Ok(if is_epoch { DataType::Epoch } else { ty })
}

fn sparseness(vdr: &Vdr, version: FormatVersion) -> Result<Sparse> {
    if version < FormatVersion::SPARSE_RECORDS {
        return Ok(Sparse::None);
    }
    match vdr.sparse {
        0 => Ok(Sparse::None),
        1 => Ok(Sparse::Pad),
        2 => Ok(Sparse::Previous),
        code => Err(error!(Damaged, "unknown sparseness {code}")),
    }
}
