//! From the files that were gathered to a [`Merge`], and from that to its dataset under a mask.

use std::collections::hash_map::Entry;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::columns::{Cell, Table};
use super::damage;
use super::gather::{Gathered, Request};
use super::joined::{Joined, Parts};
use super::member::Member;
use super::notes::{Notes, Topic};
use super::plan::{Plan, plan};
use super::variables::{Unified, Unifier};
use crate::base::{Context, Fingerprint, Id, Result};
use crate::content::{Cache, Shared};
use crate::dataset::master::{Amended, Master};
use crate::dataset::refusal::{self, Strictness};
use crate::dataset::schema::{FileFacts, Mask, Schema, Variables};
use crate::dataset::values::{Dataset, FindDamage, Values, Variable};
use crate::store::{Caller, Distance, Stat};

/// The files of a dataset and the records that each gives, which no mask changes.
pub struct Merge {
    /// Equal ids mean equal merges.
    pub id: Id,
    caller: Caller,
    cache: Arc<Cache>,
    distance: Distance,
    master: Option<Arc<Master>>,
    plan: Plan,
    notes: Notes,
    /// For each of the plan's files, all that is wrong with it.
    survey: OnceLock<Vec<Vec<String>>>,
    /// Set when a read fails in a way that may mean that a file has changed unseen.
    pub(super) is_in_doubt: Arc<AtomicBool>,
}

impl Merge {
    /// `notes` hold what is known of the dataset before any of its files is opened.
    pub(super) fn new(
        request: Request,
        id: Id,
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
        Ok(Self {
            id,
            caller: request.caller.clone(),
            cache: request.files.cache.clone(),
            distance: request.catalogue.distance,
            master: request.master.cloned(),
            plan: plan(request, &gathered.members, gathered.spare.as_ref(), &mut notes)?,
            notes,
            survey: OnceLock::new(),
            is_in_doubt: Arc::default(),
        })
    }

    /// Of the newest file.
    pub fn stat(&self) -> Option<Stat> {
        self.newest().map(|newest| newest.summary.version.stat())
    }

    /// About what this keeps in memory, apart from its files' summaries.
    pub(super) fn weight(&self) -> u64 {
        4096 + 600 * self.plan.sources.len() as u64
    }

    /// Each file under the mask, and all of them joined.
    pub fn dataset(self: &Arc<Self>, mask: Mask, strictness: Strictness) -> Result<Dataset> {
        self.assemble(mask, strictness).inspect_err(|_| self.is_in_doubt.store(true, Relaxed))
    }

    fn assemble(self: &Arc<Self>, mask: Mask, strictness: Strictness) -> Result<Dataset> {
        let (table, mut notes) = (Table::of(&self.plan.files), self.notes.clone());
        let mut suspects = Vec::new();
        if strictness == Strictness::Lenient {
            let survey = self.survey()?;
            suspects.extend((0..survey.len()).filter(|&file| !survey[file].is_empty()));
        }
        let mut described: HashMap<usize, Variables> = HashMap::default();
        let describe = |Cell { file, place }| {
            let variables = match described.entry(file) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(self.variables_of(&self.plan.files[file])?),
            };
            Ok(variables[place].description.clone())
        };
        let unifier = Unifier::new(&self.caller, &self.plan, &table, mask, strictness, &mut notes);
        let variables = unifier.unify_all(&suspects, describe)?;

        let id = self.id.with((mask, strictness));
        let mut dataset = Dataset::new(id, Schema::default(), Vec::new());
        let parts = Arc::new(Parts::of(
            &self.caller,
            &table,
            self.distance,
            self.cache.threads(),
            &self.is_in_doubt,
        ));
        for variable in variables {
            self.push(&mut dataset, &parts, variable, strictness);
        }
        dataset.find_damage = Some(self.damage_finder(strictness));

        let schema = &mut dataset.schema;
        schema.file = self.newest().map(|newest| self.facts_of(newest)).transpose()?;
        schema.fingerprint = self.fingerprint();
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
        let header = member.summary.version.header(&self.caller).about(member.name())?;
        Ok(Amended::of(Variables::of_header(&header), self.master.as_deref()).variables)
    }

    fn facts_of(&self, member: &Member) -> Result<Arc<FileFacts>> {
        let version = &member.summary.version;
        let header = version.header(&self.caller).about(member.name())?;
        Ok(Arc::new(FileFacts::of_header(&header, version.envelope.compression())))
    }

    fn push(
        &self,
        dataset: &mut Dataset,
        parts: &Arc<Parts>,
        variable: Unified,
        strictness: Strictness,
    ) {
        let Unified { mut schema, column, refusal } = variable;
        let variables = &dataset.schema.variables;
        // A stem that holds the variable's index in its file may be another variable's here.
        if variables.place_of_stem(&schema.stem).is_some() {
            schema.stem =
                variables.next(schema.name.as_bytes(), 0, schema.description.clone()).stem;
        }
        // Limits never apply to times, so `@nan` and `@valid` share what is cached of them.
        let mask = if schema.is_time() { schema.mask.min(Mask::Fill) } else { schema.mask };
        let id = self.id.with((&schema.name, mask, strictness));
        let joined = Arc::new(Joined::new(parts.clone(), column));
        let open = move || {
            if strictness == Strictness::Strict {
                joined.check_indexes()?;
            }
            Ok(joined.clone() as Shared)
        };
        let mut values = Values::new(id, &self.cache, open);
        refusal.inspect(|reason| values.refuse(reason));
        dataset.push(Variable { schema, values });
    }

    fn survey(&self) -> Result<&[Vec<String>]> {
        if let Some(known) = self.survey.get() {
            return Ok(known);
        }
        let survey =
            damage::survey(&self.caller, self.cache.threads(), self.distance, &self.plan.files)?;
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
            sum.with_bytes(member.name()).with_number(member.summary.version.fingerprint().0)
        })
    }
}
