//! GDB steps a program at random, and at each stop both it and carolfi read the same process.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    fs::File,
    os::unix::fs::FileExt,
    process::{Child, Stdio},
    time::Duration,
};

use carolfi::{
    dwarf::{AddressSpace, Frame, Kind, Shape, Step, Thread, Value},
    mi::{self, Session},
};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use super::{number, open};
use crate::support::Lab;

const PATIENCE: Duration = Duration::from_secs(120);
const GENERAL: [&str; 17] = [
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "rip",
];

/// A source file, and places to break at. Stepping starts from the first.
type Zoo = (&'static str, &'static [&'static str]);

pub const C: Zoo = ("zoo.c", &["smooth", "blend", "fold", "inspect", "main", "zoo.c:42", "zoo.c:43", "zoo.c:48"]);
pub const CPP: Zoo = ("zoo.cpp", &["step", "blend", "inspect", "main", "zoo.cpp:29", "zoo.cpp:31"]);
pub const FORTRAN: Zoo = ("zoo.f90", &["field::smooth", "tally", "zoo.f90:20"]);
pub const RUST: Zoo = ("zoo.rs", &["zoo::smooth", "zoo::blend", "zoo.rs:28"]);

pub struct Gdb {
    process: Child,
    session: RefCell<Session>,
}

impl Drop for Gdb {
    fn drop(&mut self) {
        let _ = self.session.borrow_mut().attempt("-gdb-exit");
        let _ = self.process.wait();
    }
}

impl Gdb {
    pub fn open(lab: &Lab, program: &str) -> Self {
        let mut command = lab.command("gdb");
        command.args(["-nx", "-q", "-i=mi", "-iex", "set debug-file-directory", "-iex", "set auto-load off", program]);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("gdb is needed");
        let session = Session::new(process.stdin.take().unwrap(), process.stdout.take().unwrap(), PATIENCE);
        Self { process, session: RefCell::new(session) }
    }

    fn call(&self, command: &str) -> mi::Value {
        self.session.borrow_mut().call(command).unwrap().fields
    }

    fn run(&self, command: &str) {
        self.call(command);
        while self.session.borrow_mut().event(PATIENCE).unwrap().expect("GDB did not stop").class != "stopped" {}
    }

    fn evaluate(&self, options: &str, expression: &str) -> Result<String, String> {
        let command = format!("-data-evaluate-expression --thread 1 {options} {}", mi::quote(expression));
        Ok(self.session.borrow_mut().attempt(&command).unwrap()?.fields.text("value").unwrap().to_owned())
    }

    pub fn breakpoints(&self, place: &str) -> Vec<u64> {
        let inserted = self.call(&format!("-break-insert {place}"));
        let breakpoint = inserted.get("bkpt").unwrap();
        let all = breakpoint.list("locations").iter().chain([breakpoint]);
        Vec::from_iter(all.filter_map(|location| location.number("addr")).collect::<BTreeSet<_>>())
    }
}

struct Inferior<'a> {
    gdb: &'a Gdb,
    memory: File,
}

impl Inferior<'_> {
    fn word(&self, register: &str) -> u64 {
        self.gdb.evaluate("--frame 0 --language c", &format!("(unsigned long)${register}")).unwrap().parse().unwrap()
    }
}

impl Thread for Inferior<'_> {
    fn read_memory(&self, address: u64, into: &mut [u8]) -> bool {
        self.memory.read_exact_at(into, address).is_ok()
    }

    fn register(&self, number: u16) -> Option<Vec<u8>> {
        let half = |half| self.word(&format!("xmm{}.v2_int64[{half}]", number - 17)).to_le_bytes();
        match GENERAL.get(usize::from(number)) {
            Some(name) => Some(self.word(name).to_le_bytes().to_vec()),
            None => (number <= 32).then(|| [half(0), half(1)].concat()),
        }
    }

    fn thread_pointer(&self) -> Option<u64> {
        Some(self.word("fs_base"))
    }
}

#[derive(Debug, Default)]
pub struct Tally {
    pub frames: u32,
    /// Scalars that both read alike, and those of them that were in registers.
    pub values: u32,
    pub in_registers: u32,
    /// Locals that GDB places in memory or a register, and those of them that carolfi counts as optimised out.
    pub placed: u32,
    pub withheld: u32,
    /// Scalars that only carolfi could read.
    pub unconfirmed: u32,
    pub differences: BTreeSet<String>,
}

