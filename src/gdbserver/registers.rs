//! The registers as GDB is told of them, up to AVX.

use std::{ops::Range, sync::LazyLock};

use anyhow::{Context, Result, ensure};

use crate::tracer::Tid;

const GENERAL: &str = "rax rbx rcx rdx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip eflags cs ss ds es fs gs";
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
/// In an XSAVE area: the components that are not in their initial state.
const XSTATE_BV: usize = 512;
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
    home: Home,
}

enum Home {
    /// An index into [`slots`].
    General(usize),
    Xsave(Range<usize>),
}

#[rustfmt::skip]
fn slots(r: &mut libc::user_regs_struct) -> [&mut u64; 27] {
    [
        &mut r.rax, &mut r.rbx, &mut r.rcx, &mut r.rdx, &mut r.rsi, &mut r.rdi, &mut r.rbp, &mut r.rsp, &mut r.r8,
        &mut r.r9, &mut r.r10, &mut r.r11, &mut r.r12, &mut r.r13, &mut r.r14, &mut r.r15, &mut r.rip, &mut r.eflags,
        &mut r.cs, &mut r.ss, &mut r.ds, &mut r.es, &mut r.fs, &mut r.gs, &mut r.orig_rax, &mut r.fs_base,
        &mut r.gs_base,
    ]
}

/// In the order of their numbers.
static ALL: LazyLock<Vec<Register>> = LazyLock::new(|| {
    let mut all = vec![];
    let mut add = |feature, name: &str, bytes, kind, home| {
        all.push(Register { feature, name: name.to_owned(), bytes, kind, home });
    };
    let xsave = |offset: usize, length| Home::Xsave(offset..offset + length);
    for (index, name) in GENERAL.split(' ').enumerate() {
        let (bytes, kind) = match index {
            6 | 7 => (8, "data_ptr"),
            16 => (8, "code_ptr"),
            17.. => (4, "int32"),
            _ => (8, "int64"),
        };
        add("core", name, bytes, kind, Home::General(index));
    }
    (0..8).for_each(|n| add("core", &format!("st{n}"), 10, "i387_ext", xsave(32 + 16 * n, 10)));
    X87_CONTROL.into_iter().for_each(|(name, offset, length)| add("core", name, 4, "int32", xsave(offset, length)));
    (0..16).for_each(|n| add("sse", &format!("xmm{n}"), 16, "vec128", xsave(160 + 16 * n, 16)));
    add("sse", "mxcsr", 4, "int32", xsave(24, 4));
    add("linux", "orig_rax", 8, "int64", Home::General(24));
    add("segments", "fs_base", 8, "int64", Home::General(25));
    add("segments", "gs_base", 8, "int64", Home::General(26));
    if is_x86_feature_detected!("avx") {
        (0..16).for_each(|n| add("avx", &format!("ymm{n}h"), 16, "uint128", xsave(576 + 16 * n, 16)));
    }
    all
});

/// `target.xml`
pub fn description() -> String {
    let mut xml = "<target><architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi>".to_owned();
    for group in ALL.chunk_by(|one, next| one.feature == next.feature) {
        xml += &format!(r#"<feature name="org.gnu.gdb.i386.{}">{VECTOR_TYPE}"#, group[0].feature);
        for Register { name, bytes, kind, .. } in group {
            xml += &format!(r#"<reg name="{name}" bitsize="{}" type="{kind}"/>"#, 8 * bytes);
        }
        xml += "</feature>";
    }
    xml + "</target>"
}

pub fn read_all(tid: Tid) -> Result<Vec<u8>> {
    let general = slots(&mut *tid.registers()?).map(|slot| *slot);
    let xstate = tid.xstate()?;
    let mut all = vec![];
    for register in ALL.iter() {
        let mut bytes = match &register.home {
            Home::General(index) => general[*index].to_le_bytes().to_vec(),
            Home::Xsave(span) => xstate.get(span.clone()).unwrap_or_default().to_vec(),
        };
        if let ("ftag", &[in_use]) = (register.name.as_str(), &bytes[..]) {
            // XSAVE has one bit for each register, and GDB two, both set for an empty one.
            bytes = (0..8).map(|n| (u16::from(!in_use >> n & 1) * 3) << (2 * n)).sum::<u16>().to_le_bytes().to_vec();
        }
        bytes.resize(register.bytes, 0);
        all.extend(bytes);
    }
    Ok(all)
}

pub fn write(tid: Tid, number: usize, value: &[u8]) -> Result<()> {
    let register = ALL.get(number).context("no such register")?;
    ensure!(value.len() == register.bytes, "a value of another size");
    match &register.home {
        Home::General(index) => {
            let mut registers = tid.registers()?;
            *slots(&mut registers)[*index] = value.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
            Ok(tid.set_registers(registers)?)
        }
        Home::Xsave(span) => {
            let mut xstate = tid.xstate()?;
            xstate.get_mut(span.clone()).context("no such register")?.copy_from_slice(&value[..span.len()]);
            if register.name == "ftag" {
                let tags = u16::from_le_bytes([value[0], value[1]]);
                xstate[span.start] = (0..8).map(|n| u8::from(tags >> (2 * n) & 3 != 3) << n).sum();
            }
            if let Some(in_use) = xstate.get_mut(XSTATE_BV) {
                *in_use |= if register.feature == "avx" { 0b100 } else { 0b011 };
            }
            Ok(tid.set_xstate(&xstate)?)
        }
    }
}
