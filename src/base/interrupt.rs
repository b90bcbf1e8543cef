//! Lets whoever calls the reader end long work on its own thread, as Python must for Ctrl-C.

use std::cell::RefCell;
use std::rc::Rc;

use super::{Error, Kind, Result};

type Check = Rc<dyn Fn() -> Result<()>>;

thread_local!(static CHECK: RefCell<Option<Check>> = const { RefCell::new(None) });

pub fn interrupted() -> Error {
    Error::new(Kind::Os(nix::libc::EINTR), "interrupted")
}

/// Does `work`, which fails as soon as it finds that `check` does.
pub fn with_check<T>(check: impl Fn() -> Result<()> + 'static, work: impl FnOnce() -> T) -> T {
    let outer = CHECK.replace(Some(Rc::new(check)));
    let outcome = work();
    CHECK.set(outer);
    outcome
}

/// Call it between steps, and with no mutex held, since the check may run any code.
pub fn check() -> Result<()> {
    CHECK.with_borrow(Option::clone).map_or(Ok(()), |check| check())
}
