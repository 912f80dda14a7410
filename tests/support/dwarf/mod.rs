//! Stops real programs and shows their variables as text.

pub mod campaign;
pub mod damage;
pub mod differential;

use std::{ffi::OsString, fs::File, time::Duration};

use carolfi::{
    arch::{Register, TRAP},
    dwarf::{AddressSpace, Frame, Home, Kind, Module, Shape, Step, Thread, Value},
    tracer::{Control, Event, Filter, Memory, Program, Tid, Tracer},
};

use crate::support::Lab;

/// A program under ptrace, with one thread in view.
pub struct Halted {
    tracer: Tracer,
    memory: Memory,
    pub tid: Tid,
    pub threads: Vec<Tid>,
}

impl Thread for Halted {
    fn read_memory(&self, address: u64, into: &mut [u8]) -> bool {
        self.memory.read(address, into).is_ok()
    }

    fn register(&self, number: u16) -> Option<Vec<u8>> {
        let vector = || self.tid.vector_registers().unwrap().get(Register::from_dwarf(number)?);
        self.tid.registers().unwrap().by_dwarf_number(number).or_else(vector)
    }

    fn thread_pointer(&self) -> Option<u64> {
        Some(self.tid.registers().unwrap().thread_pointer())
    }
}

impl Halted {
    /// Runs a command of the lab until it reaches `checkpoint` or faults. Its output goes to the file `out`.
    pub fn at_checkpoint(lab: &Lab, command: &str) -> Self {
        let mut halted = Self::start(lab, command);
        halted.run_to("checkpoint");
        halted
    }

    pub fn start(lab: &Lab, command: &str) -> Self {
        let arguments: Vec<_> = command.split(' ').map(OsString::from).collect();
        let nothing = File::open("/dev/null").unwrap();
        let out = File::create(lab.path("out")).unwrap();
        let program = Program {
            path: &lab.path(arguments[0].to_str().unwrap()),
            arguments: &arguments,
            environment: &[],
            directory: &lab.path(""),
            streams: [&nothing, &out, &out],
            filter: &Filter::new([]).unwrap(),
            file_size_limit: None,
            fixed_addresses: false,
        };
        let tracer = program.spawn().unwrap();
        let tid = tracer.root();
        Self { tracer, memory: Memory::open(tid).unwrap(), tid, threads: Vec::new() }
    }

    pub fn run_to(&mut self, place: &str) {
        let addresses = self.space().modules()[0].module.breakpoints(place);
        assert!(!addresses.is_empty(), "no {place}");
        self.run_to_any(&addresses);
    }

    /// Takes addresses in the program's file.
    pub fn run_to_any(&mut self, addresses: &[u64]) {
        let bias = self.space().modules()[0].bias;
        let originals: Vec<_> =
            addresses.iter().map(|at| (at + bias, self.memory.read_some(at + bias, TRAP.len()))).collect();
        self.step();
        originals.iter().for_each(|(address, _)| self.memory.write(*address, TRAP).unwrap());
        self.tid.resume(Control::Continue, 0).unwrap();
        let stop = self.wait(|event| matches!(event, Event::Signal(libc::SIGTRAP | libc::SIGSEGV)));
        originals.iter().for_each(|(address, byte)| self.memory.write(*address, byte).unwrap());
        if stop == Event::Signal(libc::SIGTRAP) {
            self.tid.set_pc(self.tid.registers().unwrap().trap_address()).unwrap();
        }
    }

    pub fn step(&mut self) {
        let mut signal = 0;
        while signal != libc::SIGTRAP {
            self.tid.resume(Control::Step, signal).unwrap();
            let Event::Signal(next) = self.wait(|event| matches!(event, Event::Signal(_))) else { unreachable!() };
            signal = next;
        }
    }

    /// Stops another thread, and looks at that one.
    pub fn switch_to(&mut self, tid: Tid) {
        self.tid = tid;
        tid.interrupt().unwrap();
        self.wait(|event| event == Event::Paused);
    }

    pub fn finish(mut self) {
        self.tid.resume(Control::Continue, 0).unwrap();
        self.wait(|event| event == Event::Exited(0));
    }

    fn wait(&mut self, is_awaited: impl Fn(Event) -> bool) -> Event {
        loop {
            let Some((tid, event)) = self.tracer.wait(Duration::from_secs(1)).unwrap() else { continue };
            match event {
                _ if tid == self.tid && is_awaited(event) => return event,
                Event::Exited(_) | Event::Killed(_) => panic!("the program ended early: {event:?}"),
                Event::Spawned { child, .. } => self.threads.push(child),
                _ => {}
            }
            event.pass_on(tid).unwrap();
        }
    }

