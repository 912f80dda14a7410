//! Translates one block. The program's stack gets its own return addresses, and its registers their own values.

use anyhow::{Context, Result, bail, ensure};
use iced_x86::{
    Code, Decoder, DecoderError, DecoderOptions, FlowControl, Instruction, InstructionInfo, InstructionInfoFactory,
    MemoryOperand, Mnemonic, OpAccess, OpKind,
    Register::{self, CX, ECX, RAX, RBX, RCX, RDI, RDX, RSI, RSP},
};

use super::{
    copies,
    emitter::{ALWAYS, Emitter, IF_RCX_IS_ZERO, JUMP_LENGTH},
    layout::{CELLS, SAVED, SAVED_RCX, TABLE, TARGET, indexed},
    marks,
};
use crate::arch::{
    Block, CodeSource, Recording, RegisterUse,
    x86_64::{
        disassembly,
        instruction::{self, TRAP},
        register_use,
    },
};

pub struct Request<'a> {
    pub address: u64,
    /// From there on.
    pub original: &'a [u8],
    pub source: CodeSource,
    pub recording: Recording,
    pub landmarks: &'a [u64],
    pub cell: u64,
    /// Where an indirect branch goes on that was meant for another block.
    pub next_in_chain: u64,
    pub thread_pointer: u64,
}

pub struct Translation {
    pub block: Block,
    /// For direct branches. The code starts with that for indirect ones.
    pub entry: u64,
    /// The address of each trap that is to become a jump, with its target in the program.
    pub exits: Vec<(u64, u64)>,
    pub return_address: Option<u64>,
    pub end: u64,
    pub uses_thread_pointer: bool,
}

/// A landmark's block has a trap at its entry.
pub fn translate(code: &mut Emitter, request: &Request) -> Result<Translation> {
    check_target(code, request)?;
    let block = Block {
        branch: None,
        instructions: 0,
        registers: RegisterUse::default(),
        takes_input: request.source == CodeSource::Vdso,
        saves_vectors: None,
        source: request.source,
    };
    let (entry, end) = (code.here(), request.address);
    let mut made = Translation { block, entry, exits: vec![], return_address: None, end, uses_thread_pointer: false };
    if request.landmarks.contains(&request.address) {
        code.bytes.extend(TRAP);
    }
    record_pass(code, request)?;
    let mut decoder = Decoder::with_ip(64, request.original, request.address, DecoderOptions::NONE);
    let mut factory = InstructionInfoFactory::new();
    loop {
        let start = decoder.position();
        let instruction = decoder.decode();
        let is_cut = decoder.last_error() == DecoderError::NoMoreBytes || request.landmarks.contains(&made.end);
        if is_cut && start > 0 {
            made.exit(code, made.end);
            return Ok(made);
        }
        let info = factory.info(&instruction);
        made.note(code, &instruction, info, request)?;
        let next = instruction.next_ip();
        let raw = &request.original[start..decoder.position()];
        if instruction.mnemonic() == Mnemonic::Syscall {
            code.bytes.extend(raw);
            code.set(RCX, next)?;
            made.exit(code, next);
            return Ok(made);
        }
        if instruction.flow_control() != FlowControl::Next {
            made.block.branch = Some(instruction.ip());
            return made.branch(code, instruction).map(|()| made);
        }
        copy(code, instruction, info, raw)?;
    }
}

impl Translation {
    fn note(
        &mut self,
        code: &mut Emitter,
        instruction: &Instruction,
        info: &InstructionInfo,
        request: &Request,
    ) -> Result<()> {
        use Mnemonic::{Fxsave, Fxsave64, Xsave, Xsave64, Xsavec, Xsavec64};
        let is_state = instruction.is_save_restore_instruction();
        // The loader restores just what it has saved, around the search for a function.
        let can_follow = match is_state {
            true => request.source == CodeSource::DynamicLoader,
            false => marks::can_follow(instruction, info, request.thread_pointer),
        };
        ensure!(
            can_follow && is_translatable(instruction, info),
            "executes `{}`, which cannot be followed",
            disassembly::of(instruction)
        );
        let used = register_use::of(instruction, info);
        if let Recording::FirstAccesses { labels } = request.recording {
            let is_marked = copies::emit(code, (instruction, info), used, labels, request.thread_pointer)?;
            if !is_marked && !is_state {
                marks::emit(code, instruction, info, request.thread_pointer)?;
            }
        }
        if is_state {
            let saves = [Fxsave, Fxsave64, Xsave, Xsave64, Xsavec, Xsavec64].contains(&instruction.mnemonic());
            self.block.saves_vectors.get_or_insert(saves);
        }
        self.block.instructions += 1;
        self.block.registers = self.block.registers.then(used);
        self.block.takes_input |= instruction::Instruction(*instruction).takes_input();
        self.uses_thread_pointer |= info.used_memory().iter().any(|used| used.segment() == Register::FS);
        self.end = instruction.next_ip();
        Ok(())
    }

    fn exit(&mut self, code: &mut Emitter, target: u64) {
        self.exits.push((code.here(), target));
        code.bytes.extend(TRAP.repeat(JUMP_LENGTH));
    }

