//! Finding the master file of a dataset: in the directory that the user named, or beside the data.

use std::ffi::OsStr;
use std::sync::Arc;

use super::Sources;
use super::master::{Master, Precedence};
use super::refusal::Unreadable;
use crate::base::{Id, Result};
use crate::catalogue::name::FileName;
use crate::catalogue::series::DatedFile;
use crate::catalogue::walk::{Catalogue, Scope, is_lasting};
use crate::file::Snapshot;
use crate::store::{Archive, ResolvedPath};

/// The outcome of looking for a master.
#[derive(Default)]
pub struct MasterChoice {
    pub master: Option<Arc<Master>>,
    /// Which higher versions could not be read.
    pub warnings: Vec<String>,
    /// Those that would apply, and for which no lower version stands in.
    pub unreadable: Vec<Unreadable>,
}

/// The master of a dataset, one of whose files has this name. `beside` holds its files.
pub fn for_dataset(sources: Sources, name: &FileName, beside: &Catalogue) -> Result<MasterChoice> {
    let mut choice = among_named(sources, name)?;
    choice.choose(sources, beside, name, Precedence::FillsGaps)?;
    Ok(choice)
}

/// The master of the CDF of this name in a directory.
pub fn for_cdf(
    sources: Sources,
    directory: Option<&ResolvedPath>,
    file_name: &OsStr,
) -> Result<MasterChoice> {
    let Some(name) = FileName::parse(file_name).filter(|name| name.dates.is_some()) else {
        return Ok(MasterChoice::default());
    };
    let mut choice = among_named(sources, &name)?;
    if choice.master.is_some() {
        return Ok(choice);
    }
    let beside = match (directory, around_lone_cdf(sources.archive)) {
        (Some(directory), _) => sources.catalogue(directory, Scope::Masters),
        (None, Some(around)) => masters_in(sources, &around),
        (None, None) => return Ok(choice),
    };
    match beside {
        Ok(beside) => choice.choose(sources, &beside, &name, Precedence::FillsGaps)?,
        // A file can be read in a directory that cannot be listed.
        Err(error) if is_lasting(&error) => {}
        Err(error) => return Err(error),
    }
    Ok(choice)
}

/// The directory of a CDF that is a whole archive, unless that is out of bounds or on a server,
/// where we stay at the address that we were given.
fn around_lone_cdf(archive: &Archive) -> Option<Archive> {
    if archive.bounds.confined || archive.store.is_remote() {
        return None;
    }
    Some(Archive { root: archive.root.parent()?.into(), ..archive.clone() })
}

fn masters_in(sources: Sources, archive: &Archive) -> Result<Arc<Catalogue>> {
    Sources { archive, ..sources }.catalogue(&archive.top(sources.caller)?, Scope::Masters)
}

fn among_named(sources: Sources, name: &FileName) -> Result<MasterChoice> {
    let mut choice = MasterChoice::default();
    let Some(archive) = sources.masters else { return Ok(choice) };
    match masters_in(sources, archive) {
        Ok(named) => choice.choose(sources, &named, name, Precedence::Wins)?,
        Err(cause) if is_lasting(&cause) => {
            choice.unreadable.push(Unreadable { name: archive.address(), cause });
        }
        Err(error) => return Err(error),
    }
    Ok(choice)
}

fn read(
    sources: Sources,
    catalogue: &Catalogue,
    entry: &DatedFile,
    precedence: Precedence,
) -> Result<Arc<Master>> {
    let snapshot = sources.files.open_resolved(sources.caller, &catalogue.find(entry)?)?;
    let id = snapshot.id().with((&entry.below, precedence));
    let read = || Master::read(sources.caller, &snapshot, entry.below.clone(), precedence);
    sources.metadata().get_or_make(id, read)
}

impl MasterChoice {
    pub fn id(&self, id_of: fn(&Snapshot) -> Id) -> Id {
        let unreadable = self.unreadable.iter().map(|file| (&file.name, &file.cause.message));
        let master = self.master.as_ref().map(|master| master.id(id_of));
        Id::of((master, &self.warnings, Vec::from_iter(unreadable)))
    }

    /// Takes the highest version that can be read, unless a master has been chosen already.
    fn choose(
        &mut self,
        sources: Sources,
        catalogue: &Catalogue,
        name: &FileName,
        precedence: Precedence,
    ) -> Result<()> {
        let masters = catalogue.datasets.masters(&name.dataset).iter();
        let fitting = masters.filter(|entry| ["", &name.kind].contains(&entry.name.kind.as_str()));
        let mut unreadable = Vec::new();
        for entry in fitting {
            if self.master.is_some() {
                break;
            }
            match read(sources, catalogue, entry, precedence) {
                Ok(master) => self.master = Some(master),
                Err(cause) if is_lasting(&cause) => {
                    unreadable.push(Unreadable { name: entry.below.clone(), cause });
                }
                Err(error) => return Err(error.about(&entry.below)),
            }
        }
        let Some(master) = &self.master else {
            self.unreadable.append(&mut unreadable);
            return Ok(());
        };
        for Unreadable { name, cause } in unreadable {
            let warning = format!("the master {} applies instead of {name}: {cause}", master.name);
            self.warnings.push(warning);
        }
        Ok(())
    }
}