    pub fn space(&self) -> AddressSpace {
        AddressSpace::of_process(self.tid.0, false).unwrap()
    }

    pub fn frames(&self) -> Vec<Frame> {
        self.space().frames(self, usize::MAX)
    }

    /// The functions on the stack that are the program's own.
    pub fn functions(&self) -> Vec<String> {
        let own = self.frames().into_iter().map(|frame| frame.position()).filter(|at| !at.in_system_library);
        own.map(|at| at.function.unwrap_or("?".into())).collect()
    }

    #[track_caller]
    pub fn value(&self, function: &str, name: &str) -> Option<Value> {
        let is_wanted = |frame: &Frame| frame.position().function.is_some_and(|name| name.ends_with(function));
        let frame = self.frames().into_iter().find(is_wanted);
        let variables = frame.unwrap_or_else(|| panic!("no {function} in {:?}", self.functions())).variables(self);
        let names: Vec<_> = variables.iter().map(|variable| variable.name.clone()).collect();
        let mut named = variables.into_iter().filter(|variable| variable.name == name);
        let variable = named.next().unwrap_or_else(|| panic!("no {name} in {names:?}"));
        assert!(named.next().is_none(), "{name} is listed twice");
        variable.value
    }

    /// Asserts the text of variables, given as lines of `NAME = TEXT`.
    #[track_caller]
    pub fn sees(&self, function: &str, expected: &str) {
        for (name, text) in expected.lines().filter_map(|line| line.trim().split_once(" = ")) {
            let shown = self.value(function, name).map_or("gone".into(), |value| show(self, &value));
            assert_eq!(shown, text, "{name} in {function}");
        }
    }

    /// Writes a variable that is in memory.
    pub fn write(&self, value: &Value, bytes: &[u8]) {
        for (home, bytes) in value.stores(self, bytes).unwrap() {
            let Home::Memory(address) = home else { panic!("it is in {home:?}") };
            self.memory.write(address, &bytes).unwrap();
        }
    }
}

pub fn open(lab: &Lab, name: &str) -> &'static Module {
    Module::open(&lab.path(name)).unwrap()
}

pub fn number(kind: Kind, bits: u32, bytes: &[u8]) -> String {
    let raw = bytes.iter().rev().fold(0_u128, |raw, &byte| raw << 8 | u128::from(byte));
    match (kind, bits) {
        (Kind::Float(_), 32) => f32::from_bits(raw as u32).to_string(),
        (Kind::Float(_), 64) => f64::from_bits(raw as u64).to_string(),
        (Kind::Float(_), _) => format!("{raw:#x}"),
        (Kind::Signed, _) => (raw.cast_signed() << (128 - bits) >> (128 - bits)).to_string(),
        (Kind::Unsigned, _) => raw.to_string(),
    }
}

/// An index is shown where it does not start at 0, and a long array is cut to its ends. Vtables are left out.
pub fn show(thread: &dyn Thread, value: &Value) -> String {
    let child = |index| match value.child(thread, index) {
        Some((Step::Field(name), _)) if name.starts_with("_vptr") => None,
        Some((Step::Field(name), field)) => Some(format!("{name}: {}", show(thread, &field))),
        Some((Step::Index(first), element)) if index == 0 && first != 0 => {
            Some(format!("{first}: {}", show(thread, &element)))
        }
        Some((_, other)) => Some(show(thread, &other)),
        None => Some("gone".to_owned()),
    };
    let children = |indexes: std::ops::Range<u64>| indexes.filter_map(child).collect::<Vec<_>>().join(", ");
    match value.shape(thread) {
        Shape::Scalar { kind, bits } => value.read(thread).map_or("unreadable".into(), |raw| number(kind, bits, &raw)),
        Shape::Pointer { has_target: true, .. } => format!("&{}", children(0..1)),
        Shape::Pointer { .. } => "pointer".to_owned(),
        Shape::Array { length } if length > 6 => {
            format!("[{}, {} more, {}]", children(0..2), length - 3, children(length - 1..length))
        }
        Shape::Array { length } => format!("[{}]", children(0..length)),
        Shape::Record { fields } => format!("{{{}}}", children(0..fields)),
        Shape::Empty => "{}".to_owned(),
    }
}