    fn branch(&mut self, code: &mut Emitter, mut instruction: Instruction) -> Result<()> {
        let (next, target) = (instruction.next_ip(), instruction.near_branch_target());
        match instruction.code() {
            Code::Jmp_rel8_64 | Code::Jmp_rel32_64 => self.exit(code, target),
            Code::Call_rel32_64 => {
                self.push_return_address(code, next)?;
                self.exit(code, target);
            }
            Code::Jmp_rm64 | Code::Call_rm64 => {
                code.store(SAVED_RCX, RCX)?;
                load_target(code, &instruction)?;
                if instruction.code() == Code::Call_rm64 {
                    self.push_return_address(code, next)?;
                }
                look_up(code)?;
            }
            Code::Retnq => {
                code.store(SAVED_RCX, RCX)?;
                code.add(Instruction::with1(Code::Pop_r64, RCX))?;
                look_up(code)?;
            }
            _ if instruction.flow_control() == FlowControl::ConditionalBranch => {
                // Any target does for now, since the last byte of the short form is set afterwards.
                instruction.as_short_branch();
                instruction.set_near_branch64(code.here());
                code.add(Ok(instruction))?;
                code.bytes.pop();
                code.bytes.push(JUMP_LENGTH as u8);
                self.exit(code, next);
                self.exit(code, target);
            }
            _ => bail!("executes `{}`, which cannot be followed", disassembly::of(&instruction)),
        }
        Ok(())
    }

    fn push_return_address(&mut self, code: &mut Emitter, address: u64) -> Result<()> {
        self.return_address = Some(address);
        code.add(Instruction::with1(Code::Pushq_imm32, address as i32))?;
        let high_half = MemoryOperand::with_base_displ(RSP, 4);
        code.add(Instruction::with2(Code::Mov_rm32_imm32, high_half, (address >> 32) as u32))
    }
}

fn is_translatable(instruction: &Instruction, info: &InstructionInfo) -> bool {
    use Mnemonic::{Rdgsbase, Syscall, Wrfsbase, Wrgsbase};
    let sets_segment = info.used_registers().iter().any(|used| {
        used.register().is_segment_register() && !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
    });
    !instruction.is_invalid()
        && instruction.segment_prefix() != Register::GS
        && instruction.memory_base() != Register::EIP
        && ![Rdgsbase, Wrfsbase, Wrgsbase].contains(&instruction.mnemonic())
        && (!sets_segment || instruction.mnemonic() == Syscall)
}

/// What lies near the original is too far from the translation, so its address is put into a register.
fn copy(code: &mut Emitter, mut instruction: Instruction, info: &InstructionInfo, raw: &[u8]) -> Result<()> {
    if !instruction.is_ip_rel_memory_operand() {
        code.bytes.extend(raw);
        return Ok(());
    }
    let is_free =
        |register: &Register| info.used_registers().iter().all(|it| it.register().full_register() != *register);
    let base = [RSI, RDI, RBX, RDX, RAX].into_iter().find(is_free).context("an instruction leaves no register free")?;
    code.store(SAVED[0], base)?;
    code.set(base, instruction.ip_rel_memory_address())?;
    instruction.set_memory_base(base);
    instruction.set_memory_displacement64(0);
    instruction.set_memory_displ_size(0);
    code.add(Ok(instruction))?;
    code.load(base, SAVED[0])
}

/// Into rcx.
fn load_target(code: &mut Emitter, branch: &Instruction) -> Result<()> {
    if branch.op0_kind() == OpKind::Register {
        return code.add(Instruction::with2(Code::Mov_r64_rm64, RCX, branch.op0_register()));
    }
    let mut source = MemoryOperand {
        segment_prefix: branch.segment_prefix(),
        base: branch.memory_base(),
        index: branch.memory_index(),
        scale: branch.memory_index_scale(),
        displacement: branch.memory_displacement64() as i64,
        displ_size: branch.memory_displ_size(),
        is_broadcast: false,
    };
    if branch.is_ip_rel_memory_operand() {
        code.set(RCX, branch.ip_rel_memory_address())?;
        source = MemoryOperand { base: RCX, displacement: 0, displ_size: 0, ..source };
    }
    code.add(Instruction::with2(Code::Mov_r64_rm64, RCX, source))
}

/// Goes to the block for the address in rcx, whose own value is saved.
fn look_up(code: &mut Emitter) -> Result<()> {
    code.store(TARGET, RCX)?;
    code.add(Instruction::with2(Code::Movzx_r32_rm16, ECX, CX))?;
    code.add(Instruction::with1(Code::Jmp_rm64, indexed(TABLE.start, RCX)))
}

fn check_target(code: &mut Emitter, request: &Request) -> Result<()> {
    code.store(SAVED[0], RAX)?;
    code.set(RAX, request.address.wrapping_neg())?;
    code.load(RCX, TARGET)?;
    code.add(Instruction::with2(Code::Lea_r64_m, RCX, MemoryOperand::with_base_index(RCX, RAX)))?;
    code.load(RAX, SAVED[0])?;
    let is_meant = code.branch(IF_RCX_IS_ZERO);
    code.jump(request.next_in_chain);
    code.land(is_meant)?;
    code.load(RCX, SAVED_RCX)
}

fn record_pass(code: &mut Emitter, request: &Request) -> Result<()> {
    let count_up = |code: &mut Emitter, counter: u64| {
        code.load(RCX, counter)?;
        code.add(Instruction::with2(Code::Lea_r64_m, RCX, MemoryOperand::with_base_displ(RCX, 1)))?;
        code.store(counter, RCX)
    };
    code.store(SAVED_RCX, RCX)?;
    if request.recording == Recording::Passes {
        count_up(code, request.cell)?;
    } else {
        code.load(RCX, request.cell)?;
        let is_first = code.branch(IF_RCX_IS_ZERO);
        let is_known = code.branch(ALWAYS);
        code.land(is_first)?;
        count_up(code, CELLS.start)?;
        code.store(request.cell, RCX)?;
        code.land(is_known)?;
    }
    code.load(RCX, SAVED_RCX)
}
