//! fuser's calls, translated to the tree's.

use std::ffi::OsStr;
use std::io::IoSlice;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use fuser::*;
use nix::libc;

use super::call::{Call, CallKind};
use super::dispatch::Server;
use super::interrupt::Reply;
use super::listing;
use super::translate::{TTL, file_attr, name_ttl, open_mode};
use crate::base::{Result, ensure, error};
use crate::cache::Chunk;
use crate::mount::tree::{Attr, Caching, HandleNo, Inode, OpenFile, Opened, ReadPattern, Tree};
use crate::mount::write::{FlushKind, Route, Write};

/// One `writev` takes 1024 slices, and the reply's header is one of them.
const MAX_SLICES: usize = 1000;

pub struct Handlers(pub Arc<Server>);

fn file(tree: &Tree, handle: FileHandle) -> Result<Arc<OpenFile>> {
    tree.open_files.get(HandleNo(handle.0))
}

impl Server {
    fn answer_entry(&self, reply: Option<ReplyEntry>, attr: Attr) {
        let Some(reply) = reply else { return self.tree.forget(attr.ino, 1) };
        let shown = file_attr(&attr, &self.options);
        reply.entry_with_ttls(&TTL, &name_ttl(&attr), &shown, Generation(0));
    }

    fn answer_attr(&self, reply: Option<ReplyAttr>, attr: Attr) {
        if let Some(reply) = reply {
            reply.attr(&TTL, &file_attr(&attr, &self.options));
        }
    }

    fn answer_data(&self, reply: Option<ReplyData>, chunks: Vec<Chunk>) {
        let Some(reply) = reply else { return };
        let slices = chunks.iter().map(|chunk| &**chunk);
        match chunks.len() <= MAX_SLICES {
            true => reply.data_vectored(&slices.map(IoSlice::new).collect::<Vec<_>>()),
            false => reply.data(&slices.collect::<Vec<_>>().concat()),
        }
    }

    fn open_flags(&self, opened: &Opened, open_flags: i32) -> FopenFlags {
        // A big write comes in pieces, which need not be whole records. Only through the page cache
        // does the kernel follow the last piece with an fsync.
        let is_synchronous = open_flags & libc::O_DSYNC != 0;
        let is_bulk = opened.pattern == ReadPattern::Bulk;
        let is_direct = self.direct_io.load(Relaxed) && is_bulk && !is_synchronous;
        let mut flags = FopenFlags::empty();
        flags.set(FopenFlags::FOPEN_DIRECT_IO, is_direct || opened.caching == Caching::Never);
        flags.set(FopenFlags::FOPEN_KEEP_CACHE, opened.caching == Caching::Keep);
        flags.set(FopenFlags::FOPEN_NOFLUSH, opened.is_infallible);
        flags
    }
}

impl Handlers {
    /// Answers EPERM, and leaves the reason for `cdffs status`.
    fn forbid(&self, call: Call, reply: impl Reply, why: &'static str) {
        let refuse = move |_: &Tree, _: &Call| Err::<(), _>(error!(Forbidden, "{why}"));
        self.0.serve(call, reply, refuse, |_, _, ()| ());
    }

    /// Serves a request whose answer is only yes or no.
    fn confirm(
        &self,
        call: Call,
        reply: ReplyEmpty,
        work: impl FnMut(&Tree, &Call) -> Result<()> + Send + 'static,
    ) {
        self.0.serve(call, reply, work, |_, reply, ()| reply.into_iter().for_each(ReplyEmpty::ok));
    }
}

impl Filesystem for Handlers {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> std::io::Result<()> {
        // Without the first, O_TRUNC would look like a truncate by path.
        let needed = InitFlags::FUSE_ATOMIC_O_TRUNC | InitFlags::FUSE_DO_READDIRPLUS;
        config
            .add_capabilities(needed)
            .map_err(|_| std::io::Error::other("this kernel's FUSE is too old"))?;
        let _ = config.add_capabilities(InitFlags::FUSE_PARALLEL_DIROPS);
        // Before Linux 6.6, a file served by direct I/O cannot be mapped.
        let direct = !self.0.options.kernel_cache
            && config.add_capabilities(InitFlags::FUSE_DIRECT_IO_ALLOW_MMAP).is_ok();
        self.0.direct_io.store(direct, Relaxed);
        // This also bounds reads, which the kernel holds to 1 MiB in any case.
        let _ = config.set_max_write(1 << 20);
        // Read-ahead that waits for a hung source must not hold up everyone else's.
        let _ = config.set_max_background(512);
        Ok(())
    }

    fn interrupt(&self, _: &Request, id: RequestId) -> Result<(), Errno> {
        self.0.waiting.interrupt(&self.0.tree, id.0)
    }

    fn lookup(&self, req: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let call = Call::named(CallKind::Query, req, parent, name);
        let work = |tree: &Tree, call: &Call| tree.lookup(call.requester(), call.ino, &call.name);
        self.0.serve(call, reply, work, Server::answer_entry);
    }

