//! Instructions as text, in Intel's syntax.

use iced_x86::{Formatter, Instruction, IntelFormatter, MemorySizeOptions, Mnemonic};

pub fn of(instruction: &Instruction) -> String {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_rip_relative_addresses(true);
    options.set_space_after_operand_separator(true);
    options.set_memory_size_options(MemorySizeOptions::Always);
    options.set_use_pseudo_ops(false);
    let mut text = String::new();
    formatter.format(instruction, &mut text);
    text
}

pub fn spell(mnemonic: Mnemonic) -> String {
    format!("{mnemonic:?}").to_lowercase()
}
