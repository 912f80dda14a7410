//! Nested vectors whose element [row][column] is 1000 * row + column.

use std::hint::black_box;

struct Mesh {
    cells: Vec<Vec<i64>>,
}

#[inline(never)]
fn spin(mesh: &Mesh) {
    black_box(mesh);
}

fn main() {
    let mut mesh = Mesh { cells: vec![] };
    for row in 0..5 {
        mesh.cells.push(Vec::with_capacity(2000));
        mesh.cells[row].extend((0..1000).map(|column| row as i64 * 1000 + column));
    }
    spin(&mesh);
    println!("{}", mesh.cells[1][1]);
}
