//! `readdirplus`, whose reply is filled entry by entry and can be given up in between.

use std::ffi::OsStr;
use std::sync::Arc;

use fuser::{Generation, ReplyDirectoryPlus};

use super::call::Call;
use super::dispatch::Server;
use super::translate::{TTL, file_attr, name_ttl};
use crate::mount::tree::{Attr, HandleNo};

pub fn serve(
    server: &Arc<Server>,
    call: Call,
    handle: HandleNo,
    offset: u64,
    reply: ReplyDirectoryPlus,
) {
    let reply = server.waiting.add(&call, reply);
    server.run(move |server| {
        let mut referenced = Vec::new();
        let mut add = |name: &OsStr, attr: &Attr, next: u64| {
            let mut reply = reply.lock();
            let Some(reply) = reply.as_mut() else { return false };
            let shown = file_attr(attr, &server.options);
            let name_ttl = name_ttl(attr);
            let is_full =
                reply.add_with_ttls(shown.ino, next, name, &TTL, &name_ttl, &shown, Generation(0));
            if is_full {
                return false;
            }

            if name != "." && name != ".." {
                referenced.push(attr.ino);
            }
            true
        };
        let result =
            server.work(&call, |tree, _| tree.listings.get(handle)?.read(tree, offset, &mut add));
        match (server.waiting.take(&call, &reply), result) {
            (None, _) => referenced.into_iter().for_each(|ino| server.tree.forget(ino, 1)),
            (Some(reply), Err(errno)) => reply.error(errno),
            (Some(reply), Ok(())) => reply.ok(),
        }
    });
}
