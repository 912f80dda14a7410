//! Rust's containers and enums, all in scope at `probe`. The containers have room past their ends.

#[inline(never)]
fn probe(part: &[u16], word: &str, maybe: Option<u32>) -> usize {
    part.len() + word.len() + maybe.unwrap_or(0) as usize
}

fn main() {
    let mut numbers: Vec<u16> = Vec::with_capacity(1000);
    numbers.extend([1, 2, 3]);
    let mut bytes: Vec<u8> = Vec::with_capacity(1000);
    bytes.extend([1, 2, 3]);
    let mut text = String::with_capacity(1000);
    text.push_str("abc");
    let sum = probe(&numbers, &text, Some(5));
    println!("{sum} {numbers:?} {bytes:?} {:?}", text.as_bytes());
}
