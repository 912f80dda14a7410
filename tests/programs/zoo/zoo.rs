//! Enums, slices and containers, around a smoothing of `cells`. Usage: zoo [ROUNDS]

use std::hint::black_box;

static mut UPDATES: u64 = 5;

#[allow(dead_code)]
enum Figure {
    Point,
    Circle(f32),
    Frame { width: u16, height: u16 },
}

#[inline(never)]
fn checkpoint<T>(keep: T) {
    black_box(keep);
}

fn blend(left: f64, right: f64, round: u32) -> f64 {
    let weight = 1.0 / f64::from(round % 7 + 9000);
    left + (right - left) * weight
}

#[inline(never)]
fn smooth(cells: &mut [f64], round: u32) {
    let mut index = 1;
    while index < cells.len() {
        cells[index] = blend(cells[index], cells[index - 1], round);
        if index % 8 == 0 {
            checkpoint(index);
            unsafe { UPDATES += 1 };
        }
        index += 1;
    }
}

#[inline(never)]
fn inspect() {
    let mut numbers = Vec::with_capacity(100);
    numbers.extend([7_i32, 8, 9]);
    let middle = &numbers[1..];
    let text = String::from("hi");
    let word = "abc";
    let frame = Figure::Frame { width: 3, height: 4 };
    let point = Figure::Point;
    let some = Some(Box::new(6_u8));
    let none = None::<Box<u8>>;
    let finished = numbers[3..].iter();
    let twice = 1_i8;
    let twice = twice * 2;
    checkpoint((&numbers, &middle, &text, &word, &frame, &point, &some, &none, &finished, &twice));
}

fn main() {
    let rounds = std::env::args().nth(1).map_or(1000, |text| text.parse().unwrap());
    inspect();
    let mut cells: Vec<f64> = (0..24).map(|i| f64::from(i * i)).collect();
    for round in 0..rounds {
        smooth(&mut cells, round);
    }
    println!("{cells:?} {}", unsafe { UPDATES });
}
