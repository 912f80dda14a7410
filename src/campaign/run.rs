//! A campaign from its request to its last run.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::{
    announce,
    baseline::Calibrated,
    distrust::Disagreement,
    errors::{as_reported, in_section},
    inject,
    on_record::{self, OnRecord},
    piped,
    pool::WorkerPool,
    request::Request,
    scratch::Scratch,
    start::{self, Ready},
    tally::Finished,
    target::Target,
};
use crate::{
    notice::{self, Notice},
    store::write::Writer,
    sys::interrupt::suspension,
};

pub fn run(request: &Request) -> Result<Finished> {
    suspension::watch().context("cannot watch for suspensions")?;
    let scratch = Scratch::new()?;
    let (mut resumed, header) = start::find_or_plan(request)?;
    let (mut targets, _in_use) = start::open_targets(request, resumed.as_mut(), &header, scratch.path())?;
    let kept_inputs =
        resumed.iter().flat_map(|it| header.sections.iter().map(|stored| it.claim.part.piped_input(stored)));
    piped::supply(&mut targets, &scratch, &Vec::from_iter(kept_inputs)).map_err(as_reported)?;
    if request.lacks_input {
        piped::refuse_readers(&targets)?;
    }
    let result = WorkerPool::with(&scratch, |pool| {
        let ready = match resumed {
            Some(resumed) => start::resume(pool, request, &targets, resumed, header),
            None => start::begin(pool, request, &targets, header),
        }?;
        announce::campaign(&ready.writer.header, &request.logs);
        for (section, Calibrated { stored, why_jobs, .. }) in &ready.pending {
            announce::section(stored, &targets[*section].why_engine, why_jobs);
        }
        announce::sweeps(&ready.writer.header);
        inject_all(pool, &targets, ready)
    });
    result.map_err(as_reported)
}

fn inject_all<'env>(pool: &mut WorkerPool<'_, 'env>, targets: &'env [Target], ready: Ready) -> Result<Finished> {
    let Ready { writer, mut recorded, mut pending } = ready;
    let mut doubts = announce::Doubts::default();
    writer.latest().sections.iter().for_each(|stored| doubts.announce_new(stored));
    let writer = Arc::new(writer);
    // The second pass is for the sections that another shard has put in doubt since they ended here.
    for is_second_pass in [false, true] {
        for (section, calibrated) in &mut pending {
            let adopted = Disagreement::of_other_shards(&writer, *section);
            if is_second_pass && adopted.is_none() {
                continue;
            }
            let target = &targets[*section];
            if let Err(error) = finish_section(pool, target, (*section, calibrated), &writer, &mut recorded, adopted) {
                let recorded = on_record::set_aside_invalid(&error, &writer, *section)?.unwrap_or(recorded);
                let (recorded, planned) = on_record::share_of_plan(&writer.latest(), &recorded);
                notice::send(&Notice::Stopped { recorded, planned });
                return Err(error.context(in_section(&target.settings)));
            }
        }
    }
    let header = writer.latest();
    header.sections.iter().for_each(|stored| doubts.announce_new(stored));
    Ok(Finished::new(header, recorded.into_iter().map(|on_record| on_record.tally).collect()))
}

/// Starts it again after each disagreement, with one shortcut fewer.
fn finish_section<'env>(
    pool: &mut WorkerPool<'_, 'env>,
    target: &'env Target,
    (section, calibrated): (usize, &mut Calibrated),
    writer: &Arc<Writer>,
    recorded: &mut Vec<OnRecord>,
    mut disagreement: Option<Disagreement>,
) -> Result<()> {
    let header = &writer.header;
    loop {
        if let Some(found) = disagreement {
            found.store(writer, section, recorded[section].tally.runs())?;
            *recorded = OnRecord::from_records(writer)?;
            calibrated.distrust(pool, target, found.shortcuts, (header.seed, header.planned(&calibrated.stored)))?;
            writer.update_section(section, |stored| {
                stored.failed_control = None;
                stored.notes.clone_from(&calibrated.stored.notes);
            })?;
        }
        let Err(error) = inject::run(pool, target, section, calibrated, writer, &mut recorded[section]) else {
            target.engine.finish();
            return Ok(());
        };
        let is_new = |found: &&Disagreement| !calibrated.stored.distrusted().covers(found.shortcuts);
        disagreement = Some(error.downcast_ref().filter(is_new).cloned().ok_or(error)?);
    }
}
