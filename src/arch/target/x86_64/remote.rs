//! The registers as GDB is told of them, up to AVX.

use std::{ops::Range, sync::LazyLock};

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;

use crate::{
    arch::target::RemoteRegisters,
    sys::ptrace::{register_set, set_register_set},
};

const GENERAL: &str = "rax rbx rcx rdx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip eflags cs ss ds es fs gs";
/// The words of the kernel's `user_regs_struct`.
const USER_REGS: &str = "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs eflags rsp ss fs_base \
                         gs_base ds es fs gs";
const NT_PRSTATUS: usize = 1;
const NT_X86_XSTATE: usize = 0x202;
/// Room for every component of an XSAVE area up to AMX.
const LARGEST_SET: usize = 16 << 10;
/// With their offsets and lengths in an XSAVE area.
const X87_CONTROL: [(&str, usize, usize); 8] = [
    ("fctrl", 0, 2),
    ("fstat", 2, 2),
    ("ftag", 4, 1),
    ("fiseg", 12, 4),
    ("fioff", 8, 4),
    ("foseg", 20, 4),
    ("fooff", 16, 4),
    ("fop", 6, 2),
];
/// In an XSAVE area: the components that the kernel has enabled, and those that are not in their initial state.
const XCR0: usize = 464;
const XSTATE_BV: usize = 512;
const X87_AND_SSE: u8 = 0b011;
const AVX: u8 = 0b100;
const VECTOR_TYPE: &str = r#"<vector id="v4f" type="ieee_single" count="4"/><vector id="v2d" type="ieee_double" count="2"/>
<vector id="v16i8" type="int8" count="16"/><vector id="v4i32" type="int32" count="4"/>
<vector id="v2i64" type="int64" count="2"/><union id="vec128"><field name="v4_float" type="v4f"/>
<field name="v2_double" type="v2d"/><field name="v16_int8" type="v16i8"/><field name="v4_int32" type="v4i32"/>
<field name="v2_int64" type="v2i64"/><field name="uint128" type="uint128"/></union>"#;

struct Register {
    feature: &'static str,
    name: String,
    bytes: usize,
    kind: &'static str,
    /// The kernel's register set that holds it, and where.
    set: usize,
    span: Range<usize>,
}

/// In the order of their numbers.
static ALL: LazyLock<Vec<Register>> = LazyLock::new(|| {
    let mut all = vec![];
    let mut add = |feature, name: &str, bytes, kind, (set, span)| {
        all.push(Register { feature, name: name.to_owned(), bytes, kind, set, span });
    };
    let xsave = |offset: usize, length| (NT_X86_XSTATE, offset..offset + length);
    let general = |name: &str| {
        let offset = 8 * USER_REGS.split(' ').take_while(|word| *word != name).count();
        (NT_PRSTATUS, offset..offset + 8)
    };
    for (index, name) in GENERAL.split(' ').enumerate() {
        let (bytes, kind) = match index {
            6 | 7 => (8, "data_ptr"),
            16 => (8, "code_ptr"),
            17.. => (4, "int32"),
            _ => (8, "int64"),
        };
        add("core", name, bytes, kind, general(name));
    }
    (0..8).for_each(|n| add("core", &format!("st{n}"), 10, "i387_ext", xsave(32 + 16 * n, 10)));
    X87_CONTROL.into_iter().for_each(|(name, offset, length)| add("core", name, 4, "int32", xsave(offset, length)));
    (0..16).for_each(|n| add("sse", &format!("xmm{n}"), 16, "vec128", xsave(160 + 16 * n, 16)));
    add("sse", "mxcsr", 4, "int32", xsave(24, 4));
    add("linux", "orig_rax", 8, "int64", general("orig_rax"));
    add("segments", "fs_base", 8, "int64", general("fs_base"));
    add("segments", "gs_base", 8, "int64", general("gs_base"));
    (0..16).for_each(|n| add("avx", &format!("ymm{n}h"), 16, "uint128", xsave(576 + 16 * n, 16)));
    all
});

fn read_set(thread: Pid, set: usize) -> Result<Vec<u8>> {
    Ok(register_set(thread.as_raw(), set, LARGEST_SET)?)
}

/// Those that this processor has.
fn present(xstate: &[u8]) -> &'static [Register] {
    let has_avx = xstate.get(XCR0).is_some_and(|enabled| enabled & AVX != 0);
    &ALL[..ALL.partition_point(|register| has_avx || register.feature != "avx")]
}

pub struct RegisterSets;

impl RemoteRegisters for RegisterSets {
    fn description(&self, thread: Pid) -> Result<String> {
        let mut xml = "<target><architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi>".to_owned();
        for group in present(&read_set(thread, NT_X86_XSTATE)?).chunk_by(|one, next| one.feature == next.feature) {
            xml += &format!(r#"<feature name="org.gnu.gdb.i386.{}">{VECTOR_TYPE}"#, group[0].feature);
            for Register { name, bytes, kind, .. } in group {
                xml += &format!(r#"<reg name="{name}" bitsize="{}" type="{kind}"/>"#, 8 * bytes);
            }
            xml += "</feature>";
        }
        Ok(xml + "</target>")
    }

    fn read_all(&self, thread: Pid) -> Result<Vec<u8>> {
        let general = read_set(thread, NT_PRSTATUS)?;
        let xstate = read_set(thread, NT_X86_XSTATE)?;
        let mut all = vec![];
        for register in present(&xstate) {
            let set = if register.set == NT_PRSTATUS { &general } else { &xstate };
            let mut bytes = set.get(register.span.clone()).unwrap_or_default().to_vec();
            if let ("ftag", &[in_use]) = (register.name.as_str(), &bytes[..]) {
                // XSAVE has one bit for each register, and GDB two, both set for an empty one.
                bytes =
                    (0..8).map(|n| (u16::from(!in_use >> n & 1) * 3) << (2 * n)).sum::<u16>().to_le_bytes().to_vec();
            }
            bytes.resize(register.bytes, 0);
            all.extend(bytes);
        }
        Ok(all)
    }

    fn write(&self, thread: Pid, number: usize, value: &[u8]) -> Result<()> {
        let register = ALL.get(number).context("no such register")?;
        ensure!(value.len() == register.bytes, "a value of another size");
        let mut bytes = value.to_vec();
        if let ("ftag", &[low, high, ..]) = (register.name.as_str(), value) {
            let tags = u16::from_le_bytes([low, high]);
            bytes = vec![(0..8).map(|n| u8::from(tags >> (2 * n) & 3 != 3) << n).sum()];
        }
        bytes.resize(register.span.len(), 0);
        let mut set = read_set(thread, register.set)?;
        set.get_mut(register.span.clone()).context("no such register")?.copy_from_slice(&bytes);
        if let Some(in_use) = set.get_mut(XSTATE_BV).filter(|_| register.set == NT_X86_XSTATE) {
            *in_use |= if register.feature == "avx" { AVX } else { X87_AND_SSE };
        }
        Ok(set_register_set(thread.as_raw(), register.set, &set)?)
    }

    fn name_in_gdb(&self, register: &str) -> String {
        // The low bytes of r8 to r15 are `r8l` to `r15l`.
        register.strip_suffix('b').map_or_else(|| register.to_owned(), |wide| format!("{wide}l"))
    }
}
