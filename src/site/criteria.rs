//! The keys that say which threads, variables and bits qualify for a fault.

use anyhow::{Result, bail, ensure};

use super::{
    bits,
    filter::{Matcher, Subject},
    names::Names,
    stopped::Stopped,
};
use crate::{
    config::Population,
    doubt::Doubt,
    dwarf::{Kind, PossibleCall, Shape, folded_functions},
    fault::{Bits, Model, Site},
};

pub struct Criteria {
    pub site: Site,
    pub model: Model,
    pub bits: Vec<Bits>,
    pub variables: Matcher,
    pub members: Matcher,
    pub functions: Matcher,
    pub files: Matcher,
    pub registers: Matcher,
    pub instructions: Matcher,
    pub system_libraries: bool,
}

impl Criteria {
    pub fn new(population: &Population) -> Result<Self> {
        let variables = if population.site == Site::Exposed { Subject::Buffers } else { Subject::Variables };
        let criteria = Self {
            site: population.site,
            model: population.model,
            bits: population.bits.clone(),
            variables: Matcher::new(variables, &population.variables)?,
            members: Matcher::new(Subject::Members, &population.members)?,
            functions: Matcher::new(Subject::Functions, &population.functions)?,
            files: Matcher::new(Subject::Files, &population.files)?,
            registers: Matcher::new(Subject::Registers, &population.registers)?,
            instructions: Matcher::new(Subject::Instructions, &population.instructions)?,
            system_libraries: population.system_libraries,
        };
        criteria.check_keys()?;
        Ok(criteria)
    }

    fn check_keys(&self) -> Result<()> {
        let site = self.site.name();
        let model = self.model.name();
        let widest = if matches!(self.site, Site::Register | Site::Operand | Site::Instruction) {
            for unused in [&self.variables, &self.members] {
                ensure!(
                    !unused.is_set(),
                    "{} matches nothing with faultSite = {site}; remove it, or use faultSite = variable or memory",
                    unused.key()
                );
            }
            ensure!(
                self.bits.iter().all(|item| matches!(item, Bits::Range(..))),
                "only a variable has a sign, an exponent or a mantissa; with faultSite = {site}, give bits as numbers, such as \
                 52-62"
            );
            match self.site {
                Site::Register if !self.registers.has_only() => 64,
                Site::Instruction => 120,
                _ => 512,
            }
        } else {
            ensure!(
                !self.registers.is_set(),
                "{} matches nothing with faultSite = {site}; remove it, or use faultSite = register or operand",
                self.registers.key()
            );
            128
        };
        ensure!(
            [16, widest].into_iter().any(|width| self.allowed(Kind::binary_float(width), width).is_some()),
            "bits leaves faultModel = {model} nothing to act on: values here have at most {widest} bits, numbered from \
             0, double needs two of them, lsb one of 0-7, and burst:N N in a row"
        );
        Ok(())
    }

    pub fn check(&self, names: &Names) -> Result<Vec<Doubt>> {
        let kinds = [
            (&self.variables, &names.variables),
            (&self.members, &names.members),
            (&self.functions, &names.functions),
            (&self.files, &names.files),
            (&self.registers, &names.registers),
            (&self.instructions, &names.instructions),
        ];
        let known = || kinds.iter().filter_map(|(matcher, known)| Some((matcher, known.as_ref()?)));
        let unmatched = known().map(|(matcher, known)| matcher.unmatched(known)).collect::<Result<Vec<_>>>()?.concat();
        ensure!(
            unmatched.is_empty(),
            "{}",
            [unmatched, names.doubts.iter().map(Doubt::to_string).collect()].concat().join("\n")
        );
        known().try_for_each(|(matcher, known)| matcher.check_kept(known))?;
        Ok(names.doubts.iter().cloned().chain(self.folding_doubt(names)).collect())
    }

    /// A filter cannot tell apart functions that share their code.
    fn folding_doubt(&self, names: &Names) -> Option<Doubt> {
        let keeps = |name: &str| self.functions.keeps(Some(name));
        let is_split = |name: &&String| folded_functions(name).into_iter().any(|one| keeps(one) != keeps(name));
        let name = names.functions.iter().flatten().find(is_split)?;
        let (key, fate) = if keeps(name) { ("onlyFunctions", "take") } else { ("skipFunctions", "are spared") };
        let text = format!(
            "{key} cannot tell apart `{name}`, which share their code, so the calls of all of them {fate} faults; link \
             without --icf, and give GCC -fno-ipa-icf"
        );
        Some(Doubt::new("folded-functions", text))
    }

    pub fn would_offer_variables(&self, PossibleCall { position, variables }: &PossibleCall) -> bool {
        let Some((frame_file, _)) = &position.source else { return false };
        (self.system_libraries || !position.in_system_library && !position.has_system_source)
            && self.functions.keeps(position.function.as_deref())
            && variables.iter().any(|variable| {
                self.variables.keeps(Some(variable.name)) && self.files.keeps(variable.file.or(Some(frame_file)))
            })
    }

    /// The bits of such a value that `bits` allows, if the model can act on them.
    pub fn allowed(&self, kind: Kind, width: u32) -> Option<Vec<u32>> {
        Some(self.model.within_reach(bits::allowed(&self.bits, kind, width))).filter(|allowed| self.model.fits(allowed))
    }

    /// The same for a scalar or a pointer itself.
    pub fn allowed_in(&self, shape: &Shape) -> Option<Vec<u32>> {
        match *shape {
            Shape::Scalar { kind, bits } => self.allowed(kind, bits),
            Shape::Pointer { bits, .. } => self.allowed(Kind::Unsigned, bits),
            _ => None,
        }
    }

    /// Only a bit in memory can be stuck.
    pub fn can_act_on<S: Stopped>(&self, program: &mut S, value: &S::Value) -> Result<bool> {
        Ok(!self.model.is_stuck() || program.can_hold_bits(value)?)
    }

    /// `onlyFunctions` and `skipFunctions`, for the sites that have no frame.
    pub fn stack_qualifies(&self, program: &mut impl Stopped, thread: u32) -> Result<bool> {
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
