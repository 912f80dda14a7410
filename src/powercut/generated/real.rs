//! Each model against its real file system. `make real-disks` runs as many workloads as asked.

use std::{collections::BTreeSet, env, fmt::Write};

use super::{
    explain::{explain, explain_but},
    images::Image,
    listing::Listing,
    workloads::{Runner, Step, cuts, generate, text},
};
use crate::{
    powercut::{disk::Disk, model::Model},
    storage::record::{Change, Id},
};

const STEPS: usize = 24;

#[derive(Default)]
struct Tally {
    cuts: usize,
    /// Different within their workload, as are the following.
    states: usize,
    with_losses: usize,
    outside_ext4: usize,
    with_reused_blocks: usize,
}

struct Trial {
    runner: Runner,
    image: Image,
    models: Vec<Model>,
    reuses_blocks: bool,
}

impl Trial {
    /// An error shows the first tree that a model lacks.
    fn run(&mut self, steps: &[Step], tally: &mut Tally) -> Result<(), String> {
        let record = self.runner.record(steps);
        let cuts = cuts(&record);
        let trees = self.image.run(&self.runner, steps);
        assert_eq!((cuts.len(), trees.len()), (steps.len(), steps.len()));
        let [mut states, mut with_losses, mut outside_ext4, mut with_reused_blocks] = [(); 4].map(|()| BTreeSet::new());
        for (done, (&cut, tree)) in cuts.iter().zip(&trees).enumerate() {
            let after = format!("after these steps\n{}", text(&steps[..=done]));
            let tree = tree.as_ref().map_err(|error| format!("{after}the file system is damaged: {error}"))?;
            let whole = Listing::of(&Disk::at(&record, Model::Posix, cut).tree(&[]));
            for &model in &self.models {
                let disk = Disk::at(&record, model, cut);
                if explain(&disk, tree).is_some() {
                    continue;
                }
                if !self.reuses_blocks || explain_but(&disk, tree, |id| gave_up_blocks(&disk, id)).is_none() {
                    return Err(format!("{after}{model:?} lacks the real\n{tree}With nothing lost it is\n{whole}"));
                }
                with_reused_blocks.insert(tree);
            }
            if self.models.contains(&Model::Btrfs) && explain(&Disk::at(&record, Model::Ext4, cut), tree).is_none() {
                outside_ext4.insert(tree);
            }
            with_losses.extend((*tree != whole).then_some(tree));
            states.insert(tree);
        }
        tally.cuts += cuts.len();
        tally.states += states.len();
        tally.with_losses += with_losses.len();
        tally.outside_ext4 += outside_ext4.len();
        tally.with_reused_blocks += with_reused_blocks.len();
        Ok(())
    }

    /// Leaves out each step without which a model still lacks a tree.
    fn shrink(&mut self, mut steps: Vec<Step>, mut error: String) -> String {
        steps.retain(|step| error.contains(&step.to_string()));
        for index in (0..steps.len()).rev() {
            let fewer = [&steps[..index], &steps[index + 1..]].concat();
            if let Err(simpler) = self.run(&fewer, &mut Tally::default()) {
                steps = fewer;
                error = simpler;
            }
        }
        error
    }
}

/// Whether a file's removal, truncation or punched hole may be lost.
fn gave_up_blocks(disk: &Disk, id: Id) -> bool {
    let frees = |op: usize| match disk.record.ops[op].change() {
        Some((own, Change::Resize(_))) => own == id,
        Some((own, Change::Write(write))) => own == id && write.data[0] == 0,
        _ => false,
    };
    disk.unsynced().any(frees) || disk.tree(&[]).paths().iter().all(|path| path.1 != id)
}

fn setting(name: &str, default: u64) -> u64 {
    let text = env::var(name).ok().filter(|text| !text.is_empty());
    text.map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn compare(model: Model, kind: &'static str, mkfs_options: &str, options: &'static str) -> Tally {
    let first = setting("REAL_DISKS_SEED", 0);
    let count = setting("REAL_DISKS_WORKLOADS", 15);
    let mut trial = Trial {
        runner: Runner::new(),
        image: Image::new(kind, mkfs_options, options),
        models: if model == Model::Posix { vec![model] } else { vec![model, Model::Posix] },
        reuses_blocks: options.contains("data=writeback"),
    };
    let mut tally = Tally::default();
    let mut errors = Vec::new();
    for seed in first..first + count {
        let steps = generate(seed, STEPS);
        if let Err(error) = trial.run(&steps, &mut tally) {
            println!("seed {seed}: {}", trial.shrink(steps, error));
            errors.push(seed);
        }
        if errors.len() == 8 {
            break;
        }
    }
    let Tally { cuts, states, with_losses, outside_ext4, with_reused_blocks } = tally;
    let mut summary = format!("{kind} {mkfs_options} -o {options}: {count} workloads, {cuts} cuts, ");
    write!(summary, "{states} different states, {with_losses} with losses, {outside_ext4} outside the ext4 model, ")
        .unwrap();
    println!("{summary}{with_reused_blocks} with reused blocks");
    assert!(errors.is_empty(), "the workloads with the seeds {errors:?} left states outside the model");
    assert!(with_losses as u64 > count, "the images lost too little to prove anything");
    tally
}

#[test]
#[ignore = "needs root, loop devices, mkfs.ext4 and mkfs.xfs; run by make test-all"]
fn ext4() {
    compare(Model::Ext4, "ext4", "-b 4096 -O ^fast_commit", "defaults");
}

#[test]
#[ignore = "needs root, loop devices, mkfs.ext4 and mkfs.xfs; run by make test-all"]
fn ext4_with_data_writeback() {
    compare(Model::Posix, "ext4", "-b 4096 -O ^fast_commit", "data=writeback,noauto_da_alloc");
}

#[test]
#[ignore = "needs root, loop devices, mkfs.ext4 and mkfs.xfs; run by make test-all"]
fn ext4_with_fast_commit() {
    compare(Model::Posix, "ext4", "-b 4096 -O fast_commit", "defaults");
}

#[test]
#[ignore = "needs root, loop devices and mkfs.xfs; run by make test-all"]
fn xfs() {
    compare(Model::Xfs, "xfs", "", "defaults");
}

#[test]
#[ignore = "needs root, loop devices, mkfs.btrfs and mkfs.xfs; run by make test-all"]
fn btrfs() {
    let tally = compare(Model::Btrfs, "btrfs", "", "defaults");
    assert!(tally.outside_ext4 > 0, "no tree lost its names out of order, so the workloads test too little");
}
