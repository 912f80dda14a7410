//! The symbols by which Arm's toolchains mark what a section of code holds, such as `$t` and `$d`.

use std::ops::Range;

use object::{Object, ObjectSection, ObjectSymbol, SectionKind};

use super::sections::Elf;

/// The stretches that begin with a symbol of this letter: `a` for A32 code, or `d` for data.
pub fn marked(elf: &Elf, wanted: char) -> Vec<Range<u64>> {
    let marks = elf.symbols().filter_map(|symbol| {
        let mut letters = symbol.name().ok()?.strip_prefix('$')?.split('.').next()?.chars();
        let letter = letters.next().filter(|_| letters.next().is_none())?;
        let section = elf.section_by_index(symbol.section_index()?).ok().filter(|it| it.kind() == SectionKind::Text)?;
        Some((symbol.address(), section.address().saturating_add(section.size()), letter))
    });
    let mut marks = Vec::from_iter(marks);
    marks.sort_unstable();
    let nexts = marks.iter().skip(1).map(|(start, ..)| *start).chain([u64::MAX]);
    let stretches = marks.iter().zip(nexts).filter(|((.., letter), _)| *letter == wanted);
    stretches.map(|(&(start, section_end, _), next)| start..next.min(section_end)).collect()
}
