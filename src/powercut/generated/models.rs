//! What must hold of the models' states, whatever the workload.

use std::collections::{BTreeMap, BTreeSet};

use rand::SeedableRng;

use super::{
    explain::explain,
    listing::{self, Listing},
    workloads::{Runner, cuts, generate, text},
};
use crate::{
    powercut::{
        choices,
        damage::Damage,
        disk::{Disk, Loss},
        model::Model,
    },
    seed::Rng,
    storage::record::Record,
};

/// Calls `test` with each workload's record and text.
fn each_workload(count: u64, steps: usize, mut test: impl FnMut(&Record, &str)) {
    let runner = Runner::new();
    for steps in (0..count).map(|seed| generate(seed, steps)) {
        test(&runner.record(&steps), &text(&steps));
    }
}

#[test]
fn posix_holds_the_states_of_every_other_model_and_more() {
    let mut rng = Rng::seed_from_u64(0);
    for model in [Model::Ext4, Model::Xfs, Model::Btrfs] {
        let mut narrower = 0;
        each_workload(15, 12, |record, steps| {
            for cut in cuts(record).into_iter().step_by(3) {
                let [own, posix] = [model, Model::Posix].map(|model| Disk::at(record, model, cut));
                let mut trees = |disk: &Disk| -> BTreeSet<Listing> {
                    let samples = choices::sample(disk, 16, &mut rng).into_iter();
                    samples.map(|sample| Listing::of(&disk.tree(&sample.losses(disk, &mut rng)))).collect()
                };
                for tree in trees(&own) {
                    assert!(explain(&posix, &tree).is_some(), "only {model:?} has\n{tree}at cut {cut} of\n{steps}");
                }
                narrower +=
                    usize::from(narrower == 0 && trees(&posix).iter().any(|tree| explain(&own, tree).is_none()));
            }
        });
        assert!(narrower > 0, "{model:?} rules nothing out");
    }
}

#[test]
fn an_uncapped_search_has_every_set_of_names_and_in_none_does_a_file_vanish() {
    let mut compared = 0;
    each_workload(60, 9, |record, steps| {
        for model in [Model::Posix, Model::Btrfs] {
            let disk = Disk::at(record, model, record.ops.len());
            let ops = Vec::from_iter(disk.names.unsynced.iter().copied());
            let subset = |bits: usize| -> Vec<Loss> {
                (0..ops.len()).filter(|bit| bits >> bit & 1 == 1).map(|bit| (ops[bit], Damage::Lost)).collect()
            };
            if ops.len() > 8 {
                continue;
            }
            let names = |losses: Vec<Loss>| listing::paths(disk.nodes(&losses));
            let allowed: BTreeSet<_> = (0..1 << ops.len())
                .map(subset)
                .filter(|losses| disk.allows(losses))
                .flat_map(|losses| choices::with_removed_targets(&disk, losses))
                .map(names)
                .collect();
            let tried: BTreeSet<_> = choices::ordered_losses(&disk, 1000).unwrap().into_iter().map(names).collect();
            assert_eq!(allowed, tried, "{model:?} after\n{steps}");
            compared += allowed.len();

            // A sync of one folder can rightly do away with a file, and so can the removal of one of its links.
            if !steps.contains("sync") && !steps.contains("link") {
                let inodes =
                    |cut: usize| listing::paths(Disk::at(record, model, cut).nodes(&[])).into_values().collect();
                let [first, last]: [BTreeSet<_>; 2] = [0, disk.cut].map(inodes);
                let is_whole =
                    |paths: &&_| first.intersection(&last).all(|id| BTreeMap::values(paths).any(|own| own == id));
                assert_eq!(allowed.iter().find(|paths| !is_whole(paths)), None, "{model:?} after\n{steps}");
            }
        }
    });
    assert!(compared > 500, "{compared}");
}
