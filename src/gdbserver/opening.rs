//! The commands with which GDB opens: they select the fault's frame and print its value.
//!
//! Whatever a record holds, it must not become a command or a call.

use anyhow::Result;

use crate::{
    arch::target::RemoteRegisters,
    engine::native::inspect::{self, FaultFrame, Home, Piece, Target},
    fault::Fault,
    tracer::Tid,
};

/// Of a recursive function's calls, so many are asked whether the expression leads to the fault.
const MOST_CALLS: usize = 200;
/// GDB may see more frames than we do, such as tail calls.
const MORE_FRAMES: usize = 64;

pub struct Opening {
    /// The thread to start in.
    pub tid: Tid,
    /// A command file, for what needs conditions.
    pub script: String,
    /// These follow it, and any may fail.
    pub commands: Vec<String>,
}

impl Opening {
    /// The first of `threads` is the fault's own.
    pub fn new(threads: &[Tid], fault: &Fault, target: &Target, registers: &dyn RemoteRegisters) -> Result<Self> {
        let value = target.read(threads[0])?;
        let address = match target.pieces[..] {
            [Piece { home: Home::Memory(address), bit_offset: 0, bits }] if bits == 8 * value.len() as u64 => {
                Some(address)
            }
            _ => None,
        };
        let register = plain(&fault.register).map(|name| format!("info registers {}", registers.name_in_gdb(name)));
        let Some(label) = &fault.expression else {
            let bytes = plain(&fault.address).map(|address| match fault.instruction {
                Some(_) => "x/i $pc".to_owned(),
                None => format!("x/{}xb {address}", value.len()),
            });
            return Ok(Self { tid: threads[0], script: String::new(), commands: Vec::from_iter(register.or(bytes)) });
        };
        let frames = inspect::fault_frames(threads, fault, address, &value)?;
        let expression = plain(&fault.expression);
        // An `operator[]` of the program's would run in the middle of the replay.
        let mut script = "set $_level = 0\n".to_owned() + &attempt("set may-call-functions off");
        script += &select_frame(&frames, expression.zip(address));
        let label: String = label.chars().filter(|&c| c != '\\' && !c.is_control()).collect();
        let mut commands = vec!["frame $_level".to_owned(), format!("echo {label}:\\n")];
        if let Some(address) = address {
            script += &point_at(address, value.len(), expression, fault.value_type.as_deref());
            let hint = r"echo \nTo follow it: awatch -l *$fault\n";
            commands.extend(["print *$fault", r"echo $fault =\040", "output $fault", hint].map(String::from));
        } else {
            commands.extend(expression.map(|expression| format!("print {expression}")).into_iter().chain(register));
        }
        commands.push(attempt("set may-call-functions on").trim_end().to_owned());
        Ok(Self { tid: frames.first().map_or(threads[0], |frame| frame.tid), script, commands })
    }
}

fn plain(text: &Option<String>) -> Option<&str> {
    let is_call = |text: &str| text.match_indices('(').any(|(at, _)| !text[..at].chars().all(|c| "(*".contains(c)));
    text.as_deref()
        .filter(|text| text.chars().all(|c| c.is_alphanumeric() || "_.:[]*()->".contains(c)) && !is_call(text))
}

/// Runs a command in the frame `$_level`, and is silent if it fails.
fn attempt(command: &str) -> String {
    format!("frame apply level $_level -s -q {command}\n")
}

/// Sets `$_level`: to the first frame in which the expression has the address, or else to the first.
///
/// `frame function` misses templates, overloads and inlined calls, and GDB's numbers are not ours. So a frame is found
/// by its pc and stack pointer, in expressions that every language takes.
fn select_frame(frames: &[FaultFrame], wanted: Option<(&str, u64)>) -> String {
    let mut script = "define carolfi-find-frame
  if $pc == $arg0
    if $sp == $arg1
      set $_level = $_count - $arg2
    end
  end
  set $_count = $_count + 1
end
set $_found = 0
"
    .to_owned();
    let find = |FaultFrame { depth, pc, stack_pointer, inlined_into, .. }: &FaultFrame| {
        let count = 2 * (depth + inlined_into) + MORE_FRAMES;
        format!(
            "if $_found == 0\nset $_count = 0\nframe apply {count} -s -q carolfi-find-frame {pc} {stack_pointer} \
             {inlined_into}\n"
        )
    };
    if let Some((expression, address)) = wanted.filter(|_| frames.len() > 1) {
        for frame in frames.iter().take(MOST_CALLS) {
            script += &(find(frame) + &attempt(&format!("set $_found = &({expression}) == {address}")) + "end\n");
        }
    }
    script + &frames.first().map(|frame| find(frame) + "end\n").unwrap_or_default()
}

/// Sets `$fault` to the address, with the type that the expression has, or that the record names, or that fits the size.
fn point_at(address: u64, bytes: usize, expression: Option<&str>, type_name: Option<&str>) -> String {
    let cast = |name: &str| format!("set $fault = ({name} *) {address}");
    let by_size = match bytes {
        1 => cast("unsigned char"),
        2 => cast("unsigned short"),
        4 => cast("unsigned int"),
        8 => cast("unsigned long"),
        _ => format!("set $fault = (unsigned char (*)[{bytes}]) {address}"),
    };
    let casts = Vec::from_iter(type_name.and_then(in_c).map(|name| cast(&name)).into_iter().chain([by_size]));
    let casts = casts.into_iter().flat_map(|cast| [cast.clone(), format!("-- with language c -- {cast}")]);
    let mut script = "set $_found = 0\n".to_owned();
    for command in expression.map(|expression| format!("set $fault = &({expression})")).into_iter().chain(casts) {
        script += "if $_found == 0\nset $_size = 0\n";
        script += &(attempt(&command) + &attempt("set $_size = sizeof(*$fault)"));
        script +=
            &format!("if $_size == {bytes}\n{}end\nend\n", attempt(&format!("set $_found = $fault == {address}")));
    }
    script
}

/// A type's name as a cast takes it. A reference is held as a pointer.
fn in_c(name: &str) -> Option<String> {
    let name = match name {
        "f64" | "float64" | "real(kind=8)" => "double",
        "f32" | "float32" | "real(kind=4)" => "float",
        "i64" | "isize" | "int64" | "integer(kind=8)" => "long",
        "i32" | "int32" | "integer(kind=4)" => "int",
        other => other,
    };
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "_:<>, *&".contains(c));
    is_plain.then(|| {
        name.strip_suffix('&').map_or(name.to_owned(), |referent| format!("{} *", referent.trim_end_matches('&')))
    })
}
