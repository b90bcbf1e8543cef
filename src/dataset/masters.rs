//! Finding the master file of a dataset: in the directory that the user named, or beside the data.

use std::ffi::OsStr;
use std::sync::Arc;

use super::master::{Master, Precedence};
use super::refusal::Unreadable;
use crate::base::{Id, Memo, Result};
use crate::catalogue::name::FileName;
use crate::catalogue::series::Entry;
use crate::catalogue::walk::{Catalogue, Catalogues, Scope, is_lasting};
use crate::file::Files;
use crate::store::{Archive, Caller, Found};

/// How many masters are kept parsed.
const KEPT: u64 = 16;

pub struct Masters {
    files: Arc<Files>,
    /// What `--masters` names.
    named: Option<Archive>,
    catalogues: Catalogues,
    parsed: Memo<Id, Arc<Master>>,
}

/// The outcome of looking for a master.
#[derive(Default)]
pub struct MasterChoice {
    pub master: Option<Arc<Master>>,
    /// Which higher versions could not be read.
    pub warnings: Vec<String>,
    /// Those that would apply, and for which no lower version stands in.
    pub unreadable: Vec<Unreadable>,
}

impl MasterChoice {
    pub fn id(&self) -> Id {
        let unreadable = self.unreadable.iter().map(|file| (&file.name, &file.cause.message));
        let master = self.master.as_ref().map(|master| master.id);
        Id::of((master, &self.warnings, Vec::from_iter(unreadable)))
    }
}

/// The directory of a CDF that is a whole archive, unless that is out of bounds or on a server,
/// where we stay at the address that we were given.
fn around_lone_cdf(archive: &Archive) -> Option<Archive> {
    if archive.bounds.confined || !archive.store.is_writable() {
        return None;
    }
    Some(Archive { root: archive.root.parent()?.into(), ..archive.clone() })
}

impl Masters {
    pub fn new(files: Arc<Files>, named: Option<Archive>) -> Self {
        Self { files, named, catalogues: Catalogues::default(), parsed: Memo::new(KEPT) }
    }

    /// The master of a dataset, one of whose files has this name. `beside` holds its files.
    pub fn for_dataset(
        &self,
        caller: &Caller,
        name: &FileName,
        beside: &Catalogue,
    ) -> Result<MasterChoice> {
        let mut choice = self.among_named(caller, name)?;
        self.choose(caller, beside, name, Precedence::FillsGaps, &mut choice)?;
        Ok(choice)
    }

    /// The master of the CDF of this name in a directory.
    pub fn for_cdf(
        &self,
        caller: &Caller,
        archive: &Archive,
        directory: Option<&Found>,
        file_name: &OsStr,
    ) -> Result<MasterChoice> {
        let Some(name) = FileName::parse(file_name).filter(|name| name.dates.is_some()) else {
            return Ok(MasterChoice::default());
        };
        let mut choice = self.among_named(caller, &name)?;
        if choice.master.is_some() {
            return Ok(choice);
        }
        let beside = match directory {
            Some(directory) => self.catalogues.get(caller, archive, directory, Scope::Masters),
            None => match around_lone_cdf(archive) {
                Some(around) => self.in_top_of(caller, &around),
                None => return Ok(choice),
            },
        };
        match beside {
            Ok(beside) => {
                self.choose(caller, &beside, &name, Precedence::FillsGaps, &mut choice)?
            }
            // A file can be read in a directory that cannot be listed.
            Err(error) if is_lasting(&error) => {}
            Err(error) => return Err(error),
        }
        Ok(choice)
    }

    fn in_top_of(&self, caller: &Caller, archive: &Archive) -> Result<Arc<Catalogue>> {
        self.catalogues.get(caller, archive, &archive.top(caller)?, Scope::Masters)
    }

    fn among_named(&self, caller: &Caller, name: &FileName) -> Result<MasterChoice> {
        let mut choice = MasterChoice::default();
        let Some(archive) = &self.named else { return Ok(choice) };
        match self.in_top_of(caller, archive) {
            Ok(named) => self.choose(caller, &named, name, Precedence::Wins, &mut choice)?,
            Err(cause) if is_lasting(&cause) => {
                choice.unreadable.push(Unreadable { name: archive.address(), cause });
            }
            Err(error) => return Err(error),
        }
        Ok(choice)
    }

    /// Takes the highest version that can be read, unless a master has been chosen already.
    fn choose(
        &self,
        caller: &Caller,
        catalogue: &Catalogue,
        name: &FileName,
        precedence: Precedence,
        choice: &mut MasterChoice,
    ) -> Result<()> {
        let masters = catalogue.datasets.masters(&name.dataset).iter();
        let fitting = masters.filter(|entry| ["", &name.kind].contains(&entry.name.kind.as_str()));
        let mut unreadable = Vec::new();
        for entry in fitting {
            if choice.master.is_some() {
                break;
            }
            match self.read(caller, catalogue, entry, precedence) {
                Ok(master) => choice.master = Some(master),
                Err(cause) if is_lasting(&cause) => {
                    unreadable.push(Unreadable { name: entry.below.clone(), cause });
                }
                Err(error) => return Err(error.about(&entry.below)),
            }
        }
        let Some(master) = &choice.master else {
            choice.unreadable.append(&mut unreadable);
            return Ok(());
        };
        for Unreadable { name, cause } in unreadable {
            choice
                .warnings
                .push(format!("the master {} applies instead of {name}: {cause}", master.name));
        }
        Ok(())
    }

    fn read(
        &self,
        caller: &Caller,
        catalogue: &Catalogue,
        entry: &Entry,
        precedence: Precedence,
    ) -> Result<Arc<Master>> {
        let version = self.files.open_found(caller, &catalogue.find(entry)?)?;
        self.parsed.get_or_make(version.id().with((&entry.below, precedence)), || {
            let master = Master::read(caller, &version, entry.below.clone(), precedence)?;
            Ok((Arc::new(master), 1))
        })
    }
}
