//! Puts a choice into the words of its record.

use anyhow::Result;

use super::stopped::{Frame, Instruction, Stopped, Variable};
use crate::{
    dwarf::{Step, is_system_source},
    fault::Fault,
};

const BACKTRACE_LINES: usize = 16;
/// How far out from the pc the program's own code is looked for at first.
const NEARBY_FRAMES: usize = 64;

/// The innermost frames, one line each, in GDB's manner.
pub fn backtrace(frames: &[Frame]) -> Vec<String> {
    let line = |(depth, frame): (usize, &Frame)| {
        let at = frame.source.as_ref().map(|(file, line)| format!(" at {file}:{line}")).unwrap_or_default();
        format!("#{depth:<2} {:#018x} in {} (){at}", frame.pc, frame.function.as_deref().unwrap_or("??"))
    };
    frames.iter().take(BACKTRACE_LINES).enumerate().map(line).collect()
}

/// A fault that says where the thread is.
pub fn in_frames(program: &impl Stopped, thread: u32, frames: &[Frame]) -> Fault {
    let own = frames.iter().find(|frame| frame.is_own());
    let (at_file, at_line) = own_statement(program, thread, frames).unzip();
    let function = own.and_then(|frame| frame.function.clone());
    Fault { thread: Some(thread), function, at_file, at_line, backtrace: backtrace(frames), ..Fault::default() }
}

/// An optimiser may credit an instruction of the program's own function to a line of a system header.
fn own_statement(program: &impl Stopped, thread: u32, frames: &[Frame]) -> Option<(String, u32)> {
    for frame in frames.iter().filter(|frame| frame.is_own()) {
        let source = frame.source.as_ref()?;
        if !is_system_source(&source.0) {
            return Some(source.clone());
        }
        // A return address lies past its call.
        let pc = frame.pc.saturating_sub(u64::from(frame.pc != frames[0].pc));
        if let Some((module, bias)) = program.module_at(thread, pc)
            && let Some((file, line)) = module.own_statement(frame.function.as_deref(), pc.wrapping_sub(bias))
        {
            return Some((file.to_owned(), line));
        }
    }
    None
}

pub fn in_thread(program: &mut impl Stopped, thread: u32) -> Result<Fault> {
    let mut frames = program.innermost_frames(thread, NEARBY_FRAMES)?;
    if frames.len() == NEARBY_FRAMES && !frames.iter().any(Frame::is_own) {
        frames = program.frames(thread)?;
    }
    Ok(in_frames(program, thread, &frames))
}

/// They follow each other in memory.
pub fn with_instructions(fault: Fault, instructions: &[Instruction]) -> Fault {
    let Some(first) = instructions.first() else { return fault };
    let text = Vec::from_iter(instructions.iter().map(|instruction| instruction.text.as_str())).join("; ");
    Fault { instruction: Some(text), instruction_at: Some(first.place.clone()), ..fault }
}

pub fn with_variable<V>(fault: Fault, variable: Variable<V>, path: &[Step]) -> Fault {
    let expression = Some(expression(&variable.name, path));
    Fault { variable: Some(variable.name), expression, file: variable.file, line: variable.line, ..fault }
}

/// In C's syntax, whatever the language.
fn expression(name: &str, path: &[Step]) -> String {
    let mut text = name.to_owned();
    // Dereferences that are not spelled yet.
    let mut stars = 0;
    let starred =
        |text: &str, stars| if stars == 0 { text.to_owned() } else { format!("({}{text})", "*".repeat(stars)) };
    for step in path {
        text = match step {
            Step::Implicit => continue,
            Step::Dereference => {
                stars += 1;
                continue;
            }
            Step::Index(index) => format!("{}[{index}]", starred(&text, stars)),
            Step::Field(field) if stars > 0 => format!("{}->{field}", starred(&text, stars - 1)),
            Step::Field(field) => format!("{text}.{field}"),
        };
        stars = 0;
    }
    // Users index and dereference `std::unique_ptr` and `std::array` themselves.
    "*".repeat(stars) + &text.replace("._M_t._M_t._M_head_impl", "").replace("._M_elems", "")
}
