//! Opening a path, and opening it again as it was.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use pyo3::prelude::*;

use super::dataset::{NativeDataset, Opened};
use super::process::{Pace, Shared};
use crate::base::{Context, Kind, Result, ensure, error};
use crate::commands::info::ArchiveInfo;
use crate::reader::{Request, Target};
use crate::store::{NameSet, RemoteSettings, display_name, is_url};

/// `cdffs._source.Location`, which is all that it takes to open a dataset.
#[derive(FromPyObject)]
pub struct Opening {
    path: PathBuf,
    options: Options,
    /// Whether a CDF is opened as its Zarr store shows it, under its master.
    as_view: bool,
}

/// `cdffs._source.Options`.
#[derive(FromPyObject)]
struct Options {
    masters: Option<PathBuf>,
    verify: bool,
    cache_dir: Option<PathBuf>,
    disk_cache_size: Option<u64>,
    refresh: Option<f64>,
    offline: bool,
    connections: Option<usize>,
    requester_pays: bool,
}

impl Opening {
    fn remote_settings(&self) -> Result<RemoteSettings> {
        let Options { disk_cache_size, refresh, offline, connections, requester_pays, .. } =
            self.options;
        let (default, max) = (RemoteSettings::default(), RemoteSettings::MAX_CONNECTIONS);
        let has_connections = connections.is_none_or(|count| (1..=max).contains(&count));
        ensure!(has_connections, Invalid, "connections must be 1 to {max}");
        let refresh = refresh.map_or(Ok(default.refresh), Duration::try_from_secs_f64);
        Ok(RemoteSettings {
            cache_directory: self.options.cache_dir.clone(),
            disk_cache_size: disk_cache_size.unwrap_or(default.disk_cache_size),
            refresh: refresh.map_err(|_| error!(Invalid, "refresh must be a number of seconds"))?,
            offline,
            connections,
            requester_pays,
        })
    }

    fn is_remote(&self) -> bool {
        is_url(&self.path) || self.options.masters.as_deref().is_some_and(is_url)
    }

    fn pace(&self) -> Pace {
        let is_merge = self.path.iter().any(|name| name == "@merged");
        if self.is_remote() || is_merge { Pace::MayHang } else { Pace::Quick }
    }

    fn name(&self) -> String {
        display_name(&self.path).to_string_lossy().into()
    }

    fn follow(&self, shared: &Shared, only: Option<Arc<NameSet>>) -> Result<Target> {
        let locator = shared.locator(&self.remote_settings()?);
        let follow = |path: &Path, only| {
            let mut request = Request::new(&locator, path, self.options.masters.as_deref())?;
            request.see_only(only);
            request.follow(shared.files(self.options.verify)).about(self.name())
        };
        let target = follow(&self.path, only.clone())?;
        let is_own_directory =
            target.directory.address.is_source() && target.directory.has_dataset();
        if !self.as_view || !is_own_directory || target.file.is_some() {
            return Ok(target);
        }
        let mut store = follow(&self.path.join("@data.zarr"), only)?;
        store.directory.address.leave_format();
        Ok(store)
    }

    fn open(&self, shared: &Arc<Shared>, only: Option<Arc<NameSet>>) -> Result<Opened> {
        let target = self.follow(shared, only)?;
        let directory = target.plain_directory().about(self.name())?;
        let is_remote = self.is_remote() || directory.source.store.is_remote();
        let pace = if is_remote { Pace::MayHang } else { Pace::Quick };
        Opened::of(shared, directory, self.name(), pace).about(self.name())
    }
}

#[pyfunction]
pub fn open(py: Python<'_>, opening: Opening) -> PyResult<NativeDataset> {
    let shared = Shared::current(py)?;
    let opened = shared.clone().call(py, opening.pace(), move || opening.open(&shared, None))?;
    Ok(NativeDataset::new(opened))
}

/// Opens what [`NativeDataset::identity`] was taken from, in any process, or fails as stale.
#[pyfunction]
pub fn reopen(
    py: Python<'_>,
    opening: Opening,
    identity: (u64, Vec<u8>),
) -> PyResult<NativeDataset> {
    let shared = Shared::current(py)?;
    let (fingerprint, only) = (identity.0, Arc::new(NameSet::from_bytes(&identity.1)));
    let opened = shared.clone().call(py, opening.pace(), move || {
        let opened = opening.open(&shared, Some(only)).map_err(|error| match error.kind {
            Kind::NotFound | Kind::Damaged => {
                error!(Stale, "{error}; it has changed since it was opened")
            }
            _ => error,
        })?;
        let name = opening.name();
        let is_same = opened.fingerprint() == fingerprint;
        ensure!(
            is_same,
            Stale,
            "{name}: its files have changed since it was opened; open it again"
        );
        Ok(opened)
    })?;
    Ok(NativeDataset::new(opened))
}

/// What `cdffs info --json` prints for a directory.
#[pyfunction]
pub fn datasets(py: Python<'_>, opening: Opening) -> PyResult<String> {
    let shared = Shared::current(py)?;
    shared.clone().call(py, Pace::MayHang, move || {
        let (target, name) = (opening.follow(&shared, None)?, opening.name());
        let directory = target.plain_directory().about(&name)?;
        ensure!(
            !directory.has_dataset(),
            Invalid,
            "{name} is no directory of CDFs; use cdffs.open"
        );
        Ok(ArchiveInfo::of(&*directory.catalogue().about(&name)?, &name).json())
    })
}
