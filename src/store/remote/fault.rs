//! Why one attempt at a request failed, which decides whether there is another.
//!
//! An `Error` says only which errno a reader gets, so it is made once the last attempt has failed.

use std::io::ErrorKind;
use std::time::Duration;

use crate::base::{Error, Kind, error};

pub type AttemptResult<T> = Result<T, Fault>;

#[derive(Debug)]
pub enum Fault {
    /// Asking again would change nothing.
    Permanent(Error),
    /// Only other credentials could help.
    Denied(String),
    /// No connection was made.
    Unreachable(String),
    /// The server stopped sending.
    TimedOut(String),
    /// A reset, a reply that was cut short, or a status such as 500.
    Transient(String),
    /// The server wants fewer requests, and may have said how long to wait.
    Overloaded { cause: String, retry_after: Option<Duration> },
}

impl Fault {
    /// The cause, if another attempt may end otherwise.
    pub fn retryable_cause(&mut self) -> Option<&mut String> {
        match self {
            Self::Permanent(_) | Self::Denied(_) => None,
            Self::Unreachable(cause)
            | Self::TimedOut(cause)
            | Self::Transient(cause)
            | Self::Overloaded { cause, .. } => Some(cause),
        }
    }

    pub fn into_error(mut self) -> Error {
        match self {
            Self::Permanent(error) => error,
            // Not `Kind::Denied`, which a merge takes for a lasting fact and goes on without the
            // file. A server also says this when a token has expired, or when it has had enough.
            Self::Denied(cause) => Error::new(Kind::Os(nix::libc::EACCES), cause),
            _ => Error::new(Kind::Io, self.retryable_cause().cloned().unwrap_or_default()),
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Permanent(error)
    }
}

/// `return Err(permanent!("..."))` gives up a request whose reply makes no sense.
macro_rules! permanent_ {
    ($($message:tt)+) => {
        $crate::store::remote::fault::Fault::Permanent($crate::base::error!(Io, $($message)+))
    };
}
pub(super) use permanent_ as permanent;

/// Some of ureq's messages hold the URL, whose query may be a credential. Those are left out.
impl From<ureq::Error> for Fault {
    fn from(error: ureq::Error) -> Self {
        use ureq::{Error, Timeout};
        match error {
            Error::Io(error) => error.into(),
            Error::HostNotFound => Self::Unreachable("the host is not known".into()),
            Error::ConnectionFailed => Self::Unreachable("cannot connect".into()),
            Error::Timeout(Timeout::Resolve | Timeout::Connect) => {
                Self::Unreachable("cannot connect: timed out".into())
            }
            Error::ConnectProxyFailed(cause) => Self::Unreachable(format!("the proxy: {cause}")),
            Error::Timeout(_) => Self::TimedOut("timed out waiting for the server".into()),
            Error::Rustls(cause) => tls_fault(&cause),
            Error::Protocol(cause) => permanent!("the reply is not sound HTTP: {cause}"),
            Error::Http(_) | Error::BadUri(_) => permanent!("the URL cannot be requested"),
            other => permanent!("{other}"),
        }
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        if let Some(cause) = error.get_ref().and_then(|inner| inner.downcast_ref()) {
            return tls_fault(cause);
        }
        let error = match error.downcast::<ureq::Error>() {
            Ok(inner) => return inner.into(),
            Err(error) => error,
        };
        let kind = error.kind();
        let cause = Error::from(error).message;
        match kind {
            ErrorKind::ConnectionRefused
            | ErrorKind::HostUnreachable
            | ErrorKind::NetworkUnreachable
            | ErrorKind::AddrNotAvailable => Self::Unreachable(format!("cannot connect: {cause}")),
            ErrorKind::UnexpectedEof => Self::Transient("the reply was cut short".into()),
            _ => Self::Transient(cause),
        }
    }
}

fn tls_fault(cause: &rustls::Error) -> Fault {
    Fault::Permanent(match cause {
        rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer) => error!(
            Io,
            "the server's certificate is from an unknown authority; SSL_CERT_FILE can name one"
        ),
        rustls::Error::InvalidCertificate(flaw) => {
            error!(Io, "the server's certificate is not accepted: {flaw}")
        }
        other => error!(Io, "TLS failed: {other}"),
    })
}
