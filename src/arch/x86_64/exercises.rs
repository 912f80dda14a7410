//! Machine code with which a host's mechanisms are tried.

use crate::arch::Exercises;

pub fn exercises() -> Exercises {
    let store_vector: &[u8] = if is_x86_feature_detected!("avx512f") {
        // vmovups [rdi], zmm0
        &[0x62, 0xf1, 0x7c, 0x48, 0x11, 0x07]
    } else if is_x86_feature_detected!("avx") {
        // vmovups [rdi], ymm0
        &[0xc5, 0xfc, 0x11, 0x07]
    } else {
        // movups [rdi], xmm0
        &[0x0f, 0x11, 0x07]
    };
    Exercises {
        // mov rax, [rdi]
        load: &[0x48, 0x8b, 0x07],
        // mov [rdi], rsi
        store: &[0x48, 0x89, 0x37],
        store_vector,
        vector: 17,
        nothing: &[0x90],
        spin: &[0xeb, 0xfe],
    }
}
