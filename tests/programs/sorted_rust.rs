//! Its comparison is called from deep inside the standard library's generic functions.

fn precedes(left: &i32, right: &i32) -> std::cmp::Ordering {
    left.cmp(right)
}

fn main() {
    let mut keys = [3, 1, 2];
    keys.sort_by(precedes);
    println!("{keys:?}");
}