struct Comparison<'a> {
    inferior: Inferior<'a>,
    random: ChaCha8Rng,
    is_fortran: bool,
    tally: Tally,
}

/// Builds the program, and compares its breakpoints and then its state at so many stops.
pub fn compare(compiler: &str, (source, places): Zoo, stops: u32) -> Tally {
    let lab = Lab::new();
    lab.build(compiler, &format!("zoo/{source}"));
    let gdb = Gdb::open(&lab, "zoo");
    for place in places {
        assert_eq!(open(&lab, "zoo").breakpoints(place), gdb.breakpoints(place), "{compiler}: break {place}");
    }
    gdb.call("-break-delete");
    gdb.call("-inferior-tty-set /dev/null");
    gdb.call(&format!("-break-insert -t {}", places[0]));
    gdb.run("-exec-run");
    let pid = gdb.call("-list-thread-groups").list("groups")[0].number("pid").unwrap() as i32;
    let inferior = Inferior { gdb: &gdb, memory: File::open(format!("/proc/{pid}/mem")).unwrap() };
    let random = ChaCha8Rng::seed_from_u64(1);
    let is_fortran = source.ends_with("f90");
    let mut comparison = Comparison { inferior, random, is_fortran, tally: Tally::default() };
    for _ in 0..stops {
        comparison.stop(&AddressSpace::of_process(pid, false).unwrap());
        gdb.run(&format!("-exec-step-instruction {}", comparison.random.random_range(1..16)));
    }
    let tally = comparison.tally;
    println!("{compiler}: {tally:?}");
    assert!(tally.differences.is_empty(), "{compiler}: {:#?}", tally.differences);
    assert!(tally.values > stops * 3 && tally.unconfirmed * 20 <= tally.values, "{compiler}: {tally:?}");
    assert!(tally.withheld * 10 <= tally.placed, "{compiler}: {tally:?}");
    tally
}