    fn forget(&self, _: &Request, ino: INodeNo, count: u64) {
        self.0.tree.forget(Inode(ino.0), count);
    }

    fn getattr(&self, req: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        let work = |tree: &Tree, call: &Call| tree.attr(call.caller(), call.ino);
        self.0.serve(Call::new(CallKind::Query, req, ino), reply, work, Server::answer_attr);
    }

    /// Modes, owners and times follow the source. Setting them succeeds, for rsync's sake.
    fn setattr(
        &self,
        req: &Request,
        ino: INodeNo,
        _mode: Option<u32>,
        _uid: Option<u32>,
        _gid: Option<u32>,
        size: Option<u64>,
        _atime: Option<TimeOrNow>,
        _mtime: Option<TimeOrNow>,
        _ctime: Option<SystemTime>,
        handle: Option<FileHandle>,
        _crtime: Option<SystemTime>,
        _chgtime: Option<SystemTime>,
        _bkuptime: Option<SystemTime>,
        _flags: Option<BsdFileFlags>,
        _kill_suid_gid: bool,
        reply: ReplyAttr,
    ) {
        let work = move |tree: &Tree, call: &Call| {
            match (size, handle) {
                (Some(size), Some(handle)) => file(tree, handle)?.truncate(tree, size)?,
                (Some(size), None) => tree.truncate(call.caller(), call.ino, size)?,
                (None, _) => {}
            }
            tree.attr(call.caller(), call.ino)
        };
        self.0.serve(Call::new(CallKind::Change, req, ino), reply, work, Server::answer_attr);
    }

    fn access(&self, req: &Request, ino: INodeNo, mask: AccessFlags, reply: ReplyEmpty) {
        let rights = nix::unistd::AccessFlags::from_bits_truncate(mask.bits());
        self.confirm(Call::new(CallKind::Access, req, ino), reply, move |tree, call| {
            tree.access(call.caller(), call.ino, rights)
        });
    }

    fn statfs(&self, req: &Request, ino: INodeNo, reply: ReplyStatfs) {
        let work = |tree: &Tree, _: &Call| {
            Ok(tree.reader.archive.local_root().map(nix::sys::statvfs::statvfs).transpose()?)
        };
        self.0.serve(Call::new(CallKind::Query, req, ino), reply, work, |_, reply, s| {
            let Some(reply) = reply else { return };
            // A URL has no disk whose space could be told.
            let Some(s) = s else { return reply.statfs(0, 0, 0, 0, 0, 4096, 255, 4096) };
            let unit = s.fragment_size() as u32;
            reply.statfs(
                s.blocks(),
                s.blocks_free(),
                s.blocks_available(),
                s.files(),
                s.files_free(),
                unit,
                255,
                unit,
            );
        });
    }

    fn open(&self, req: &Request, ino: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        let mode = open_mode(flags.0);
        let kind = match mode.write {
            true if mode.truncate => CallKind::Change,
            true => CallKind::OpenToWrite,
            false => CallKind::Query,
        };
        let work = move |tree: &Tree, call: &Call| tree.open(call.requester(), call.ino, mode);
        self.0.serve(Call::new(kind, req, ino), reply, work, move |server, reply, opened| {
            let Some(reply) = reply else { return server.tree.release(opened.handle) };
            reply.opened(FileHandle(opened.handle.0), server.open_flags(&opened, flags.0));
        });
    }

    fn create(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        _mode: u32,
        _umask: u32,
        flags: i32,
        _: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        let call = Call::named(CallKind::Change, req, parent, name);
        let work = move |tree: &Tree, call: &Call| {
            tree.create(call.caller(), call.ino, &call.name, open_mode(flags))
        };
        self.0.serve(call, reply, work, move |server, reply, (attr, opened)| {
            let reply = reply.expect("a change is never given up");
            let (ttl, shown) = (name_ttl(&attr), file_attr(&attr, &server.options));
            let (handle, flags) = (FileHandle(opened.handle.0), server.open_flags(&opened, flags));
            reply.created_with_ttls(&TTL, &ttl, &shown, Generation(0), handle, flags);
        });
    }

    fn read(
        &self,
        req: &Request,
        ino: INodeNo,
        handle: FileHandle,
        at: u64,
        size: u32,
        _: OpenFlags,
        reader: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let call = Call::new(CallKind::Read(HandleNo(handle.0)), req, ino);
        // Only a direct read names its reader.
        let read = if reader.is_some() { OpenFile::read } else { OpenFile::fill };
        let work = move |tree: &Tree, _: &Call| read(&*file(tree, handle)?, tree, at, size.into());
        self.0.serve(call, reply, work, Server::answer_data);
    }

