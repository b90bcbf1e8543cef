//! The variables and time axes of a CDF or a view. Of the values, only units and times are read.

use serde_json::{Value as Json, json};

use super::text::{Page, Suggestion, counted, omission, shell_word};
use crate::base::{Context, Result};
use crate::commands::convert::data_variables;
use crate::dataset::axes::check_length;
use crate::dataset::time_index::{Direction, TimeIndex};
use crate::dataset::times::read_times;
use crate::dataset::{Dataset, Schema, Variable, VariableSchema};
use crate::formats::{file_json, json, plot};
use crate::reader::VIEWS;
use crate::time::{NAT, iso};

pub struct DatasetInfo<'a> {
    schema: &'a Schema,
    file_json: Json,
    /// As the user gave it.
    path: &'a str,
    /// In the order of the variables.
    summaries: Vec<ValueSummary>,
    /// Damage too.
    warnings: Vec<String>,
}

/// What it takes values to know of a variable.
#[derive(Default)]
struct ValueSummary {
    units: Option<String>,
    /// Of an axis, if it has a time.
    ends: Option<[i64; 2]>,
}

impl<'a> DatasetInfo<'a> {
    pub fn of(dataset: &'a Dataset, path: &'a str) -> Result<Self> {
        let mut warnings = dataset.warnings()?;
        if !dataset.schema.is_merge() {
            warnings.extend(dataset.problems()?);
        }
        warnings.extend(dataset.schema.variables.misfits().iter().map(ToString::to_string));
        let mut summaries = Vec::new();
        for variable in dataset.variables() {
            let summary = ValueSummary::of(dataset, &variable.despite_refusal(), &mut warnings);
            let summary = summary.catch_damage()?.map_err(|damage| warnings.push(damage.message));
            summaries.push(summary.unwrap_or_default());
        }
        let mut seen = foldhash::HashSet::default();
        warnings.retain(|warning| seen.insert(warning.clone()));
        let (file_json, path) = (file_json::describe(dataset)?, path.trim_end_matches('/'));
        Ok(Self { schema: &dataset.schema, file_json, path, summaries, warnings })
    }

    fn variables(&self) -> impl Iterator<Item = (&VariableSchema, &ValueSummary)> {
        self.schema.variables.iter().zip(&self.summaries)
    }

    /// `@file.json`, and more.
    pub fn json(&self) -> String {
        let mut all = self.file_json.clone();
        for (variable, summaries) in self.variables() {
            let listed = &mut all["variables"][&*variable.name];
            listed["cdf_type"] = variable.ty.name().into();
            listed["units"] = summaries.units.clone().into();
            listed["time"] = variable.axis.as_deref().into();
            listed["description"] = variable.summary().into();
            if variable.is_axis() {
                listed["first"] = summaries.ends.map(|[first, _]| iso::format(first)).into();
                listed["last"] = summaries.ends.map(|[_, last]| iso::format(last)).into();
            }
        }
        all["warnings"] = Json::from(self.warnings.clone());
        if all["left_out"].is_null() {
            all["left_out"] = json!([]);
        }
        json::pretty(&all)
    }

    pub fn text(&self) -> String {
        let mut page = Page::default();
        page.line(&format!("{}: {}", self.path, self.overview()));
        if let Some(description) = self.schema.global_text("Logical_source_description") {
            page.line(&description);
        }
        let rows = self.variables().map(|(variable, summaries)| variable_row(variable, summaries));
        page.table(["VARIABLE", "TYPE", "SHAPE", "UNITS", "TIME", "DESCRIPTION"], rows.collect());
        let axes = self.variables().filter(|(variable, _)| variable.is_axis());
        let rows = axes.map(|(axis, summaries)| axis_row(axis, summaries.ends));
        page.table(["TIME AXIS", "RECORDS", "FIRST (UTC)", "LAST"], rows.collect());
        page.list("Warnings", self.warnings.iter().cloned());
        page.list("Left out", self.schema.left_out.iter().flatten().map(omission));
        page.list("Views, to add to the path (`cdffs info --help` explains them)", view_lines());
        page.suggestions(self.suggestions());
        page.finish()
    }

    fn overview(&self) -> String {
        let mut parts = vec![counted(self.schema.variables.len(), "variable")];
        match (&self.schema.sources, &self.schema.file) {
            (Some(sources), _) => parts.push(format!("from {}", counted(sources.len(), "file"))),
            (None, Some(file)) => parts.push(format!("CDF {}", file.version)),
            (None, None) => {}
        }
        parts.extend(self.schema.master.iter().map(|master| format!("with the master {master}")));
        parts.join(", ")
    }

