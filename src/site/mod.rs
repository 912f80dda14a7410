//! Picks what to corrupt. Every random choice is made here, for both engines.

mod bits;
mod describe;
mod dice;
mod filter;
mod launchers;
mod memory;
mod names;
mod register;
mod stopped;
mod variable;

use std::fmt;

use anyhow::{Result, bail, ensure};
use rand::RngExt;

pub use describe::backtrace;
pub use filter::without_templates;
pub use launchers::{is_launcher, runs_only_launchers};
pub use memory::{complement, overlaps};
pub use names::{Names, Part, describes_system_libraries};
pub use stopped::*;

use self::{
    dice::Dice,
    filter::{Matcher, Subject},
};
use crate::{
    config::Population,
    doubt::Doubt,
    fault::{Bits, Fault, Model, Site},
    seed::Rng,
};

/// The error of [`Selector::choose`] where part of the population was out of sight. Drawing another moment would bias
/// the rates, so the run fails with this reason, and a campaign with more than a few such runs stops.
#[derive(Debug)]
pub struct OutOfSight(pub String);

impl OutOfSight {
    /// How a failed run's reason then starts.
    pub const REASON: &str = "could not look";
}

impl fmt::Display for OutOfSight {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", Self::REASON, self.0)
    }
}

impl std::error::Error for OutOfSight {}

impl Unseen {
    fn may_have(&self, test: impl Fn(&Suspect) -> bool) -> bool {
        self.suspects.as_ref().is_none_or(|suspects| suspects.iter().any(test))
    }

    fn refusal(&self, remedy: &str) -> OutOfSight {
        let own = self.remedy.as_ref().map(|own| format!("{own}, or ")).unwrap_or_default();
        OutOfSight(format!("{}; {own}{remedy}", self.cause))
    }
}

/// A fault that is chosen and not yet written.
pub struct Choice<V> {
    pub value: V,
    /// As [`Stopped::read`] gives them.
    pub before: Vec<u8>,
    pub after: Vec<u8>,
    pub fault: Fault,
}

/// What a site picks, before the model acts on it.
struct Pick<V> {
    value: V,
    before: Vec<u8>,
    /// The bits that the model may touch.
    allowed: Vec<u32>,
    fault: Fault,
}

pub struct Selector {
    site: Site,
    model: Model,
    bits: Vec<Bits>,
    variables: Matcher,
    functions: Matcher,
    files: Matcher,
    registers: Matcher,
    system_libraries: bool,
}

impl Selector {
    /// Refuses keys that contradict each other.
    pub fn new(population: &Population) -> Result<Self> {
        let selector = Self {
            site: population.site,
            model: population.model,
            bits: population.bits.clone(),
            variables: Matcher::new(Subject::Variables, &population.variables)?,
            functions: Matcher::new(Subject::Functions, &population.functions)?,
            files: Matcher::new(Subject::Files, &population.files)?,
            registers: Matcher::new(Subject::Registers, &population.registers)?,
            system_libraries: population.system_libraries,
        };
        selector.check_keys()?;
        Ok(selector)
    }

    fn check_keys(&self) -> Result<()> {
        let site = self.site.name();
        let model = self.model.name();
        let widest = if matches!(self.site, Site::Register | Site::Operand) {
            ensure!(
                !self.variables.is_set(),
                "{} matches nothing with faultSite = {site}; remove it, or use faultSite = variable or memory",
                self.variables.key()
            );
            ensure!(
                self.bits.iter().all(|item| matches!(item, Bits::Range(..))),
                "a register has no sign, exponent or mantissa; with faultSite = {site}, give bits as numbers, such as \
                 52-62"
            );
            if self.site == Site::Register && !self.registers.has_only() { 64 } else { 512 }
        } else {
            ensure!(
                !self.registers.is_set(),
                "{} matches nothing with faultSite = {site}; remove it, or use faultSite = register or operand",
                self.registers.key()
            );
            128
        };
        ensure!(
            [16, widest].into_iter().any(|width| self.allowed(Kind::Float, width).is_some()),
            "bits leaves faultModel = {model} nothing to act on: values here have at most {widest} bits, numbered from \
             0, double needs two of them, and lsb one of 0-7"
        );
        Ok(())
    }

