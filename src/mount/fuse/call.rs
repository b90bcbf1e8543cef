//! Who makes a request and about what, and how requests of its kind are treated.

use std::ffi::{OsStr, OsString};

use fuser::{INodeNo, Request};

use crate::base::{Error, process};
use crate::mount::tree::HandleNo;
use crate::mount::tree::{Inode, Tree};
use crate::store::Caller;
use crate::store::User;
use crate::store::local::is_daemon;
use std::sync::Arc;

/// Stands in for a requester whose ids the kernel does not give.
const NOBODY: u32 = 65534;

pub struct Call {
    pub id: u64,
    pub pid: u32,
    pub on_interrupt: OnInterrupt,
    uid: u32,
    gid: u32,
    rights: RightsOf,
    logged: Logged,
    ino: Inode,
    name: OsString,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnInterrupt {
    /// It changes something, so its process must hear how it ended.
    Finish,
    GiveUp,
    /// The tree is told, so that closing this handle fails too.
    GiveUpRead {
        handle: HandleNo,
    },
}

enum RightsOf {
    Requester,
    /// The handle has them already.
    Opener,
}

enum Logged {
    Errors,
    /// That a name is missing, out of date or not the caller's to see is an everyday answer.
    UnusualErrors,
    Nothing,
}

impl Call {
    /// Changes something by its name or inode.
    pub fn change(request: &Request, ino: INodeNo) -> Self {
        Self {
            id: request.request_id().0,
            pid: request.pid(),
            on_interrupt: OnInterrupt::Finish,
            uid: request.uid().unwrap_or(NOBODY),
            gid: request.gid().unwrap_or(NOBODY),
            rights: RightsOf::Requester,
            logged: Logged::Errors,
            ino: Inode(ino.0),
            name: OsString::new(),
        }
    }

    /// Changes something through a handle.
    pub fn write(request: &Request, ino: INodeNo) -> Self {
        Self { rights: RightsOf::Opener, ..Self::change(request, ino) }
    }

    /// Flushes or releases a handle. The tree logs what is worth it.
    pub fn close(request: &Request, ino: INodeNo) -> Self {
        Self { logged: Logged::Nothing, ..Self::write(request, ino) }
    }

    /// Finds or opens something, and changes nothing.
    pub fn look(request: &Request, ino: INodeNo) -> Self {
        let on_interrupt = OnInterrupt::GiveUp;
        Self { on_interrupt, logged: Logged::UnusualErrors, ..Self::change(request, ino) }
    }

    /// Asks whether something is allowed, so that "no" is not an error to log.
    pub fn access(request: &Request, ino: INodeNo) -> Self {
        Self { logged: Logged::Nothing, ..Self::look(request, ino) }
    }

    pub fn read(request: &Request, ino: INodeNo, handle: HandleNo) -> Self {
        Self { on_interrupt: OnInterrupt::GiveUpRead { handle }, ..Self::write(request, ino) }
    }

    /// Reads from an open directory.
    pub fn list(request: &Request, ino: INodeNo) -> Self {
        Self { logged: Logged::Errors, ..Self::look(request, ino) }
    }

    /// The call is about this name in its inode.
    pub fn named(self, name: &OsStr) -> Self {
        Self { name: name.into(), ..self }
    }

    fn requester(&self) -> Caller {
        let Self { uid, gid, .. } = *self;
        if is_daemon(uid) {
            return Caller::Daemon;
        }
        // The kernel gives no groups, and the process's number may have gone to another by now.
        let status = process::status(self.pid);
        let own_status = status.filter(|s| [s.ruid, s.euid, s.suid, s.fuid].contains(&uid));
        let groups = own_status.map(|status| status.groups).unwrap_or_default();
        Caller::Other(Arc::new(User { uid, gid, groups }))
    }

    /// A request on an open file follows our saves by itself, and must not be done twice.
    pub fn may_be_repeated(&self) -> bool {
        matches!(self.rights, RightsOf::Requester)
    }

    /// Whose rights the work is given.
    pub fn caller(&self) -> Caller {
        match self.rights {
            RightsOf::Requester => self.requester(),
            RightsOf::Opener => Caller::Daemon,
        }
    }

    pub fn log(&self, tree: &Tree, error: &Error) {
        let is_wanted = match self.logged {
            Logged::Errors => true,
            Logged::UnusualErrors => !error.is_about_a_name(),
            Logged::Nothing => false,
        };
        if !is_wanted {
            return;
        }
        let mut path = tree.path_of(self.ino);
        if !self.name.is_empty() {
            path.push(&self.name);
        }
        tree.events.error(&path, &self.requester(), error);
    }
}
