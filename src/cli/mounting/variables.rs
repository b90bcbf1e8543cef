//! `cdffs rm` and `cdffs mv`: the edits of a CDF's variables that a mount refuses.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::process::ExitCode;

use super::args::EditedCdf;
use super::backup;
use super::mount_point::refuse_mounted;
use crate::base::mounts::MountTable;
use crate::base::text::decode;
use crate::base::{Context, Result, ensure, error};
use crate::cache::Cache;
use crate::cdf::write::Change;
use crate::cdf::{Value, is_pointer};
use crate::dataset::Variables;
use crate::edit::{EditOptions, Editor};
use crate::file::{FileOptions, Files, Rewrite};
use crate::reader::in_mount::ours_holding;
use crate::store::{Archive, Bounds, Caller, real_path};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfPointedTo {
    Refuse,
    Delete,
}

/// Deletes variables in one save: all of them, or none.
pub fn remove(cdf: &EditedCdf, names: &[OsString], if_pointed_to: IfPointedTo) -> Result<ExitCode> {
    let removed = edit(cdf, |variables, change| {
        let indexes = names.iter().map(|name| index_of(variables, name, "deleted"));
        let indexes = indexes.collect::<Result<BTreeSet<_>>>()?;
        if if_pointed_to == IfPointedTo::Refuse {
            refuse_pointed_to(variables, &indexes)?;
        }
        // From the last, since those after a deleted one move up.
        indexes.into_iter().rev().for_each(|index| change.remove_variable(index));
        Ok(())
    });
    removed.about(cdf.file.display())
}

/// Fails if a variable that stays points to one that is to go.
fn refuse_pointed_to(variables: &Variables, going: &BTreeSet<usize>) -> Result<()> {
    let mut uses: BTreeMap<usize, Vec<String>> = BTreeMap::new();
    for (_, from) in variables.iter().enumerate().filter(|(index, _)| !going.contains(index)) {
        for pointer in from.attributes.iter().filter(|attribute| is_pointer(&attribute.name)) {
            let text = pointer.value.text().unwrap_or_default();
            let names = text.split(Value::SEPARATOR).map(|name| name.trim_end_matches(' '));
            let targets = names.filter_map(|name| variables.index_of_pointer(name));
            for to in targets.filter(|to| going.contains(to)) {
                uses.entry(to).or_default().push(format!("the {} of {}", pointer.name, from.name));
            }
        }
    }
    let clauses =
        uses.iter().map(|(&to, uses)| format!("{} is {}", variables[to].name, uses.join(", ")));
    let clauses = clauses.collect::<Vec<_>>().join("; ");
    ensure!(uses.is_empty(), Invalid, "{clauses}; delete those variables too, or give --force");
    Ok(())
}

/// Renames a variable and the pointers to it, in one save.
pub fn rename(cdf: &EditedCdf, old: &OsStr, new: &OsStr) -> Result<ExitCode> {
    let renamed = edit(cdf, |variables, change| {
        let index = index_of(variables, old, "renamed")?;
        change.rename_variable(index, new.as_encoded_bytes())
    });
    renamed.about(cdf.file.display())
}

fn edit(cdf: &EditedCdf, make: impl Fn(&Variables, &mut Change) -> Result<()>) -> Result<ExitCode> {
    let mounts = MountTable::read();
    refuse_mounted(&mounts, &cdf.file)?;
    let caller = &Caller::Daemon;
    let archive = Archive::local(&cdf.file.canonicalize()?, Bounds::default())?;
    let mut options = EditOptions::default();
    if let Some(directory) = &cdf.backup {
        let mount = ours_holding(&mounts, &real_path(directory)?);
        let mountpoint = mount.map(|mount| &*mount.point);
        options.backup = Some(backup::prepare(directory, &archive.root, mountpoint)?);
    }
    let editor = Editor::local(options);
    let file_options = FileOptions { recovery: Some(editor.clone()), ..FileOptions::default() };
    let files = Files::new(&Cache::for_one_job()?, file_options);
    let snapshot = files.open(caller, &archive.store, &archive.root)?;
    editor.check_writable(caller, &snapshot)?;
    let header = snapshot.header(caller)?;
    let mut change = Change::of(&header, snapshot.envelope.compression());
    make(&Variables::of_header(&header), &mut change)?;
    editor.save(caller, &snapshot, &change, Rewrite::InPlace)?;
    Ok(ExitCode::SUCCESS)
}

/// A variable by its name, or else by its stem.
fn index_of(variables: &Variables, name: &OsStr, verb: &str) -> Result<usize> {
    let name = decode(name.as_encoded_bytes());
    let by_name = variables.index_of_name(name.trim_end_matches(' '));
    let index = by_name.or_else(|| variables.index_of_stem(&name));
    index.ok_or_else(|| error!(NotFound, "there is no variable {name:?}, so nothing was {verb}"))
}
