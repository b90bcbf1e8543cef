//! New files, which appear whole or not at all.

use super::site::{Site, random};
use crate::base::{Extent, ReadAt, Result};
use crate::cdf::write::draft::FileDraft;
use crate::cdf::write::{Change, layout};
use crate::cdf::{Compression, Header, envelope};
use crate::edit::store::WritableFile;

/// Makes an empty CDF.
pub fn create(site: Site, mode: u16) -> Result<()> {
    let mut draft = FileDraft::temporary()?;
    let nothing: &[u8] = &[];
    let size =
        layout::draft(&nothing, &Change::of(&Header::blank(), Compression::None), 1, &mut draft)?;
    let magic = [envelope::V3, envelope::PLAIN].as_flattened().try_into().expect("8 bytes");
    let bytes = draft.over(&nothing, magic, size)?.read_vec(Extent { at: 0, size })?;
    create_whole(site, mode, |file| file.write_bytes(0, &bytes))
}

/// Fills a file under a temporary name, and then names it, durably, unless the name is taken.
pub(super) fn create_whole(
    site: Site,
    mode: u16,
    fill: impl FnOnce(&dyn WritableFile) -> Result<()>,
) -> Result<()> {
    let Site { store, caller, path } = site;
    let temporary = path.with_file_name(format!(".cdffs-{:016x}", random()?));
    let file = store.create(caller, &temporary, mode)?;
    let fill_and_name = || {
        fill(&*file)?;
        file.sync()?;
        store.rename(caller, &temporary, path)
    };
    if let Err(error) = fill_and_name() {
        let _ = store.remove(caller, &temporary);
        return Err(error);
    }
    site.sync_directory()
}
