//! One experiment's members, variables, registers or functions by their share of its failures, and how far that order holds.

use super::{counted::Counted, study::Subject};
use crate::{
    fault::Site,
    outcome::Outcome,
    report::{
        groups::{By, Group},
        kind::Kind,
        tally::Tally,
    },
    stats::{self, Count, Estimate},
};

/// With fewer failures than this, a ranking is mostly chance.
const FEW_FAILURES: u64 = 30;
/// Nor is one target named on fewer of its own.
const HANDFUL: u64 = 10;
/// Fewer say nothing of where most failures lie.
const FEW_UNNAMED: u64 = 5;
const MOST_NAMED: usize = 3;

pub struct Ranking<'s> {
    /// All that were hit, the most failures first.
    pub groups: Vec<Group>,
    /// The runs that belong to none of them.
    pub unnamed: Tally,
    by: By,
    subject: &'s Subject<'s>,
    outcomes: &'s [Kind],
}

impl<'s> Ranking<'s> {
    pub fn new(subject: &'s Subject, by: By, counted: &'s Counted) -> Self {
        let outcomes = counted.outcomes();
        let (groups, unnamed) = subject.split(by, outcomes);
        Self { groups, unnamed, by, subject, outcomes }
    }

    pub fn all(&self) -> Count {
        self.subject.tally.of(self.outcomes)
    }

    pub fn has_few(&self) -> bool {
        self.all().runs() < FEW_FAILURES && !self.subject.is_sweep()
    }

    pub fn failing(&self) -> &[Group] {
        &self.groups[..self.groups.partition_point(|group| group.tally.of(self.outcomes).runs() > 0)]
    }

    pub fn share(&self, groups: &[Group]) -> Estimate {
        stats::rate(groups.iter().map(|group| group.tally.of(self.outcomes)).sum(), self.all())
    }

    /// The failures that belong to none of the groups.
    pub fn unnamed(&self) -> u64 {
        self.unnamed.of(self.outcomes).runs()
    }

    /// Whether what has no name is memory, and not merely unknown.
    pub fn is_memory(&self) -> bool {
        matches!(self.by, By::Variable | By::Member) && self.subject.site == Some(Site::Memory)
    }

    pub fn is_mostly_unnamed_memory(&self) -> bool {
        self.is_memory() && self.unnamed() >= FEW_UNNAMED && self.share(&self.groups).value < 0.5
    }

    /// The first few, if the interval of each lies above those of all that follow: the fewest such that cause half of
    /// the failures, or else the most.
    pub fn weak_spots(&self) -> &[Group] {
        let share = |at: usize| self.share(self.groups.get(at..=at).unwrap_or_default());
        let stand_apart = |&named: &usize| {
            let rest = (named..=self.failing().len()).map(|at| share(at).high).fold(0.0, f64::max);
            (0..named).all(|at| self.groups[at].tally.of(self.outcomes).runs() >= HANDFUL && share(at).low > rest)
        };
        let most = if self.has_few() { 0 } else { self.failing().len().min(MOST_NAMED) };
        let sizes: Vec<usize> = (1..=most).filter(stand_apart).collect();
        let half = sizes.iter().find(|&&named| self.share(&self.groups[..named]).value >= 0.5);
        &self.groups[..half.or(sizes.last()).copied().unwrap_or(0)]
    }

    /// Whether it is ranked for other failures alone, which is easily taken to mean wrong outputs.
    pub fn lacks_sdcs(&self, tally: &Tally) -> bool {
        self.outcomes.contains(&Kind::SDC) && tally.has_rate_of(Outcome::Sdc) && tally.count(Outcome::Sdc) == 0
    }
}
