//! The datasets below a directory, from the names of their files alone.

use serde::Serialize;

use super::text::{Page, Suggestion, counted, shell_word};
use crate::catalogue::walk::Catalogue;
use crate::dataset::stems;
use crate::formats::json;
use crate::time::iso;

#[derive(Serialize)]
pub struct ArchiveInfo {
    /// As the user gave it, without `@merged`.
    #[serde(skip)]
    path: String,
    datasets: Vec<ListedDataset>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct ListedDataset {
    name: String,
    files: usize,
    first: String,
    last: String,
    /// Of its merge.
    path: String,
}

impl ArchiveInfo {
    pub fn of(catalogue: &Catalogue, path: &str) -> Self {
        let path = path.strip_suffix("@merged").unwrap_or(path);
        let path = if path.is_empty() { "." } else { path }.trim_end_matches('/');
        let datasets = catalogue.datasets.listed().map(|(name, series)| ListedDataset {
            name: name.into(),
            files: series.file_count(),
            first: iso::format(*series.dates().start()),
            last: iso::format(*series.dates().end()),
            path: format!("{path}/@merged/{}", stems::stem(name.as_bytes(), 0, |_| false)),
        });
        let failures = catalogue.failures.iter();
        let warnings = failures.map(|failure| format!("{}: {}", failure.below, failure.cause));
        Self { path: path.into(), datasets: datasets.collect(), warnings: warnings.collect() }
    }

    pub fn json(&self) -> String {
        json::pretty(&json::of(self))
    }

    pub fn text(&self) -> String {
        let (Self { datasets, warnings, .. }, mut page) = (self, Page::default());
        page.line(&format!("{}/: {}", self.path, counted(datasets.len(), "dataset")));
        let row = |dataset: &ListedDataset| {
            let (first, last) = (dataset.first[..10].into(), dataset.last[..10].into());
            [dataset.name.clone(), dataset.files.to_string(), first, last, dataset.path.clone()]
        };
        page.table(
            ["DATASET", "FILES", "FIRST", "LAST", "MERGE"],
            datasets.iter().map(row).collect(),
        );
        page.list("Warnings", warnings.iter().cloned());
        page.suggestions(self.suggestions());
        page.finish()
    }

    fn suggestions(&self) -> Vec<Suggestion> {
        let info = |purpose, path: String| Suggestion {
            purpose,
            command: format!("cdffs info {}", shell_word(&path)),
        };
        let Some(ListedDataset { path, last, .. }) = self.datasets.first() else {
            let purpose =
                "a CDF without a date in its name is in no dataset, and is named by itself";
            return vec![info(purpose, format!("{}/FILE.cdf", self.path))];
        };
        vec![
            info("the variables of a dataset, on one day", format!("{path}/@{}", &last[..10])),
            info("all of it, which opens every file", path.clone()),
        ]
    }
}
