//! A program's parts, and its C source.

use std::{collections::BTreeSet, sync::LazyLock};

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use regex::Regex;

use crate::{
    catalog::{Fragment, Property},
    template,
};

/// Declared in `prelude.c`. Only the first has any effect on the output.
pub const COMMON_VARIABLES: [&str; 4] = ["always_matters", "never_read", IGNORED_VARIABLE, "replaced_at_end"];
pub const IGNORED_VARIABLE: &str = "read_and_ignored";
/// What `fragments/registers.c` loads its registers from.
pub const REGISTER_EXPRESSION: &str = "registers[i]";
/// That of the fragment which a program is made for.
pub const SUBJECT_PREFIX: &str = "f0_";
/// At 3 GHz.
const TURNS_PER_MILLISECOND: u64 = 1_000_000;
/// The relative lengths of spins. The shortest makes a phase that few stops fall in.
const SPIN_WEIGHTS: [u64; 4] = [1, 6, 12, 12];
/// Register faults land only in these spins, so they are never short.
const REGISTER_SPIN_WEIGHT: u64 = 36;
/// As a multiple of all other spins.
const LEAD_IN: u64 = 2;
/// Checkpoints are made at a window only after a long one.
pub const LEAD_IN_OF_WINDOW: u64 = 5;
pub const MILLISECONDS_WITH_WINDOW: u64 = 24;

static OWN_NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$([a-z])").unwrap());

/// One use of a fragment. It has its own seed and prefix, so it stays the same when others are dropped.
#[derive(Clone)]
pub struct Part<'a> {
    pub fragment: &'a Fragment,
    pub prefix: String,
    seed: u64,
}

#[derive(Clone)]
pub struct Program<'a> {
    pub seed: u64,
    pub parts: Vec<Part<'a>>,
    pub milliseconds: u64,
    /// How many times faster than at 3 GHz the machine spins.
    pub speed: f64,
    /// The first point takes most of the time. That makes checkpoints worth while, and their runs short.
    pub has_lead_in: bool,
    /// It marks all that follows a lead-in as its window. The lead-in is so many times as long.
    pub window_lead_in: Option<u64>,
    pub most_picks: usize,
}

#[derive(Default)]
pub struct Source {
    pub text: String,
    /// The fragments' global variables that may take faults.
    pub globals: Vec<String>,
    /// Each with its function.
    pub locals: Vec<(String, String)>,
    /// The points whose spins hold known values in registers.
    pub register_points: Vec<usize>,
    /// About when the lead-in ends.
    pub lead_in_seconds: Option<f64>,
    /// The first point lies before it.
    pub has_window: bool,
    /// As carolfi spells them, with `i` for an index.
    expressions: Vec<String>,
    /// By point, from 1.
    weights: Vec<u64>,
}

impl<'a> Program<'a> {
    /// The fragments run in a random order. The first of those given is the subject.
    pub fn new(seed: u64, fragments: &[&'a Fragment]) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let part = |(index, fragment): (usize, &&'a Fragment)| Part {
            fragment,
            prefix: format!("f{index}_"),
            seed: rng.random(),
        };
        let mut parts: Vec<_> = fragments.iter().enumerate().map(part).collect();
        parts.sort_by_key(|part| part.seed);
        Self {
            seed,
            parts,
            milliseconds: rng.random_range(18..=32),
            speed: 1.0,
            has_lead_in: false,
            window_lead_in: None,
            most_picks: 8,
        }
    }

    pub fn has(&self, property: Property) -> bool {
        self.parts.iter().any(|part| part.fragment.has(property))
    }