    /// Fails if a pattern matches nothing, or a filter keeps nothing. Returns doubts, to be stored with the results.
    pub fn check(&self, names: &Names) -> Result<Vec<Doubt>> {
        let kinds = [
            (&self.variables, &names.variables),
            (&self.functions, &names.functions),
            (&self.files, &names.files),
            (&self.registers, &names.registers),
        ];
        let known = || kinds.iter().filter_map(|(matcher, known)| Some((matcher, known.as_ref()?)));
        let unmatched = known().map(|(matcher, known)| matcher.unmatched(known)).collect::<Result<Vec<_>>>()?.concat();
        ensure!(
            unmatched.is_empty(),
            "{}",
            [unmatched, names.doubts.iter().map(Doubt::to_string).collect()].concat().join("\n")
        );
        known().try_for_each(|(matcher, known)| matcher.check_kept(known))?;
        Ok(names.doubts.clone())
    }

    /// `None` if nothing qualifies at this stop, and [`OutOfSight`] if that or the choice cannot be told. Nothing
    /// is written, but `operand` may step one thread.
    pub fn choose<S: Stopped>(&self, program: &mut S, rng: &mut Rng) -> Result<Option<Choice<S::Value>>> {
        let qualifies = |call: &Suspect| match self.site {
            Site::Variable => self.would_offer_variables(call),
            _ => self.functions.admits(call.position.function.as_deref()),
        };
        if let Some(unseen) = program.unseen_processes().filter(|unseen| unseen.may_have(qualifies)) {
            bail!(unseen.refusal("name functions that only the first one runs in onlyFunctions"));
        }
        let dice = Dice(rng.random());
        let pick = match self.site {
            Site::Variable => self.pick_variable(program, dice)?,
            Site::Register => self.pick_register(program, dice)?,
            Site::Operand => self.pick_operand(program, dice)?,
            Site::Memory => self.pick_memory(program, dice)?,
        };
        let Some(Pick { value, before, allowed, mut fault }) = pick else { return Ok(None) };
        let length = before.len();
        ensure!(allowed.iter().all(|&bit| bit as usize / 8 < length), "a value is shorter than its type");
        let big_endian = program.is_big_endian();
        let byte_of = |bit: u32| if big_endian { length - 1 - bit as usize / 8 } else { bit as usize / 8 };
        fault.bits = self.model.flips(&allowed, |bit| before[byte_of(bit)] >> (bit % 8) & 1 == 1, rng);
        let mut after = before.clone();
        for &bit in &fault.bits {
            after[byte_of(bit)] ^= 1 << (bit % 8);
        }
        let storage = program.storage(&value)?;
        fault.register = fault.register.or(storage.register);
        fault.address = storage.address.map(|address| format!("{address:#x}"));
        fault.value_type = storage.type_name;
        fault.before = hex::encode(&before);
        fault.after = hex::encode(&after);
        Ok(Some(Choice { value, before, after, fault }))
    }

    /// The bits of such a value that `bits` allows, if the model can act on them.
    fn allowed(&self, kind: Kind, width: u32) -> Option<Vec<u32>> {
        Some(bits::allowed(&self.bits, kind, width)).filter(|allowed| self.model.fits(allowed))
    }

    /// The same for a scalar or a pointer itself.
    fn allowed_in(&self, shape: &Shape) -> Option<Vec<u32>> {
        match *shape {
            Shape::Scalar { kind, bits } => self.allowed(kind, bits),
            Shape::Pointer { bits, .. } => self.allowed(Kind::Unsigned, bits),
            _ => None,
        }
    }

    /// `onlyFunctions` and `skipFunctions`, for the sites that have no frame.
    fn stack_qualifies(&self, program: &mut impl Stopped, thread: u32) -> Result<bool> {
        if !self.functions.is_set() {
            return Ok(true);
        }
        let frames = program.frames(thread)?;
        let mut names: Vec<_> = frames.iter().filter_map(|frame| frame.function.as_deref()).collect();
        names.dedup();
        if names.iter().any(|&name| self.functions.skips(Some(name))) {
            return Ok(false);
        }
        let is_admitted = self.functions.keeps_group(names.into_iter());
        if (!is_admitted || self.functions.has_skip())
            && let Some(unseen) = program.unseen_calls(thread)?
        {
            let may_be_admitted = unseen.may_have(|call| self.functions.admits(call.position.function.as_deref()));
            let may_be_skipped = unseen.may_have(|call| self.functions.skips(call.position.function.as_deref()));
            if if is_admitted { may_be_skipped } else { may_be_admitted } {
                bail!(unseen.refusal("use injectAt in place of onlyFunctions and skipFunctions"));
            }
        }
        Ok(is_admitted)
    }
}
