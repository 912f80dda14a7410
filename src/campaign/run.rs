//! A campaign from its request to its last run.

use std::sync::Arc;

use anyhow::Result;

use super::{
    announce,
    baseline::Calibrated,
    errors::{as_reported, in_section},
    inject, on_record, piped,
    pool::WorkerPool,
    request::Request,
    scratch::Scratch,
    start::{self, Ready},
    tally::Finished,
    target::Target,
};
use crate::notice::{self, Notice};

pub fn run(request: &Request) -> Result<Finished> {
    let scratch = Scratch::new()?;
    let (claim, header) = start::find_or_plan(request)?;
    let (mut targets, _in_use) = start::open_targets(request, &header)?;
    let kept_inputs =
        claim.iter().flat_map(|claim| header.sections.iter().map(|stored| claim.part.piped_input(stored)));
    piped::supply(&mut targets, &scratch, &Vec::from_iter(kept_inputs)).map_err(as_reported)?;
    if request.lacks_input {
        piped::refuse_readers(&targets)?;
    }
    let result = WorkerPool::with(&scratch, |pool| {
        let ready = match claim {
            Some(claim) => start::resume(pool, request, &targets, claim, header),
            None => start::begin(pool, request, &targets, header),
        }?;
        announce::campaign(&ready.writer.header, &request.logs);
        for (section, Calibrated { stored, why_jobs, .. }) in &ready.pending {
            announce::section(stored, &targets[*section].why_engine, why_jobs);
        }
        inject_all(pool, &targets, ready)
    });
    result.map_err(as_reported)
}

fn inject_all<'env>(pool: &mut WorkerPool<'_, 'env>, targets: &'env [Target], ready: Ready) -> Result<Finished> {
    let Ready { writer, mut recorded, pending } = ready;
    let mut doubts = announce::Doubts::default();
    writer.latest().sections.iter().for_each(|stored| doubts.announce_new(stored));
    let writer = Arc::new(writer);
    for (section, calibrated) in &pending {
        let target = &targets[*section];
        if let Err(error) = inject::run(pool, target, *section, calibrated, &writer, &mut recorded[*section]) {
            let recorded = on_record::set_aside(&error, &writer, *section)?.unwrap_or(recorded);
            let (recorded, planned) = on_record::share_of_plan(&writer.header, &recorded);
            notice::send(&Notice::Stopped { recorded, planned });
            return Err(error.context(in_section(&target.settings)));
        }
    }
    let header = writer.latest();
    header.sections.iter().for_each(|stored| doubts.announce_new(stored));
    Ok(Finished { header, tallies: recorded.into_iter().map(|on_record| on_record.tally).collect() })
}
