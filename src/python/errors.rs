//! Our errors as Python's exceptions.

use nix::libc;
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::{PyErr, import_exception};

use crate::base::{Error, Kind};

import_exception!(cdffs._errors, ChangedError);
import_exception!(cdffs._errors, DamageError);

impl From<Error> for PyErr {
    /// Given an errno, `OSError` picks its own subclass.
    fn from(Error { kind, message }: Error) -> Self {
        match kind {
            Kind::Damaged => DamageError::new_err((libc::EIO, message)),
            Kind::Stale | Kind::Superseded => ChangedError::new_err((libc::ESTALE, message)),
            Kind::Invalid => PyValueError::new_err(message),
            other => PyOSError::new_err((other.errno(), message)),
        }
    }
}
