//! Names with template or generic arguments.

/// `Grid::step` of `Grid<std::array<int, 2>>::step`.
pub fn without_templates(name: &str) -> String {
    let mut depth = 0;
    let mut previous = ' ';
    let is_outside = |&c: &char| {
        depth += i32::from(c == '<');
        let is_outside = depth <= 0;
        // The arrow before a function's return type closes no bracket.
        depth -= i32::from(c == '>' && previous != '-');
        previous = c;
        is_outside
    };
    name.chars().filter(is_outside).collect()
}
