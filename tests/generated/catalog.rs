//! The fragments in `fragments/`, one file for each family.

use std::{fs, path::Path};

/// The words that may follow a fragment's name.
#[derive(Clone, Copy, PartialEq)]
pub enum Property {
    /// It leaves the shortcuts on, so it can accompany any other fragment.
    Plain,
    Hangs,
    /// A fault can make the run longer than the default deadline.
    Slow,
    /// It waits in the kernel, which only a stop outside the spins can disturb.
    Sleeps,
    Forks,
    /// The gdb engine refuses it, as documented.
    NoGdb,
    /// It needs many runs side by side.
    Parallel,
    Avx2,
    Avx512,
}

impl Property {
    fn parse(word: &str) -> Self {
        match word {
            "plain" => Self::Plain,
            "hangs" => Self::Hangs,
            "slow" => Self::Slow,
            "sleeps" => Self::Sleeps,
            "forks" => Self::Forks,
            "no-gdb" => Self::NoGdb,
            "parallel" => Self::Parallel,
            "avx2" => Self::Avx2,
            "avx512" => Self::Avx512,
            _ => panic!("a fragment has the unknown property `{word}`"),
        }
    }
}

pub struct Fragment {
    pub family: String,
    pub name: String,
    properties: Vec<Property>,
    /// What precedes the family's first fragment.
    pub family_header: String,
    pub template: String,
}

impl Fragment {
    pub fn has(&self, property: Property) -> bool {
        self.properties.contains(&property)
    }

    pub fn holds_registers(&self) -> bool {
        self.template.contains("REGISTER_POINT(")
    }

    fn runs_on_this_processor(&self) -> bool {
        (!self.has(Property::Avx2) || is_x86_feature_detected!("avx2"))
            && (!self.has(Property::Avx512) || is_x86_feature_detected!("avx512bw"))
    }
}

/// Ordered by family, whatever the order of the folder.
pub fn load() -> Vec<Fragment> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/generated/fragments");
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
    files.sort();
    let family = |path: &Path| parse(path.file_stem().unwrap().to_str().unwrap(), &fs::read_to_string(path).unwrap());
    files.iter().flat_map(|path| family(path)).collect()
}

/// Says which fragments this processor leaves out.
pub fn runnable(catalog: &[Fragment]) -> Vec<&Fragment> {
    let (fragments, others): (Vec<_>, Vec<_>) = catalog.iter().partition(|fragment| fragment.runs_on_this_processor());
    for fragment in others {
        println!("this processor cannot run the fragment {}", fragment.name);
    }
    fragments
}

fn parse(family: &str, text: &str) -> Vec<Fragment> {
    let mut sections = text.split("// fragment ");
    let family_header = sections.next().unwrap_or_default();
    let fragment = |section: &str| {
        let (heading, template) = section.split_once('\n').unwrap();
        let mut words = heading.split_whitespace();
        Fragment {
            family: family.into(),
            name: words.next().unwrap().into(),
            properties: words.map(Property::parse).collect(),
            family_header: family_header.into(),
            template: template.into(),
        }
    };
    sections.map(fragment).collect()
}

#[test]
fn names_are_unique() {
    let catalog = load();
    let count = |name: &str| catalog.iter().filter(|fragment| fragment.name == name || fragment.family == name).count();
    let names = catalog.iter().map(|fragment| fragment.name.as_str());
    assert_eq!(Vec::from_iter(names.filter(|name| count(name) != 1)), [""; 0]);
}
