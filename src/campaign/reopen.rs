//! A stored section, made ready to run again as it ran then, wherever its files are now.

use std::{env, path::PathBuf};

use anyhow::{Context, Result, ensure};

use super::{
    baseline, inherited,
    moved::{self, Whereabouts},
    scratch::Scratch,
    system_programs,
    target::{Target, is_own},
    variables,
};
use crate::{
    config::Settings,
    engine::{self, inherited::Variables},
    judge::{Gold, Judge},
    measurement::Measurement,
    sampling::Schedule,
    store::{
        layout::Part,
        record::{Section, Start},
    },
    text::printable,
};

/// What to repeat.
pub struct Occasion<'a> {
    pub part: &'a Part,
    pub stored: &'a Section,
    /// The start or resume whose runs are meant.
    pub start: &'a Start,
    /// The length of the loader's cache, where a run knows better than its start.
    pub library_cache_bytes: Option<u64>,
    /// `sharedFiles` are the real ones.
    pub shares_files: bool,
}

pub struct Reopened {
    /// With its real paths.
    pub section: Section,
    pub target: Target,
    /// Compares with the gold that the campaign kept.
    pub judge: Judge,
    pub baseline: Measurement,
    pub schedule: Schedule,
    /// What could not be made as it was, a clause each.
    pub differences: Vec<String>,
    /// For a program that needs more of our variables than the campaign's shape has room for.
    pub fuller_environment: Option<Variables>,
    scratch: Scratch,
}

impl Reopened {
    /// An empty folder for one worker.
    pub fn scratch(&self) -> Result<PathBuf> {
        self.scratch.for_job(0)
    }
}

/// Refuses a program or an input that has changed, and changes no file. It holds for all runs that we make from now on.
pub fn reopen(occasion: &Occasion) -> Result<Reopened> {
    let &Occasion { part, stored, start, .. } = occasion;
    let scratch = Scratch::new()?;
    let mut found = moved::find(part, start, &[stored], None)?;
    found.add_stand_ins(&[stored], scratch.path()).context("cannot make stand-ins for the study's folders")?;
    refuse_wrong_files(&mut found, stored)?;
    if occasion.shares_files {
        found.refuse_foreign_shared_files(&stored.settings)?;
    }
    inherited::find_libraries(&[stored], &mut found.relocation);
    // GDB itself would get that cache too.
    if let Some(then) = start.inherited.as_ref().filter(|_| stored.engine != "gdb") {
        let bytes = occasion.library_cache_bytes.or(then.library_cache_bytes).unwrap_or(0);
        inherited::restore_library_cache(&[stored], Some(bytes), &mut found.relocation, scratch.path())?;
    }
    found.relocation.clone().install();
    let mut section = found.section(stored);
    if !occasion.shares_files {
        section.settings.shared_files.clear();
    }
    let piped_input = part.piped_input(stored).map(std::path::absolute).transpose()?;

    let mut differences = Vec::from_iter(inherited::differing_libraries(start, &[stored]));
    differences.extend(system_programs::differing(&section));
    differences.extend(inherited::differing_processor(start));
    differences.extend(found.lacking.iter().map(|path| format!("the pack lacks the input {}", path.display())));
    let ours: Variables = env::vars_os().collect();
    let (mut environment, mut fuller_environment) = (ours.clone(), None);
    if let Some(then) = &start.inherited {
        let named = inherited::named_variables(&section, &ours)?.into_keys().collect();
        environment = variables::with_shape(&then.variables, &ours, &named);
        fuller_environment = Some(variables::with_values(&then.variables, &ours, &named));
        differences.extend(inherited::restore_stack_limit(then)?);
        inherited::restore_block_sizes(then, stored, &section, piped_input.as_deref());
    }
    differences.extend(inherited::differing_variables(&section, &environment)?);
    engine::inherited::replace(Some(environment));

    let settings = &section.settings;
    let target = Target::open(&Settings { gold_file: None, ..settings.clone() }, piped_input.as_deref())?;
    // The repeat itself shows whether an upgrade of the system matters.
    let changes = target.changes_since(&section, |path| is_own(path, settings));
    ensure!(changes.is_empty(), "{} has changed since the campaign; restore it", changes.join(" and "));
    let golds = baseline::kept_golds(part, &section)?;
    let usual = &section.baseline;
    let baseline = baseline::from_store(usual);
    Ok(Reopened {
        judge: Judge::new(settings, Gold::new(settings, golds)?, usual.exit_code, &usual.deaths, &usual.failed_exits)?,
        schedule: Schedule::new(settings, &baseline)?,
        section,
        target,
        baseline,
        differences,
        fuller_environment,
        scratch,
    })
}

fn refuse_wrong_files(found: &mut Whereabouts, stored: &Section) -> Result<()> {
    found.check_again(&[stored]);
    let remedy = match &stored.settings.setup_script {
        Some(script) => format!("restore it, or make it again as setupScript did: {}", printable(script)),
        None => "restore it, or work in the folder that has the study's files".to_owned(),
    };
    ensure!(found.wrong.is_empty(), "{}; {remedy}", found.problems().join(", and "));
    Ok(())
}
