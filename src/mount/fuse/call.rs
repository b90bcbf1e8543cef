//! Who makes a request and about what. Its kind decides whether it may be repeated or given up, and
//! which of its errors are logged.

use std::cell::OnceCell;
use std::ffi::{OsStr, OsString};
use std::sync::Arc;

use fuser::{INodeNo, Request};

use crate::base::{Error, process};
use crate::mount::tree::{HandleNo, Inode, Requester, Tree};
use crate::store::local::is_daemon;
use crate::store::{Caller, User};
use CallKind::*;

/// Stands in for a requester whose ids the kernel does not give.
const NOBODY: u32 = 65534;

#[derive(Clone, Copy)]
pub enum CallKind {
    /// Finds or opens something, and changes nothing.
    Query,
    OpenToWrite,
    Access,
    List,
    Read(HandleNo),
    /// Changes something by its name or inode.
    Change,
    /// Changes something through a handle.
    Write,
    /// Flushes or releases a handle.
    Close,
}

pub struct Call {
    pub kind: CallKind,
    pub id: u64,
    pub pid: u32,
    pub ino: Inode,
    /// The name in `ino` that it is about, if any.
    pub name: OsString,
    uid: u32,
    gid: u32,
    /// Found at first need, since a request on a handle has its opener's rights.
    caller: OnceCell<Caller>,
}

impl Call {
    pub fn new(kind: CallKind, request: &Request, ino: INodeNo) -> Self {
        Self::named(kind, request, ino, OsStr::new(""))
    }

    pub fn named(kind: CallKind, request: &Request, parent: INodeNo, name: &OsStr) -> Self {
        let (id, pid, ino) = (request.request_id().0, request.pid(), Inode(parent.0));
        let (uid, gid) = (request.uid().unwrap_or(NOBODY), request.gid().unwrap_or(NOBODY));
        Self { kind, id, pid, ino, name: name.into(), uid, gid, caller: OnceCell::new() }
    }

    pub fn caller(&self) -> &Caller {
        let Self { uid, gid, .. } = *self;
        self.caller.get_or_init(|| {
            if is_daemon(uid) {
                return Caller::Daemon;
            }
            // The kernel gives no groups, and the process's number may have gone to another by now.
            let status = process::status(self.pid);
            let own_status = status.filter(|s| [s.ruid, s.euid, s.suid, s.fuid].contains(&uid));
            let groups = own_status.map(|status| status.groups).unwrap_or_default();
            Caller::Other(Arc::new(User { uid, gid, groups }))
        })
    }

    pub fn requester(&self) -> Requester<'_> {
        Requester { caller: self.caller(), thread: Some(self.pid) }
    }

    /// A request on an open file follows our saves by itself, and must not be done twice.
    pub fn may_be_repeated(&self) -> bool {
        !matches!(self.kind, Read(_) | Write | Close)
    }

    /// If it changes something, its process must hear how it ended.
    pub fn may_be_given_up(&self) -> bool {
        !matches!(self.kind, Change | Write | Close)
    }

    pub fn log(&self, tree: &Tree, error: &Error) {
        let is_wanted = match self.kind {
            // That a name is missing, out of date or not the caller's to see is an everyday answer.
            Query => !error.is_about_a_name(),
            OpenToWrite => !error.is_about_a_name() || error.is_denied(),
            // "No" is an answer to `access`, and the tree logs what is worth it of a close.
            Access | Close => false,
            List | Read(_) | Change | Write => true,
        };
        if is_wanted {
            let mut path = tree.nodes.get(self.ino).map(|node| node.path()).unwrap_or_default();
            if !self.name.is_empty() {
                path.push(&self.name);
            }
            tree.events.error(&path, self.caller(), error);
        }
    }
}
