//! From the files that were gathered to a [`Merge`], and from that to its dataset under a mask.

use std::collections::hash_map::Entry;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::columns::{ColumnTable, FileVariable};
use super::gather::{Gathered, MergeRequest};
use super::joined::Joined;
use super::member::Member;
use super::notes::{Notes, Topic};
use super::plan::{MergePlan, plan};
use super::summary::Summary;
use super::variables::{Unified, Unifier};
use crate::base::{Context, Fingerprint, Id, Result};
use crate::cache::Weigh;
use crate::cache::{Cache, ContentRef};
use crate::catalogue::span::Span;
use crate::dataset::master::{Amended, Master};
use crate::dataset::refusal::{self, Strictness};
use crate::dataset::schema::{FileMetadata, Mask, Schema, Variables};
use crate::dataset::values::{Dataset, FindDamage, Values, Variable};
use crate::store::{Caller, Locality};

/// The files of a dataset and the records that each gives, which no mask changes.
pub struct Merge {
    /// Equal ids mean equal merges.
    pub id: Id,
    /// See [`Dataset::version`].
    pub version: Id,
    pub(super) caller: Caller,
    cache: Arc<Cache>,
    pub(super) locality: Locality,
    master: Option<Arc<Master>>,
    pub(super) plan: MergePlan,
    notes: Notes,
    /// Of all the files that were opened. Holding them spares the next merge the reading.
    summaries: Vec<Arc<Summary>>,
    /// For each of the plan's files, all that is wrong with it.
    survey: OnceLock<Vec<Vec<String>>>,
    /// Set when a read fails in a way that may mean that a file has changed unseen.
    pub(super) is_in_doubt: AtomicBool,
}

impl Weigh for Merge {
    fn weight(&self) -> u64 {
        let layouts = self.summaries.iter().map(|summary| (summary.layout.id, &summary.layout));
        let layouts: HashMap<_, _> = layouts.collect();
        let of_layouts: u64 = layouts.values().map(|layout| layout.weight()).sum();
        let of_files: u64 = self.summaries.iter().map(|summary| summary.weight()).sum();
        4096 + of_layouts + of_files + 600 * self.plan.sources.len() as u64
    }
}

impl Merge {
    /// `notes` hold what is known of the dataset before any of its files is opened.
    pub(super) fn new(
        request: MergeRequest,
        id: Id,
        version: Id,
        gathered: &Gathered,
        mut notes: Notes,
    ) -> Result<Self> {
        gathered.note_versions(request, &mut notes);
        if !request.series.other_kinds.is_empty() {
            let others = request.series.other_kinds.join(", ");
            let warning =
                format!("files of other kinds share these dates, and are merged as {others}");
            notes.warn(Topic::Dataset, warning);
        }
        let opened = gathered.opened_files.values().flatten();
        Ok(Self {
            id,
            version,
            summaries: opened.filter_map(|file| file.outcome.clone().ok()).collect(),
            caller: request.caller.clone(),
            cache: request.files.cache().clone(),
            locality: request.catalogue.locality,
            master: request.master.cloned(),
            plan: plan(request, &gathered.members, gathered.spare.as_ref(), &mut notes)?,
            notes,
            survey: OnceLock::new(),
            is_in_doubt: AtomicBool::new(false),
        })
    }

    /// Does a job for each of some of its files, side by side.
    pub(super) fn map<T: Sync, R: Send>(
        &self,
        jobs: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        self.locality.map(self.cache.threads(), jobs, work)
    }

    /// The mean time between records on the coarsest axis that numbers lie on, in nanoseconds.
    /// `None` unless one of those has two records.
    pub fn coarsest_step(&self) -> Option<u64> {
        let mut axes: HashMap<&str, (Span, u64)> = HashMap::default();
        let mut with_numbers = HashMap::default();
        for member in &self.plan.files {
            let layout = &member.summary.layout;
            let names = || layout.variables.names_of_axes_with_numbers();
            let with_numbers = with_numbers.entry(layout.id).or_insert_with(names);
            for (axis, coverage) in member.summary.axes.iter().zip(&member.coverages) {
                let name = member.axis_name(axis);
                if let Some(coverage) = coverage.as_ref().filter(|_| with_numbers.contains(name)) {
                    let (span, records) = axes.entry(name).or_insert((coverage.span, 0));
                    (*span, *records) = (span.join(coverage.span), *records + axis.records);
                }
            }
        }
        axes.into_values()
            .filter_map(|(span, records)| span.length().checked_div(records - 1))
            .max()
    }

    /// Each file under the mask, and all of them joined.
    pub fn dataset(self: &Arc<Self>, mask: Mask, strictness: Strictness) -> Result<Dataset> {
        self.assemble(mask, strictness).inspect_err(|_| self.is_in_doubt.store(true, Relaxed))
    }

