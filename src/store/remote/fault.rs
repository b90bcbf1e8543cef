//! Why one attempt at a request failed, which decides whether there is another.
//!
//! An `Error` says only which errno a reader gets, so a fault has a kind of its own.

use std::io::ErrorKind;
use std::time::Duration;

use crate::base::Error;

pub type AttemptResult<T> = Result<T, Fault>;

#[derive(Debug)]
pub struct Fault {
    pub kind: FaultKind,
    pub error: Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// Asking again would change nothing.
    Permanent,
    /// Only other credentials could help.
    Denied,
    /// No connection was made.
    Unreachable,
    /// The server stopped sending.
    TimedOut,
    /// A reset, a reply that was cut short, or a status such as 500.
    Transient,
    /// The server wants fewer requests, and may have said how long to wait.
    Overloaded(Option<Duration>),
}

impl Fault {
    pub fn is_final(&self) -> bool {
        matches!(self.kind, FaultKind::Permanent | FaultKind::Denied)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { kind: FaultKind::Permanent, error }
    }
}

/// `fault!(Transient, "the reply was cut short")`, which is EIO if it is the last.
macro_rules! fault_ {
    ($kind:ident $(($wait:expr))?, $($message:tt)+) => {
        $crate::store::remote::fault::Fault {
            kind: $crate::store::remote::fault::FaultKind::$kind $(($wait))?,
            error: $crate::base::error!(Io, $($message)+),
        }
    };
}
pub(super) use fault_ as fault;

/// Some of ureq's messages hold the URL, whose query may be a credential. Those are left out.
impl From<ureq::Error> for Fault {
    fn from(error: ureq::Error) -> Self {
        use ureq::{Error, Timeout};
        match error {
            Error::Io(error) => error.into(),
            Error::HostNotFound => fault!(Unreachable, "the host is not known"),
            Error::ConnectionFailed => fault!(Unreachable, "cannot connect"),
            Error::Timeout(Timeout::Resolve | Timeout::Connect) => {
                fault!(Unreachable, "cannot connect: timed out")
            }
            Error::ConnectProxyFailed(cause) => fault!(Unreachable, "the proxy: {cause}"),
            Error::Timeout(_) => fault!(TimedOut, "timed out waiting for the server"),
            Error::Rustls(cause) => tls_fault(&cause),
            Error::Protocol(cause) => fault!(Permanent, "the reply is not sound HTTP: {cause}"),
            Error::Http(_) | Error::BadUri(_) => fault!(Permanent, "the URL cannot be requested"),
            other => fault!(Permanent, "{other}"),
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
            | ErrorKind::AddrNotAvailable => fault!(Unreachable, "cannot connect: {cause}"),
            ErrorKind::UnexpectedEof => fault!(Transient, "the reply was cut short"),
            _ => fault!(Transient, "{cause}"),
        }
    }
}

fn tls_fault(cause: &rustls::Error) -> Fault {
    match cause {
        rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer) => fault!(
            Permanent,
            "the server's certificate is from an unknown authority; SSL_CERT_FILE can name one"
        ),
        rustls::Error::InvalidCertificate(flaw) => {
            fault!(Permanent, "the server's certificate is not accepted: {flaw}")
        }
        other => fault!(Permanent, "TLS failed: {other}"),
    }
}