    fn write(
        &self,
        req: &Request,
        ino: INodeNo,
        handle: FileHandle,
        at: u64,
        bytes: &[u8],
        how: WriteFlags,
        flags: OpenFlags,
        writer: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let call = Call::new(CallKind::Write, req, ino);
        // Only a direct write names its writer.
        let route = match writer {
            _ if how.contains(WriteFlags::FUSE_WRITE_CACHE) => Route::Mapped,
            Some(_) => Route::Direct,
            None => Route::Cached,
        };
        let appends = route != Route::Mapped && flags.0 & libc::O_APPEND != 0;
        // No fsync follows a direct write that has asked for one, as `pwritev2` can.
        let syncs = route == Route::Direct && flags.0 & libc::O_DSYNC != 0;
        let write = move |server: &Server, bytes: &[u8]| {
            let written = server.work(&call, |tree, _| {
                let file = file(tree, handle)?;
                file.write(tree, &Write { at, appends, route, bytes })?;
                if syncs { file.flush(tree, FlushKind::Sync) } else { Ok(()) }
            });
            match written {
                Ok(()) => reply.written(bytes.len() as u32),
                Err(errno) => reply.error(errno),
            }
        };
        // The bytes are copied only if they must outlive this thread's buffer.
        if let Some(permit) = self.0.permit() {
            write(&self.0, bytes);
            drop(permit);
            return self.0.spinner.after_reply();
        }
        let bytes = bytes.to_vec();
        self.0.run(move |server| write(server, &bytes));
    }

    fn flush(
        &self,
        req: &Request,
        ino: INodeNo,
        handle: FileHandle,
        _: LockOwner,
        reply: ReplyEmpty,
    ) {
        self.confirm(Call::new(CallKind::Close, req, ino), reply, move |tree, _| {
            file(tree, handle)?.flush(tree, FlushKind::Close)
        });
    }

    fn fsync(&self, req: &Request, ino: INodeNo, handle: FileHandle, _: bool, reply: ReplyEmpty) {
        self.confirm(Call::new(CallKind::Close, req, ino), reply, move |tree, _| {
            file(tree, handle)?.flush(tree, FlushKind::Sync)
        });
    }

    fn release(
        &self,
        req: &Request,
        ino: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.confirm(Call::new(CallKind::Close, req, ino), reply, move |tree, _| {
            tree.release(HandleNo(handle.0));
            Ok(())
        });
    }

    /// Python asks of every file that it opens whether it is a terminal.
    fn ioctl(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        _: IoctlFlags,
        _: u32,
        _: &[u8],
        _: u32,
        reply: ReplyIoctl,
    ) {
        self.0.run(|_| reply.error(Errno::ENOTTY));
    }

    fn opendir(&self, req: &Request, ino: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        let call = Call::new(CallKind::Query, req, ino);
        let work = |tree: &Tree, call: &Call| tree.open_directory(call.caller(), call.ino);
        self.0.serve(call, reply, work, |server, reply, handle| match reply {
            Some(reply) => reply.opened(FileHandle(handle.0), FopenFlags::empty()),
            None => drop(server.tree.listings.remove(handle)),
        });
    }

    fn readdirplus(
        &self,
        req: &Request,
        ino: INodeNo,
        handle: FileHandle,
        offset: u64,
        reply: ReplyDirectoryPlus,
    ) {
        let call = Call::new(CallKind::List, req, ino);
        listing::serve(&self.0, call, HandleNo(handle.0), offset, reply);
    }

    fn releasedir(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        reply: ReplyEmpty,
    ) {
        self.0.tree.listings.remove(HandleNo(handle.0));
        reply.ok();
    }

    fn mkdir(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        umask: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let call = Call::named(CallKind::Change, req, parent, name);
        let work = move |tree: &Tree, call: &Call| {
            tree.make_directory(call.caller(), call.ino, &call.name, mode & !umask)
        };
        self.0.serve(call, reply, work, Server::answer_entry);
    }

    fn mknod(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        _: u32,
        _: u32,
        _: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let why = "a mount holds no pipes, sockets or devices; make it outside the mount";
        self.forbid(Call::named(CallKind::Change, req, parent, name), reply, why);
    }

    fn symlink(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        _: &Path,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let why = "a mount makes no symbolic links; make it in the source, or copy with `cp`";
        self.forbid(Call::named(CallKind::Change, req, parent, name), reply, why);
    }

    fn link(&self, req: &Request, _: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let why = "a mount makes no hard links; copy with `cp`";
        self.forbid(Call::named(CallKind::Change, req, parent, name), reply, why);
    }

    fn unlink(&self, req: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let call = Call::named(CallKind::Change, req, parent, name);
        self.confirm(call, reply, |tree, call| tree.remove(call.caller(), call.ino, &call.name));
    }

    fn rmdir(&self, req: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let why = "a mount removes no CDF and no directory; do that in the source";
        self.forbid(Call::named(CallKind::Change, req, parent, name), reply, why);
    }

    fn rename(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let call = Call::named(CallKind::Change, req, new_parent, new_name);
        let name = name.to_owned();
        self.confirm(call, reply, move |tree, call| {
            // The kernel has seen to "no replace" itself.
            ensure!(
                (flags - RenameFlags::RENAME_NOREPLACE).is_empty(),
                Invalid,
                "files cannot be exchanged; rename a scratch file over the file"
            );
            tree.rename(call.caller(), Inode(parent.0), &name, call.ino, &call.name)
        });
    }
}
