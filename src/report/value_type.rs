//! What a record's `value_type` says of the meaning of its bits.

/// Without what changes no bit's meaning: its qualifiers, and what a pointer points to.
pub fn plain_name(value_type: &str) -> String {
    let words =
        value_type.split_whitespace().filter(|word| !["const", "volatile", "restrict", "_Atomic"].contains(word));
    let name = Vec::from_iter(words).join(" ");
    let bare = ["const", "volatile", "restrict"].iter().fold(&*name, |name, word| name.trim_end_matches(word));
    let is_pointer =
        bare.ends_with(['*', '&']) || name.starts_with(['*', '&']) || name.contains("(*)") && !name.ends_with('>');
    if is_pointer { "pointer".into() } else { name }
}

/// The bits of a floating-point type's mantissa, which are its lowest. The sign is the highest, and the exponent lies
/// between. `None` for any other type, and for a name that does not tell.
pub fn mantissa_bits(plain_name: &str, bits: u64) -> Option<u64> {
    match (plain_name, bits) {
        ("float64" | "double" | "f64" | "real(kind=8)", 64) => Some(52),
        ("float32" | "float" | "f32" | "real(kind=4)", 32) => Some(23),
        ("float16" | "_Float16" | "f16", 16) => Some(10),
        ("bfloat16" | "__bf16", 16) => Some(7),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_qualifiers_and_pointees_are_dropped() {
        for (written, plain) in [
            ("const volatile unsigned int", "unsigned int"),
            ("const char *const", "pointer"),
            ("int (*)(int)", "pointer"),
            ("*mut f32", "pointer"),
            ("my_const", "my_const"),
            ("Box<int *>", "Box<int *>"),
        ] {
            assert_eq!(plain_name(written), plain);
        }
    }
}
