//! The one error type: a kind that becomes an errno, and a message in a user's words.

use std::{fmt, io};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A source is not a sound CDF.
    Damaged,
    /// The storage or the network failed, and may work the next time.
    Io,
    /// A source was changed by someone else.
    Stale,
    /// The work began with a snapshot that a save has since replaced, and can be done again.
    Superseded,
    /// What was written or asked for makes no sense.
    Invalid,
    NotFound,
    Busy,
    ReadOnly,
    /// Nobody may do this.
    Forbidden,
    /// This user may not do this.
    Denied,
    Exists,
    TooBig,
    /// An errno from the system.
    Os(i32),
}

impl Kind {
    pub fn errno(self) -> i32 {
        use nix::libc::*;
        match self {
            Self::Damaged | Self::Io => EIO,
            Self::Stale | Self::Superseded => ESTALE,
            Self::Invalid => EINVAL,
            Self::NotFound => ENOENT,
            Self::Busy => EBUSY,
            Self::ReadOnly => EROFS,
            Self::Forbidden => EPERM,
            Self::Denied => EACCES,
            Self::Exists => EEXIST,
            Self::TooBig => EFBIG,
            Self::Os(errno) => errno,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// Picks the errno.
    pub kind: Kind,
    pub message: String,
}

/// `error!(Damaged, "VXR at {at:#x} links to itself")`
macro_rules! error_ {
    ($kind:ident, $($message:tt)+) => {
        $crate::base::Error::new($crate::base::Kind::$kind, format!($($message)+))
    };
}
pub(crate) use error_ as error;

/// Returns [`error!`] unless the condition holds.
macro_rules! ensure_ {
    ($holds:expr, $($error:tt)+) => {
        if !$holds {
            return Err($crate::base::error!($($error)+));
        }
    };
}
pub(crate) use ensure_ as ensure;

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn missing() -> Self {
        Self::new(Kind::NotFound, "no such file or directory")
    }

    /// For work that has panicked.
    pub fn bug() -> Self {
        Self::new(Kind::Io, "cdffs has a bug; the log has its place")
    }

    /// The same cause, with another errno.
    pub fn as_kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    pub fn is_superseded(&self) -> bool {
        self.kind == Kind::Superseded
    }

    /// Whether the bytes themselves are wrong, so that this version of a file always fails so.
    pub fn is_damage(&self) -> bool {
        self.kind == Kind::Damaged
    }

    pub fn is_missing(&self) -> bool {
        self.kind == Kind::NotFound
    }

    /// Whether a path leads to nothing that the caller can see.
    pub fn is_unreachable(&self) -> bool {
        matches!(self.kind, Kind::NotFound | Kind::Denied | Kind::Os(nix::libc::ENOTDIR))
    }

    /// Whether links lead in a circle, or to a name that no file can have.
    pub fn leads_nowhere(&self) -> bool {
        matches!(self.kind, Kind::Os(nix::libc::ELOOP | nix::libc::ENAMETOOLONG))
    }

    /// Whether the caller lacks a right.
    pub fn is_denied(&self) -> bool {
        self.kind == Kind::Denied
    }

    /// Whether it says only that a name is wrong, out of date or not the caller's to see.
    pub fn is_about_a_name(&self) -> bool {
        self.is_unreachable()
            || matches!(
                self.kind,
                Kind::Stale | Kind::Superseded | Kind::Os(nix::libc::ENAMETOOLONG)
            )
    }

    /// Whether a name that was to be made exists.
    pub fn is_taken(&self) -> bool {
        self.kind == Kind::Exists
    }

    pub fn is_busy(&self) -> bool {
        self.kind == Kind::Busy
    }

    /// Whether a disk or a quota is used up.
    pub fn is_full(&self) -> bool {
        matches!(self.kind, Kind::Os(nix::libc::ENOSPC | nix::libc::EDQUOT))
    }

    /// Puts the name of a file or variable before the message.
    pub fn about(self, subject: impl fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        if let Some(ours) = error.get_ref().and_then(|inner| inner.downcast_ref::<Self>()) {
            return ours.clone();
        }
        let kind = match (error.kind(), error.raw_os_error()) {
            (io::ErrorKind::NotFound, _) => Kind::NotFound,
            (io::ErrorKind::PermissionDenied, _) => Kind::Denied,
            (io::ErrorKind::AlreadyExists, _) => Kind::Exists,
            (io::ErrorKind::StorageFull, None) => Kind::Os(nix::libc::ENOSPC),
            (_, Some(errno)) => Kind::Os(errno),
            // What a decoder says of its input.
            (io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput, None) => Kind::Damaged,
            (io::ErrorKind::UnexpectedEof, None) => Kind::Damaged,
            (_, None) => Kind::Io,
        };
        let text = error.to_string();
        let message = text.split(" (os error").next().unwrap_or_default().to_lowercase();
        Self::new(kind, message)
    }
}

impl From<nix::errno::Errno> for Error {
    fn from(errno: nix::errno::Errno) -> Self {
        io::Error::from(errno).into()
    }
}

impl From<rustix::io::Errno> for Error {
    fn from(errno: rustix::io::Errno) -> Self {
        io::Error::from(errno).into()
    }
}

/// Lets an error pass through `Read` and `Write` unchanged.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

pub trait Context<T> {
    fn about(self, subject: impl fmt::Display) -> Result<T>;

    /// Damage comes back as the inner error, so that `?` passes on only the others.
    fn catch_damage(self) -> Result<Result<T>>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn about(self, subject: impl fmt::Display) -> Result<T> {
        self.map_err(|error| error.into().about(subject))
    }

    fn catch_damage(self) -> Result<Result<T>> {
        match self.map_err(E::into) {
            Err(error) if !error.is_damage() => Err(error),
            outcome => Ok(outcome),
        }
    }
}
