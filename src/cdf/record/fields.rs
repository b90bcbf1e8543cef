//! The kinds of field, each to and from its big-endian bytes.
//!
//! Writing what was read gives the same bytes, so a save keeps what we do not understand.

use super::dialect::{Dialect, Type};
use super::numbers::{FileOffset, RecordNo};

/// A field, or several in a row.
pub trait Field<'a>: Sized {
    fn size(dialect: Dialect) -> u64;

    fn read(from: &mut FieldReader<'a>) -> Self;

    fn write(&self, to: &mut FieldWriter);
}

/// Declares a struct whose fields lie in the file in the order of their declaration.
macro_rules! fields {
    ($(
        $(#[$doc:meta])*
        struct $name:ident $(<$lifetime:lifetime>)? {
            $($(#[$field_doc:meta])* $field:ident: $ty:ty,)*
        }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq)]
        pub struct $name $(<$lifetime>)? {
            $($(#[$field_doc])* pub $field: $ty,)*
        }

        impl<'a> Field<'a> for $name $(<$lifetime>)? {
            #[inline]
            fn size(dialect: Dialect) -> u64 {
                0 $(+ <$ty>::size(dialect))*
            }

            #[inline]
            fn read(from: &mut FieldReader<'a>) -> Self {
                Self { $($field: from.read(),)* }
            }

            fn write(&self, to: &mut FieldWriter) {
                $(to.write(&self.$field);)*
            }
        }
    )*};
}
pub(super) use fields;

fields! {
    /// What every record begins with.
    struct Head {
        /// Of the whole record.
        size: u64,
        /// A [`Type`], in a sound file.
        ty: i32,
    }
}

/// Gives a record's fields in order. Past the end they read as zero, and the record must then be
/// refused.
#[derive(Clone)]
pub struct FieldReader<'a> {
    rest: &'a [u8],
    dialect: Dialect,
    has_overrun: bool,
    pub vdr_reserve: VdrReserveRule,
}

impl<'a> FieldReader<'a> {
    pub fn new(bytes: &'a [u8], dialect: Dialect) -> Self {
        Self { rest: bytes, dialect, has_overrun: false, vdr_reserve: VdrReserveRule::Absent }
    }

    #[inline]
    pub fn read<F: Field<'a>>(&mut self) -> F {
        F::read(self)
    }

    /// The next `count` bytes, or none if there are fewer.
    #[inline]
    pub fn bytes(&mut self, count: usize) -> &'a [u8] {
        let bytes = self.rest.split_off(..count);
        self.has_overrun |= bytes.is_none();
        bytes.unwrap_or_default()
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> [u8; N] {
        let Some((bytes, rest)) = self.rest.split_first_chunk() else {
            self.has_overrun = true;
            return [0; N];
        };
        self.rest = rest;
        *bytes
    }

    /// All that has not been read.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn has_overrun(&self) -> bool {
        self.has_overrun
    }
}

/// Collects fields as bytes.
pub struct FieldWriter {
    bytes: Vec<u8>,
    dialect: Dialect,
}

impl FieldWriter {
    pub fn new(dialect: Dialect) -> Self {
        Self { bytes: Vec::with_capacity(128), dialect }
    }

    /// Begins a record, whose size [`Self::finish_record`] will set.
    pub fn record(dialect: Dialect, ty: Type) -> Self {
        let mut encoder = Self::new(dialect);
        encoder.write(&Head { size: 0, ty: ty as i32 });
        encoder
    }

    pub fn write<'a>(&mut self, field: &impl Field<'a>) {
        field.write(self);
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub fn finish(self) -> Vec<u8> {
        self.bytes
    }

    /// The whole record, whose size is whatever its fields came to.
    pub fn finish_record(mut self) -> Vec<u8> {
        let size = (self.bytes.len() as u64).to_be_bytes();
        let word = self.dialect.word() as usize;
        self.bytes[..word].copy_from_slice(&size[8 - word..]);
        self.bytes
    }
}

impl Field<'_> for i32 {
    fn size(_: Dialect) -> u64 {
        4
    }

    #[inline]
    fn read(from: &mut FieldReader) -> Self {
        Self::from_be_bytes(from.array())
    }

    fn write(&self, to: &mut FieldWriter) {
        to.bytes(&self.to_be_bytes());
    }
}

/// A size in bytes. A negative one is a huge number.
impl Field<'_> for u64 {
    fn size(dialect: Dialect) -> u64 {
        dialect.word()
    }

    #[inline]
    fn read(from: &mut FieldReader) -> Self {
        match from.dialect {
            Dialect::V2 => i64::from(from.read::<i32>()) as Self,
            Dialect::V3 => Self::from_be_bytes(from.array()),
        }
    }

    fn write(&self, to: &mut FieldWriter) {
        match to.dialect {
            Dialect::V2 => to.write(&(*self as i32)),
            Dialect::V3 => to.bytes(&self.to_be_bytes()),
        }
    }
}

/// A number with a type of its own lies in the file as the number does.
macro_rules! wrapped_fields {
    ($($name:ident($number:ty)),*) => {$(
        impl Field<'_> for $name {
            fn size(dialect: Dialect) -> u64 {
                <$number>::size(dialect)
            }

            #[inline]
            fn read(from: &mut FieldReader) -> Self {
                Self(from.read())
            }

            fn write(&self, to: &mut FieldWriter) {
                to.write(&self.0);
            }
        }
    )*};
}
wrapped_fields!(FileOffset(u64), RecordNo(i32));

/// A name, with whatever follows the NUL that ends it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct NameField<'a>(pub &'a [u8]);

impl<'a> NameField<'a> {
    pub fn text(self) -> &'a [u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

impl<'a> Field<'a> for NameField<'a> {
    fn size(dialect: Dialect) -> u64 {
        dialect.name_bytes() as u64
    }

    fn read(from: &mut FieldReader<'a>) -> Self {
        Self(from.bytes(from.dialect.name_bytes()))
    }

    fn write(&self, to: &mut FieldWriter) {
        let end = to.bytes.len() + to.dialect.name_bytes();
        to.bytes(self.0);
        to.bytes.resize(end, 0);
    }
}

/// The 128 bytes that a VDR reserves before version 2.5, or none.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct VdrReserve<'a>(pub &'a [u8]);

impl VdrReserve<'_> {
    pub const ZEROS: Self = Self(&[0; 128]);
}

/// Whether the VDRs of a file have a [`VdrReserve`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum VdrReserveRule {
    Absent,
    Present,
    /// NASA's library may have cut it out. The field that then lies in its place is never zero.
    IfZero,
}

impl<'a> Field<'a> for VdrReserve<'a> {
    /// In a file that has none.
    fn size(_: Dialect) -> u64 {
        0
    }

    fn read(from: &mut FieldReader<'a>) -> Self {
        let is_present = match from.vdr_reserve {
            VdrReserveRule::Absent => false,
            VdrReserveRule::Present => true,
            VdrReserveRule::IfZero => from.clone().read::<i32>() == 0,
        };
        Self(if is_present { from.bytes(Self::ZEROS.0.len()) } else { &[] })
    }

    fn write(&self, to: &mut FieldWriter) {
        to.bytes(self.0);
    }
}