impl Comparison<'_> {
    fn stop(&mut self, space: &AddressSpace) {
        let ours = space.frames(&self.inferior, 100);
        let listed = self.inferior.gdb.call("-stack-list-frames");
        let mut theirs = listed.list("stack");
        // GDB goes on from Fortran's program to the C `main` that calls it.
        if let Some((last, rest)) = theirs.split_last().filter(|_| self.is_fortran) {
            theirs = if last.text("func") == Some("main") { rest } else { theirs };
        }
        // It also makes up frames for tail calls, and hides an inlined call until it is stepped into.
        let theirs: Vec<_> =
            theirs.iter().filter(|frame| ours.iter().any(|our| frame.number("addr") == Some(our.pc))).collect();
        let hidden = ours.len().checked_sub(theirs.len()).expect("GDB has more frames");
        if ours[hidden].pc != ours[0].pc {
            self.tally.differences.insert(format!("frames at {:?}: {listed:?}", ours[0].position()));
        }
        for (our, their) in ours[hidden..].iter().zip(theirs).filter(|(our, _)| !our.position().in_system_library) {
            self.frame(our, their);
        }
    }

    fn frame(&mut self, our: &Frame, their: &mi::Value) {
        let at = our.position();
        let gdb = self.inferior.gdb;
        let Some((file, line)) = &at.source else { return };
        self.tally.frames += 1;
        let stem = |path: &str| path.rsplit('/').next().unwrap().to_owned();
        if (their.text("file").map(stem), their.number("line")) != (Some(stem(file)), Some((*line).into())) {
            self.tally.differences.insert(format!("{at:?} is {their:?}"));
        }
        let options = format!("--frame {}", their.text("level").unwrap());
        let variables = our.variables(&self.inferior);
        let listed = gdb.call(&format!("-stack-list-variables --thread 1 {options} --no-values"));
        for name in listed.list("variables").iter().filter_map(|local| local.text("name")) {
            let Some(variable) = variables.iter().find(|variable| variable.name == name) else {
                // No variable of the zoo has such a name: these are the compiler's own, or GDB's values on entry.
                let is_written = !name.starts_with('_') && !name.contains(['.', '@']);
                if is_written && gdb.evaluate(&options, name).is_ok_and(|value| value != "<optimized out>") {
                    self.tally.differences.insert(format!("{at:?} lacks {name}"));
                }
                continue;
            };
            let address = gdb.evaluate(&options, &format!("&{name}"));
            if address.is_ok_and(|at| !at.contains("synthetic") && at.contains("0x"))
                || self.is_in_register(&options, name)
            {
                self.tally.placed += 1;
                self.tally.withheld += u32::from(variable.value.is_none());
            }
        }
        for variable in variables {
            if let Some((expression, scalar)) = variable.value.and_then(|value| self.descend(variable.name, value)) {
                self.scalar(&options, &expression, &scalar);
            }
        }
    }

    fn is_in_register(&self, options: &str, name: &str) -> bool {
        self.inferior.gdb.evaluate(options, &format!("&{name}")).is_err_and(|reason| reason.contains("in register"))
    }

    /// To a random scalar. GDB cannot spell the elements of containers, so these are left to other tests.
    fn descend(&mut self, mut expression: String, mut value: Value) -> Option<(String, Value)> {
        let thread = &self.inferior;
        let mut indexes = Vec::new();
        loop {
            let count = match value.shape(thread) {
                Shape::Array { length }
                    if value.type_name().contains(['<', '&']) || value.type_name().contains("tring") || length == 0 =>
                {
                    return None;
                }
                Shape::Array { length: count } | Shape::Record { fields: count } => count,
                Shape::Pointer { has_target: true, .. }
                    if value.type_name().ends_with('&') || self.is_fortran || self.random.random() =>
                {
                    1
                }
                Shape::Scalar { .. } | Shape::Pointer { .. } => 0,
                Shape::Empty => return None,
            };
            let child = if count == 0 { None } else { Some(value.child(thread, self.random.random_range(0..count))?) };
            if !indexes.is_empty() && !matches!(child, Some((Step::Index(_), _))) {
                expression += &format!("({})", std::mem::take(&mut indexes).join(","));
            }
            let Some((step, child)) = child else { return Some((expression, value)) };
            match step {
                Step::Index(index) if self.is_fortran => indexes.insert(0, index.to_string()),
                Step::Index(index) => expression += &format!("[{index}]"),
                Step::Field(name) if ["real", "imag", "tag"].contains(&name.as_str()) || name.contains(['.', '$']) => {
                    return None;
                }
                // A variant of an enum.
                Step::Field(name) if name.starts_with(char::is_uppercase) => {}
                Step::Field(name) if self.is_fortran => expression += &format!("%{name}"),
                Step::Field(name) => {
                    expression += &format!(
                        ".{}",
                        name.strip_prefix("__").filter(|rest| rest.parse::<u8>().is_ok()).unwrap_or(&name)
                    )
                }
                Step::Dereference => expression = format!("(*{expression})"),
                Step::Implicit if value.type_name().ends_with('&') => expression = format!("(*&{expression})"),
                Step::Implicit => {}
            }
            value = child;
        }
    }

    fn scalar(&mut self, options: &str, expression: &str, scalar: &Value) {
        let (kind, bits) = match scalar.shape(&self.inferior) {
            Shape::Scalar { kind, bits } => (kind, bits),
            _ => (Kind::Unsigned, 64),
        };
        let Some(ours) = scalar.read(&self.inferior).filter(|_| bits <= 64).map(|bytes| number(kind, bits, &bytes))
        else {
            return;
        };
        let answer = self.inferior.gdb.evaluate(options, expression);
        let Some(theirs) = answer.as_deref().ok().and_then(|text| plain(text, kind, bits)) else {
            self.tally.unconfirmed += 1;
            return;
        };
        if ours != theirs {
            self.tally.differences.insert(format!("{expression} is {ours}, but {answer:?} in GDB"));
        }
        self.tally.values += 1;
        self.tally.in_registers += u32::from(scalar.memory(&self.inferior).is_none());
    }
}

/// The number in what GDB prints, such as `97 'a'` or `(*mut u8) 0x10`, as `number` would show it.
fn plain(text: &str, kind: Kind, bits: u32) -> Option<String> {
    match (kind, bits, text) {
        (Kind::Float(_), _, _) if text.contains("nan") => Some("NaN".to_owned()),
        (Kind::Float(_), 32, _) => Some(text.parse::<f32>().ok()?.to_string()),
        (Kind::Float(_), _, _) => Some(text.parse::<f64>().ok()?.to_string()),
        (_, _, "false" | "true") => Some(u8::from(text == "true").to_string()),
        _ => text.split([' ', '@', ':']).find_map(|word| match word.strip_prefix("0x") {
            Some(digits) => Some(u64::from_str_radix(digits, 16).ok()?.to_string()),
            None => word.parse::<i128>().ok().map(|value| value.to_string()),
        }),
    }
}
