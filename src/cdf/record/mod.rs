//! The records that a CDF is made of. `layouts.rs` declares each one's fields, once, for reading
//! and writing both.

mod dialect;
mod fields;
mod layouts;
mod numbers;

pub use dialect::{Dialect, Type};
pub(super) use fields::{
    Field, FieldReader, FieldWriter, Head, NameField, VdrReserve, VdrReserveRule,
};
pub(super) use layouts::{Adr, Aedr, Ccr, Cdr, CdrEnd, Cpr, Cvvr, Gdr, Uir, Vdr, Vxr, VxrEntry};
pub use numbers::{FileOffset, RecordNo};