    fn assemble(self: &Arc<Self>, mask: Mask, strictness: Strictness) -> Result<Dataset> {
        let (table, mut notes) = (ColumnTable::of(&self.plan.files), self.notes.clone());
        let mut suspects = Vec::new();
        if strictness == Strictness::Lenient {
            let survey = self.survey()?;
            suspects.extend((0..survey.len()).filter(|&file| !survey[file].is_empty()));
        }
        let mut described: HashMap<usize, Variables> = HashMap::default();
        let describe = |FileVariable { file, index }| {
            let variables = match described.entry(file) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(self.variables_of(&self.plan.files[file])?),
            };
            Ok(variables[index].description.clone())
        };
        let (caller, plan, misfits) = (&self.caller, &self.plan, Default::default());
        let unifier =
            Unifier { caller, plan, table: &table, mask, strictness, notes: &mut notes, misfits };
        let variables = unifier.unify_all(&suspects, describe)?;

        let id = self.id.with((mask, strictness));
        let mut dataset = Dataset::new(id, Schema::default(), Vec::new());
        for variable in variables {
            self.push(&mut dataset, variable, strictness);
        }
        dataset.find_damage = Some(self.damage_finder(strictness));

        let schema = &mut dataset.schema;
        schema.file = self.newest().map(|newest| self.metadata_of(newest)).transpose()?;
        schema.fingerprint = self.fingerprint();
        schema.newest = self.newest().map(|newest| newest.summary.snapshot.stat());
        schema.sources = Some(self.plan.sources.clone());
        notes.write_to(&mut dataset, strictness);
        self.master.as_ref().inspect(|master| master.sign(&mut dataset.schema));
        Ok(dataset)
    }

    fn newest(&self) -> Option<&Member> {
        let is_whole = |member: &&Member| !member.summary.layout.attributes_lost;
        self.plan.files.iter().rfind(is_whole).or(self.plan.files.last())
    }

    /// A file's variables with all their attributes, in the order of its layout.
    fn variables_of(&self, member: &Member) -> Result<Variables> {
        let header = member.summary.snapshot.header(&self.caller).about(member.name())?;
        let own = Variables::of_header(&header);
        Ok(Amended::of(own, header.column_major, self.master.as_deref()).variables)
    }

    fn metadata_of(&self, member: &Member) -> Result<Arc<FileMetadata>> {
        let snapshot = &member.summary.snapshot;
        let header = snapshot.header(&self.caller).about(member.name())?;
        Ok(Arc::new(FileMetadata::of_header(&header, snapshot.envelope.compression())))
    }

    fn push(self: &Arc<Self>, dataset: &mut Dataset, variable: Unified, strictness: Strictness) {
        let Unified { mut schema, column, refusal } = variable;
        let variables = &dataset.schema.variables;
        // A stem that holds the variable's index in its file may be another variable's here.
        if variables.index_of_stem(&schema.stem).is_some() {
            schema.stem =
                variables.next(schema.name.as_bytes(), 0, schema.description.clone()).stem;
        }
        // Limits never apply to times, so `@nan` and `@valid` share what is cached of them.
        let mask = if schema.is_time() { schema.mask.min(Mask::Fill) } else { schema.mask };
        let id = self.id.with((&schema.name, mask, strictness));
        let joined = Arc::new(Joined::new(self.clone(), column));
        let open = move || {
            if strictness == Strictness::Strict {
                joined.check_indexes()?;
            }
            Ok(joined.clone() as ContentRef)
        };
        let mut values = Values::new(id, &self.cache, open);
        refusal.inspect(|reason| values.refuse(reason));
        dataset.push(Variable { schema, values });
    }

    /// All that is wrong with each file, which takes reading every index. Behind a network, that
    /// would fetch every file, so there it is only what is known.
    fn survey(&self) -> Result<&[Vec<String>]> {
        if let Some(survey) = self.survey.get() {
            return Ok(survey);
        }
        let survey = self.map(&self.plan.files, |member| {
            let summary = &member.summary;
            match self.locality.is_local() && summary.problems.is_empty() {
                true => summary.snapshot.problems(&self.caller).about(member.name()),
                false => Ok(summary.problems.clone()),
            }
        })?;
        Ok(self.survey.get_or_init(|| survey))
    }

    /// For the damage that the summaries do not show.
    fn damage_finder(self: &Arc<Self>, strictness: Strictness) -> FindDamage {
        let merge = self.clone();
        let sentence = move |member: &Member, problem: &str| match strictness {
            Strictness::Strict => refusal::for_damage(member.name(), problem).message,
            Strictness::Lenient => format!("{}: {problem}", member.name()),
        };
        Arc::new(move || {
            let files = merge.plan.files.iter().zip(merge.survey()?);
            let unknown = files.filter(|(member, _)| member.summary.problems.is_empty());
            let sentences = unknown.flat_map(|(member, problems)| {
                problems.iter().map(move |problem| sentence(member, problem))
            });
            Ok(sentences.collect())
        })
    }

    fn fingerprint(&self) -> Fingerprint {
        self.plan.files.iter().fold(Fingerprint::default(), |sum, member| {
            sum.with_bytes(member.name()).with_number(member.summary.snapshot.fingerprint().0)
        })
    }
}
