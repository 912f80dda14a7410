//! Makes a failing program and its campaign as small as will still fail, and keeps them on disk.

use std::{fs, path::Path};

use crate::{
    campaign::{Campaign, Mode, Moment, Results},
    check::{self, Fault, Finding},
    program::{IGNORED_VARIABLE, Part, Program},
    reference::Build,
    wrapper::Wrapper,
};

/// A failure may depend on where a timed stop falls, so each smaller case gets this many campaigns.
const ATTEMPTS: u32 = 2;

#[derive(Clone)]
pub struct Failure<'a> {
    pub program: Program<'a>,
    level: &'static str,
    pub campaign: Campaign,
    pub finding: Finding,
    messages: String,
}

impl<'a> Failure<'a> {
    pub fn new(program: &Program<'a>, build: &Build, campaign: &Campaign, results: &Results, finding: Finding) -> Self {
        let messages = results.messages.clone();
        Self { program: program.clone(), level: build.level, campaign: campaign.clone(), finding, messages }
    }

    /// Whether the fault was in a variable or the registers of this part.
    pub fn is_in(&self, part: &Part) -> bool {
        let has_target = |fault: &Fault| fault.target.starts_with(&part.prefix);
        self.finding.fault.iter().any(has_target) || (self.campaign.in_registers && part.fragment.holds_registers())
    }

    pub fn shrink(mut self, carolfi: &Path) -> Self {
        if self.campaign.wrapper != Wrapper::None {
            self.try_case(carolfi, self.program.clone(), Campaign { wrapper: Wrapper::None, ..self.campaign.clone() });
        }
        self.narrow_targets(carolfi);
        self.drop_parts(carolfi);
        for most_picks in [4, 2, 1] {
            let program = Program { most_picks, ..self.program.clone() };
            if program.source().text != self.program.source().text && !self.try_program(carolfi, program) {
                break;
            }
        }
        self.narrow_fault(carolfi);
        for milliseconds in [1, 15] {
            if self.try_program(carolfi, Program { milliseconds, ..self.program.clone() }) {
                break;
            }
        }
        self
    }

    /// A fault in the ignored variable needs no fragment, so it is tried first.
    fn narrow_targets(&mut self, carolfi: &Path) {
        let faults = if self.campaign.mode == Mode::Gdb { 12 } else { 32 };
        let moment = if self.campaign.moment == Moment::Fixed { Moment::InSpin } else { self.campaign.moment };
        let wide = Campaign { faults, moment, point: None, ..self.campaign.clone() };
        let own = self.finding.fault.as_ref().map_or(wide.targets.clone(), |fault| vec![fault.target.clone()]);
        let fixed = Campaign { moment: self.campaign.moment, targets: own.clone(), ..wide.clone() };
        let candidates = [
            Campaign { in_registers: false, targets: vec![IGNORED_VARIABLE.into()], ..wide.clone() },
            if self.campaign.in_registers { Campaign { targets: own, ..wide } } else { fixed },
        ];
        candidates.into_iter().any(|campaign| self.try_case(carolfi, self.program.clone(), campaign));
    }

    /// Drops ever shorter stretches, so that a program of many parts takes few campaigns.
    fn drop_parts(&mut self, carolfi: &Path) {
        if let Some(subject) = self.program.subject().filter(|_| self.program.parts.len() > 1) {
            self.try_program(carolfi, Program { parts: vec![subject.clone()], ..self.program.clone() });
        }
        let mut length = self.program.parts.len();
        while length > 0 {
            let mut start = 0;
            while start < self.program.parts.len() {
                let mut program = self.program.clone();
                program.parts.drain(start..program.parts.len().min(start + length));
                if !self.try_program(carolfi, program) {
                    start += length;
                }
            }
            length /= 2;
        }
    }

    /// A fixed point and one bit make the case independent of time, where the failure allows that.
    fn narrow_fault(&mut self, carolfi: &Path) {
        let Some(fault) = self.finding.fault.clone().filter(|_| self.campaign.moment != Moment::Anywhere) else {
            return;
        };
        let point = Some(fault.flip.point);
        let fixed = Campaign { moment: Moment::Fixed, point, faults: 8, jobs: 1, ..self.campaign.clone() };
        let one_bit =
            fault.bits.first().map(|&bit| Campaign { model: "single", bits: Some(bit..=bit), ..fixed.clone() });
        one_bit.into_iter().chain([fixed]).any(|campaign| self.try_case(carolfi, self.program.clone(), campaign));
    }

    fn try_program(&mut self, carolfi: &Path, program: Program<'a>) -> bool {
        // Other parts give the points other numbers.
        let is_renumbered =
            program.parts.len() != self.program.parts.len() || program.most_picks != self.program.most_picks;
        let mut campaign = self.campaign.clone();
        campaign.point = campaign.point.filter(|_| !is_renumbered);
        self.try_case(carolfi, program, campaign)
    }

    /// Takes the case if it fails at least as seriously.
    fn try_case(&mut self, carolfi: &Path, program: Program<'a>, mut campaign: Campaign) -> bool {
        let build = Build::new(&program, self.level);
        for _ in 0..ATTEMPTS {
            if !campaign.fits(&build) {
                return false;
            }
            let results = campaign.run(carolfi, &build);
            let first = check::findings(&campaign, &build, &results).into_iter().next();
            if let Some(finding) = first.filter(|finding| finding.kind <= self.finding.kind) {
                *self = Self::new(&program, &build, &campaign, &results, finding);
                return true;
            }
            campaign.seed = campaign.seed.wrapping_add(1);
        }
        false
    }

    /// Writes the program's files, and `repeat.sh` with the commands.
    pub fn keep(&self, carolfi: &Path, folder: &Path) {
        let build = Build::new(&self.program, self.level);
        fs::create_dir_all(folder).unwrap();
        for name in ["program.c", "input.dat", "gold.txt"] {
            fs::copy(build.folder().join(name), folder.join(name)).unwrap();
        }
        let carolfi = shell_words::quote(carolfi.to_str().unwrap());
        let mut lines = vec![
            format!("# Seed {}, {}: {}", self.program.seed, self.finding.kind, self.finding.description),
            format!("cd \"$(dirname \"$0\")\" && rm -rf logs summary-carolfi.log\nCAROLFI=${{CAROLFI:-{carolfi}}}"),
            format!("cc {}", build.compiler_arguments().join(" ")),
            format!("\"$CAROLFI\" {} </dev/null", shell_words::join(self.campaign.arguments(&build))),
        ];
        if let Some(fault) = &self.finding.fault {
            lines.push("echo 'The reference run, against the gold:'".into());
            lines.push(format!("FAULT='{}' ./program >reference.txt; echo \"status $?\"", fault.flip));
            lines.push("diff gold.txt reference.txt && echo 'the same output'".into());
        }
        fs::write(folder.join("repeat.sh"), lines.join("\n") + "\n").unwrap();
        fs::write(folder.join("carolfi.txt"), &self.messages).unwrap();
    }
}
