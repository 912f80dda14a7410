//! Diverts a function's entry to a stub, which makes a check, runs the displaced instructions and jumps back.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic};

use super::{assembler::Assembler, release_check};
use crate::arch::ReleaseCheck;

const JUMP: u8 = 0xe9;
const JUMP_LENGTH: u64 = 5;
const NOP: u8 = 0x90;
const FUNCTION_ALIGNMENT: u64 = 16;

pub struct Diversion {
    pub displaced: Range<u64>,
    pub jump: Vec<u8>,
    pub stub: Vec<u8>,
    pub moved: Vec<(u64, u64)>,
}

impl Diversion {
    /// It leaves room for operands that are relative to the displaced instructions.
    pub const REACH: u64 = 0x6000_0000;

    pub fn assemble(function: Range<u64>, code: &[u8], check: ReleaseCheck, address: u64) -> Result<Self> {
        let instructions = Vec::from_iter(Decoder::with_ip(64, code, function.start, DecoderOptions::NONE));
        let (displaced, first) = displace(&function, &instructions)?;
        let mut stub = Assembler::default();
        release_check::assemble(&mut stub, check)?;
        let mut indices = vec![];
        for &instruction in first {
            indices.push(copy(&mut stub, instruction)?);
        }
        stub.jump(displaced.end)?;
        let (stub, places) = stub.encode(address).context("its first instructions cannot be moved")?;
        let moved = first.iter().zip(indices).map(|(instruction, index)| Some((instruction.ip(), places[index]?)));
        let moved = moved.collect::<Option<_>>().context("its first instructions cannot be moved")?;
        let distance = i32::try_from(address.wrapping_sub(displaced.start + JUMP_LENGTH) as i64)?;
        let mut jump = [&[JUMP][..], &distance.to_le_bytes()].concat();
        // So that the rest of the function is decoded as before.
        jump.resize(displaced.clone().count(), NOP);
        Ok(Self { displaced, jump, stub, moved })
    }
}

/// The bytes that the jump takes the place of, and the function's instructions among them.
fn displace<'a>(function: &Range<u64>, all: &'a [Instruction]) -> Result<(Range<u64>, &'a [Instruction])> {
    let (own, after) = all.split_at(all.partition_point(|instruction| instruction.ip() < function.end));
    let body = &own[usize::from(own.first().is_some_and(|first| first.mnemonic() == Mnemonic::Endbr64))..];
    let start = body.first().context("it has no code")?.ip();
    let first = &body[..body.partition_point(|instruction| instruction.ip() < start + JUMP_LENGTH)];
    let is_padding = |instruction: &&Instruction| {
        matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
            && instruction.next_ip() <= function.end.next_multiple_of(FUNCTION_ALIGNMENT)
    };
    let mut ends = body.iter().chain(after.iter().take_while(is_padding)).map(Instruction::next_ip);
    let end = ends.find(|&end| end >= start + JUMP_LENGTH).context("it is too short to hold a jump")?;
    let lands_inside = |instruction: &Instruction| (start + 1..end).contains(&instruction.near_branch_target());
    ensure!(!own.iter().any(lands_inside), "it jumps back among its first instructions");
    Ok((start..end, first))
}

/// Gives the index at which the copy begins.
fn copy(stub: &mut Assembler, instruction: Instruction) -> Result<usize> {
    use FlowControl::*;
    match instruction.flow_control() {
        Next | UnconditionalBranch | ConditionalBranch | IndirectBranch | Return => Ok(stub.add(instruction)),
        // It returns to the function itself, so that the stack can be unwound.
        Call if instruction.is_call_near() => {
            let index = stub.push_return_address(instruction.next_ip())?;
            stub.jump(instruction.near_branch_target()).map(|()| index)
        }
        _ => bail!("its first instructions cannot be moved"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arch::Released;

    fn displaced(length: u64, code: &[u8]) -> Result<Range<u64>, String> {
        let check = ReleaseCheck { released: Released::FirstByte, table: 1 << 30, report: (157, [1, 2]) };
        let diversion = Diversion::assemble(0x1000..0x1000 + length, code, check, 1 << 29);
        diversion.map(|it| it.displaced.start - 0x1000..it.displaced.end - 0x1000).map_err(|error| error.to_string())
    }

    #[test]
    fn only_whole_instructions_that_nothing_jumps_among_are_displaced() {
        // endbr64; push rbx; mov rbx, rdi; call; ret
        assert_eq!(displaced(14, b"\xf3\x0f\x1e\xfa\x53\x48\x89\xfb\xe8\0\x01\0\0\xc3"), Ok(4..13));
        // A short jump, before padding or before another function.
        assert_eq!(displaced(2, b"\xeb\x40\x0f\x1f\x40\x00"), Ok(0..6));
        assert!(displaced(2, b"\xeb\x40\x53\x48\x89\xfb").unwrap_err().contains("too short"));
        // push rbx; dec edi; jne to the dec; pop rbx; ret
        assert!(displaced(7, b"\x53\xff\xcf\x75\xfc\x5b\xc3").unwrap_err().contains("jumps back"));
        // call rax would return into the jump.
        assert!(displaced(6, b"\x53\xff\xd0\x5b\x90\xc3").unwrap_err().contains("cannot be moved"));
    }
}
