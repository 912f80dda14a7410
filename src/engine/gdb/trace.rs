//! The hits of a sweep's undisturbed run, by which later runs get to one without stepping through all before it.

use std::collections::HashMap;

use super::places::InFile;

pub struct Hit {
    pub instruction: InFile,
    /// A breakpoint there stops once for each execution.
    pub can_be_counted: bool,
    /// Where the calls that the swept code has open will return to.
    pub returns: Vec<InFile>,
}

/// A hit that one breakpoint finds.
pub struct Landmark {
    pub hit: Hit,
    /// From 1.
    pub number: u64,
    /// Which execution of its instruction it is, from 1.
    pub pass: u64,
}

/// Those landmarks that are cheaper than stepping on from an earlier one, ascending.
#[derive(Default)]
pub struct Trace {
    landmarks: Vec<Landmark>,
    passes: HashMap<(usize, u64), u64>,
    hits: u64,
}

impl Trace {
    /// A pass of a breakpoint costs GDB about as much as a step.
    pub fn add(&mut self, hit: Hit) {
        self.hits += 1;
        let InFile { module, address } = hit.instruction;
        let pass = self.passes.entry((std::ptr::from_ref(module).addr(), address)).or_default();
        *pass += 1;
        let by_steps = self.landmarks.last().map_or(u64::MAX, |last| last.pass + self.hits - last.number);
        if hit.can_be_counted && *pass <= by_steps {
            self.landmarks.push(Landmark { hit, number: self.hits, pass: *pass });
        }
    }

    /// The one from which this hit is quickest to get to.
    pub fn landmark_for(&self, hit: u64) -> Option<&Landmark> {
        self.landmarks[..self.landmarks.partition_point(|landmark| landmark.number <= hit)].last()
    }
}
