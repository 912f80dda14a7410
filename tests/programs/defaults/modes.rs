//! Its strings lie side by side, with no byte between them.

use std::{env, hint::black_box};

fn work(rounds: usize) -> usize {
    black_box(rounds) / 100
}

fn main() {
    let rounds = ["SOLVER_MODE", "SOLVER_SIZE"].iter().filter_map(env::var_os).count();
    println!("{}", work(rounds));
}