    /// Each works as it stands, on a variable that this dataset has.
    fn suggestions(&self) -> Vec<Suggestion> {
        let below = |names: &str| shell_word(&format!("{}/{names}", self.path));
        let suggest =
            |purpose, command| Suggestion { purpose, command: format!("cdffs {command}") };
        let variables = &self.schema.variables;
        let mut data: Vec<_> =
            data_variables(variables).into_iter().map(|index| &variables[index]).collect();
        data.sort_by_key(|variable| (is_housekeeping(variable), !variable.ty.is_float()));
        let plotted = data.iter().find(|variable| plot::why_none(variable).is_none());
        let example = plotted.or(data.first()).copied().or(variables.first());
        let Some(example) = example else { return Vec::new() };

        let (stem, mut all) = (&example.stem, Vec::new());
        if plotted.is_some() {
            all.push(suggest(
                "a plot",
                format!("export {} .", below(&format!("@plot/{stem}.png"))),
            ));
        }
        let array = below(&format!("@nan/{stem}.npy"));
        all.push(suggest("an array, with NaN for fill", format!("export {array} .")));
        let Some(axis) = variables.index_of_axis(example) else { return all };
        let choice = shell_word(&format!("--vars={}", example.name));
        all.push(suggest("a table", format!("convert {} out.csv {choice}", below("@nan"))));
        if let Some([first, _]) = self.summaries[axis].ends {
            let hour = below(&format!("@{}", &iso::format(first)[..13]));
            let purpose = "one hour as a CDF; @FROM..TO takes any range";
            all.push(suggest(purpose, format!("convert {hour} out.cdf")));
        }
        let store = below("@data.zarr");
        all.push(suggest("a Zarr store, for xarray", format!("export {store} out.zarr")));
        all
    }
}

fn view_lines() -> Vec<String> {
    let names = VIEWS.map(|(name, _)| name);
    names.chunks(names.len().div_ceil(2)).map(|names| names.join("  ")).collect()
}

/// Whether a variable looks like a time, a flag or an instrument's setting, and so makes a poor example.
fn is_housekeeping(variable: &VariableSchema) -> bool {
    const PARTS: [&str; 9] =
        ["time", "epoch", "flag", "qual", "status", "counter", "valid", "start", "error"];
    const WORDS: [&str; 21] = [
        "err", "factor", "step", "year", "yr", "month", "day", "doy", "date", "hour", "hr",
        "minute", "second", "sec", "ut", "utc", "mode", "id", "index", "dqf", "sclk",
    ];
    let name = variable.name.to_lowercase();
    let mut words = name.split(|character: char| !character.is_alphabetic());
    let is_so_named =
        PARTS.iter().any(|part| name.contains(part)) || words.any(|word| WORDS.contains(&word));
    is_so_named || !variable.is_number() || variable.unix_unit().is_some()
}

impl ValueSummary {
    fn of(dataset: &Dataset, variable: &Variable, warnings: &mut Vec<String>) -> Result<Self> {
        if !variable.is_axis() {
            return Ok(Self { units: dataset.units(variable)?, ends: None });
        }
        if !dataset.schema.is_merge() {
            check_length(&variable.name, variable.storage.sparse, variable.records)?;
        }
        let index = TimeIndex::of(&variable.times())?;
        if !index.all().is_sorted {
            warnings.push(format!("{}: its times are not sorted", variable.name));
        }
        Ok(Self { units: dataset.units(variable)?, ends: ends_of(variable, &index)? })
    }
}

/// The times of the first and the last record that has one.
fn ends_of(axis: &Variable, index: &TimeIndex) -> Result<Option<[i64; 2]>> {
    let times = axis.times().open()?;
    let real_times = |direction| -> Result<Vec<i64>> {
        let (records, _) = index.search(direction).next(|_| true).unzip();
        let all = records.map(|records| read_times(&times, records)).transpose()?;
        Ok(all.into_iter().flatten().filter(|&time| time != NAT).collect())
    };
    let (start, end) = (real_times(Direction::Forwards)?, real_times(Direction::Backwards)?);
    Ok(start.first().zip(end.last()).map(|(&first, &last)| [first, last]))
}

fn variable_row(variable: &VariableSchema, summaries: &ValueSummary) -> [String; 6] {
    let mut ty =
        variable.ty.name().trim_start_matches("CDF_").trim_start_matches("TIME_").to_owned();
    if variable.ty.is_text() {
        ty += &format!("*{}", variable.elements);
    }
    let sizes: Vec<String> = variable.shape().iter().map(u64::to_string).collect();
    let time = match &variable.axis {
        Some(axis) => axis.to_string(),
        None if variable.record_varying => "none".into(),
        None => "constant".into(),
    };
    let summary = variable.summary().unwrap_or_default();
    let summary = summary.split_whitespace().collect::<Vec<_>>().join(" ");
    let units = summaries.units.clone().unwrap_or_default();
    [variable.name.to_string(), ty, format!("[{}]", sizes.join(", ")), units, time, summary]
}

fn axis_row(axis: &VariableSchema, ends: Option<[i64; 2]>) -> [String; 4] {
    let brief = |time| iso::format(time).trim_end_matches('0').trim_end_matches('.').to_owned();
    let [first, last] = ends.map(|ends| ends.map(brief)).unwrap_or_default();
    [axis.name.to_string(), axis.records.to_string(), first, last]
}
