//! Chooses the reference folder. One that shares DIR's faults would hide them all.

use anyhow::{Context, Result, bail, ensure};

use super::{
    Baseline, Options,
    place::{self, Place},
};
use crate::{notice, sys::interrupt};

pub fn choose(options: &Options, dir: &Place) -> Result<Option<Place>> {
    match &options.baseline {
        Baseline::None => Ok(None),
        Baseline::Default => find(options, dir).map(Some),
        Baseline::Given(folder) => {
            let place = Place::writable(folder, options.limit);
            let place = place.context("cannot use the baseline; choose another with --baseline")?;
            if place.stores_on(dir) {
                notice::info("The baseline is on the file system under test, so it excuses no failure.");
            }
            Ok(Some(place))
        }
    }
}

fn find(options: &Options, dir: &Place) -> Result<Place> {
    let mut objections = Vec::new();
    for folder in place::temporary_folders() {
        match Place::writable(&folder, options.limit).and_then(|place| sound(place, dir)) {
            Ok(place) => {
                if !objections.is_empty() {
                    notice::info(format_args!("The baseline is {place}, because {}.", objections.join("; ")));
                }
                return Ok(place);
            }
            Err(objection) => objections.push(format!("{objection:#}")),
        }
        interrupt::check()?;
    }
    bail!(
        "found no baseline for {dir}: {}. Name a folder on another file system with --baseline, or count every \
         failure with --no-baseline",
        objections.join("; ")
    )
}

fn sound(place: Place, dir: &Place) -> Result<Place> {
    ensure!(!place.stores_on(dir), "{place} is on the file system under test");
    // Two datasets of a pool, or two disks with one driver, have the same faults.
    ensure!(place.kind != dir.kind, "{place} is of the type under test");
    ensure!(!place.may_hang(), "{place} is not known to be a local file system");
    Ok(place)
}
