//! The other files of a multi-file CDF: variable `n` of `a.cdf` lies in `a.zn`, or in `a.vn` if it
//! is an rVariable.

use std::sync::Arc;

use super::generation::Generation;
use super::source::SourceFile;
use crate::base::{Context, Id, Result, ensure, error};
use crate::cdf::{Header, Variable};
use crate::store::{Archive, Caller, FileKind, Stat};

/// Each variable's file, or the damage that it is missing. Empty for a CDF in one file.
#[derive(Default)]
pub struct Parts(Vec<Result<SourceFile>>);

impl Parts {
    pub fn find(caller: &Caller, cdf: &SourceFile, header: &Header) -> Result<Self> {
        if !header.multi_file {
            return Ok(Self::default());
        }
        let parts = header.variables.iter().map(|variable| find(caller, cdf, variable));
        parts.map(Context::catch_damage).collect::<Result<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, variable: usize) -> Option<&Result<SourceFile>> {
        self.0.get(variable)
    }

    pub fn stats(&self) -> impl Iterator<Item = Stat> {
        self.0.iter().flatten().map(|part| part.generation.stat)
    }

    /// An id of the CDF's own file, made to change with the other files too.
    pub fn qualify(&self, id: Id, id_of: fn(&Generation) -> Id) -> Id {
        if self.is_empty() {
            return id;
        }
        let ids = self.0.iter().map(|part| part.as_ref().ok().map(|part| id_of(&part.generation)));
        id.with(ids.collect::<Vec<_>>())
    }
}

fn find(caller: &Caller, cdf: &SourceFile, variable: &Variable) -> Result<SourceFile> {
    let letter = if variable.owner.is_z { 'z' } else { 'v' };
    let extension = format!("{letter}{}", variable.owner.number);
    let opened = match open(caller, cdf, &extension) {
        Err(error) if error.is_missing() => open(caller, cdf, &extension.to_uppercase()),
        other => other,
    };
    opened.map_err(|cause| {
        if !cause.is_missing() && !cause.is_denied() {
            return cause;
        }
        let path = cdf.path.with_extension(&extension);
        let name = path.file_name().unwrap_or_default().display();
        error!(Damaged, "{}: its file {name} cannot be read: {cause}", variable.label())
    })
}

fn open(caller: &Caller, cdf: &SourceFile, extension: &str) -> Result<SourceFile> {
    let mut path = cdf.path.with_extension(extension);
    if cdf.store.stat(caller, &path)?.kind == FileKind::Link {
        ensure!(!cdf.resources.options.confined, NotFound, "it is a link");
        path = Archive::anywhere(&cdf.store).real_path(caller, &path)?;
    }
    let stat = cdf.store.open(caller, &path)?.stat()?;
    ensure!(stat.kind == FileKind::File, NotFound, "not a regular file");
    let (resources, store) = (cdf.resources.clone(), cdf.store.clone());
    let locality = store.locality(&path, &stat);
    let generation = Arc::new(Generation::first(stat, locality, resources.salt));
    Ok(SourceFile { resources, store, path, locality, generation })
}