    pub fn subject(&self) -> Option<&Part<'a>> {
        self.parts.iter().find(|part| part.prefix == SUBJECT_PREFIX)
    }

    pub fn fragment_names(&self) -> String {
        let names: BTreeSet<_> = self.parts.iter().map(|part| part.fragment.name.as_str()).collect();
        if names.is_empty() { "no fragment".into() } else { Vec::from_iter(names).join(", ") }
    }

    pub fn source(&self) -> Source {
        let mut source = Source { expressions: COMMON_VARIABLES.map(String::from).into(), ..Source::default() };
        let mut rng = ChaCha8Rng::seed_from_u64(!self.seed);
        let first = source.add_point(&mut rng);
        let last = source.add_point(&mut rng);
        let parts: String = self.parts.iter().map(|part| source.add_part(part, self.most_picks)).collect();
        let (mut header, mut begin, mut end) = ("", "", "");
        if let Some(lead_in) = self.window_lead_in {
            source.weights[0] = lead_in * source.weights[1..].iter().sum::<u64>();
            source.has_window = true;
            header = include_str!("../../include/carolfi.h");
            (begin, end) = ("    CAROLFI_WINDOW_BEGIN();\n", "    CAROLFI_WINDOW_END();\n");
        } else if self.has_lead_in {
            source.weights[0] = LEAD_IN * source.weights[1..].iter().sum::<u64>();
            source.lead_in_seconds = Some((self.milliseconds * LEAD_IN / (LEAD_IN + 1)) as f64 / 1e3);
        }
        let headers: BTreeSet<_> = self.parts.iter().map(|part| part.fragment.family_header.as_str()).collect();
        let flips: String = source.expressions.iter().map(|expression| format!("    FLIP({expression})\n")).collect();
        let calls: String = self.parts.iter().map(|part| format!("    {}run();\n", part.prefix)).collect();
        source.text = [
            format!("/* Seed {}: {} */\n{}", self.seed, self.fragment_names(), include_str!("prelude.c")),
            header.into(),
            source.spins(((self.milliseconds * TURNS_PER_MILLISECOND) as f64 * self.speed) as u64),
            headers.into_iter().collect::<String>() + &parts,
            format!("static void flip_global(void) {{\n{flips}}}\n"),
            format!("FUNCTION void body(void) {{\n    POINT({first});\n{begin}{calls}    POINT({last});\n{end}}}\n"),
        ]
        .join("\n");
        source
    }
}

impl Source {
    fn add_point(&mut self, rng: &mut ChaCha8Rng) -> usize {
        self.weights.extend(SPIN_WEIGHTS.choose(rng));
        self.weights.len()
    }

    fn add_part(&mut self, part: &Part, most_picks: usize) -> String {
        let mut rng = ChaCha8Rng::seed_from_u64(part.seed);
        let named = OWN_NAME.replace_all(&part.fragment.template, format!("{}$1", part.prefix));
        let chosen = template::choose(&named, &mut rng, most_picks);
        let directives = ["TARGETS", "LOCAL", "POINT", "LOCAL_POINT", "REGISTER_POINT"];
        let text = template::replace(&chosen, &directives, |name, arguments| match name {
            "TARGETS" => {
                arguments.iter().for_each(|expression| self.add_target(expression));
                String::new()
            }
            "LOCAL" => {
                self.locals.push((arguments[0].into(), format!("{}run", part.prefix)));
                String::new()
            }
            "POINT" => format!("POINT({})", self.add_point(&mut rng)),
            "LOCAL_POINT" => format!("LOCAL_POINT({}, {})", self.add_point(&mut rng), arguments[0]),
            _ => {
                self.add_registers();
                self.weights.push(REGISTER_SPIN_WEIGHT);
                self.register_points.push(self.weights.len());
                format!("REGISTER_POINT({}, {})", self.weights.len(), arguments.join(", "))
            }
        });
        format!("/* {} */\n{}\n\n", part.fragment.name, text.trim())
    }

    fn add_target(&mut self, expression: &str) {
        let mut words = expression.split(|c: char| !c.is_alphanumeric() && c != '_');
        let variable = words.find(|word| !word.is_empty()).unwrap().to_owned();
        if !self.globals.contains(&variable) {
            self.globals.push(variable);
        }
        self.expressions.push(expression.into());
    }

    fn add_registers(&mut self) {
        if self.register_points.is_empty() {
            self.expressions.push(REGISTER_EXPRESSION.into());
        }
    }

    fn spins(&self, turns: u64) -> String {
        let total: u64 = self.weights.iter().sum();
        let mut text = String::new();
        for (point, weight) in (1..).zip(&self.weights) {
            text += &format!("#define TURNS_{point} {}\n", turns * weight / total);
            if !self.register_points.contains(&point) {
                text += &format!("DEFINE_POINT({point})\n");
            }
        }
        text
    }
}
