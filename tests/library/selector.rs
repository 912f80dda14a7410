//! The selector's choices, counted over a made-up program.

use std::collections::BTreeMap;

use anyhow::Result;
use carolfi::{
    arch::target::FloatLayout,
    config::{Filter, Population},
    fault::{Bits, Fault, Model, Site},
    seed::Stream,
    site::{
        Frame, Kind, Names, OutOfSight, Register, RegisterClass, Selector, Shape, Step, Stopped, Storage, Variable,
    },
};

#[derive(Clone)]
enum Value {
    Scalar(Kind, u32),
    Unreadable,
    OptimisedOut,
    Null,
    Pointer(Box<Value>),
    /// A node whose two fields point at itself.
    Cycle,
    Array(u64, Box<Value>),
    /// An array of which only these elements hold anything.
    Sparse(u64, Vec<u64>),
    Record(Vec<(&'static str, Value)>),
}

const INT: Value = Value::Scalar(Kind::Signed, 32);
const DOUBLE: Value = Value::Scalar(Kind::Float(FloatLayout::DOUBLE), 64);
/// Every byte of every value.
const BYTE: u8 = 0x5a;

type Call = (&'static str, Vec<(&'static str, Value)>);

/// Each thread's calls, innermost first. A function whose name starts with `_` is in a system library.
#[derive(Default)]
struct Fake {
    threads: Vec<Vec<Call>>,
    big_endian: bool,
    listings: u32,
}

impl Stopped for Fake {
    type Value = Value;

    fn is_big_endian(&self) -> bool {
        self.big_endian
    }

    fn threads(&mut self) -> Result<Vec<u32>> {
        Ok((1..=self.threads.len() as u32).collect())
    }

    fn program(&mut self, _: u32) -> Option<String> {
        None
    }

    fn frames(&mut self, thread: u32) -> Result<Vec<Frame>> {
        let frame = |(name, _): &Call| Frame {
            function: Some(name.to_string()),
            pc: name.as_ptr().addr() as u64,
            source: Some((format!("/src/{name}.c"), 1)),
            in_system_library: name.starts_with('_'),
            has_system_source: false,
        };
        Ok(self.threads[thread as usize - 1].iter().map(frame).collect())
    }

    fn variables(&mut self, thread: u32, frame: usize) -> Result<Vec<Variable<Value>>> {
        self.listings += 1;
        let variable = |(name, value): &(&str, Value)| {
            let value = Some(value.clone()).filter(|value| !matches!(value, Value::OptimisedOut));
            Variable { name: name.to_string(), file: None, line: None, value }
        };
        Ok(self.threads[thread as usize - 1][frame].1.iter().map(variable).collect())
    }

    fn shape(&mut self, value: &Value) -> Result<Shape> {
        Ok(match value {
            &Value::Scalar(kind, bits) => Shape::Scalar { kind, bits },
            Value::Unreadable | Value::OptimisedOut => Shape::Scalar { kind: Kind::Signed, bits: 32 },
            Value::Null | Value::Pointer(_) => Shape::Pointer { bits: 64, has_target: !matches!(value, Value::Null) },
            Value::Cycle => Shape::Record { fields: 2 },
            &Value::Array(length, _) | &Value::Sparse(length, _) => Shape::Array { length },
            Value::Record(fields) => Shape::Record { fields: fields.len() as u64 },
        })
    }

    fn child(&mut self, value: &Value, index: u64) -> Result<Option<(Step, Value)>> {
        let child = match value {
            Value::Pointer(target) => (Step::Dereference, *target.clone()),
            Value::Cycle => (Step::Field(["next", "previous"][index as usize].into()), pointer(Value::Cycle)),
            Value::Array(_, element) => (Step::Index(index as i64), *element.clone()),
            Value::Sparse(_, live) => {
                (Step::Index(index as i64), if live.contains(&index) { INT } else { array(0, INT) })
            }
            Value::Record(fields) => (Step::Field(fields[index as usize].0.into()), fields[index as usize].1.clone()),
            _ => panic!("a scalar has no child"),
        };
        Ok(Some(child).filter(|(_, child)| !matches!(child, Value::OptimisedOut)))
    }

    fn read(&mut self, value: &Value) -> Result<Option<Vec<u8>>> {
        Ok(match value {
            Value::Unreadable => None,
            Value::Scalar(_, bits) => Some(vec![BYTE; bits.div_ceil(8) as usize]),
            _ => Some(vec![BYTE; 8]),
        })
    }

    fn storage(&mut self, _: &Value) -> Result<Storage> {
        Ok(Storage::default())
    }

    fn registers(&mut self, _: u32) -> Result<Vec<Register<Value>>> {
        use RegisterClass::{Flags, General, Vector};
        let all = [
            ("rax", General, 64),
            ("rbx", General, 64),
            ("eflags", Flags, 32),
            ("xmm0", Vector, 128),
            ("ymm0", Vector, 256),
        ];
        let register = |(name, class, bits): (&str, _, _)| Register {
            name: name.into(),
            class,
            bits,
            value: Value::Scalar(Kind::Unsigned, bits),
        };
        Ok(all.map(register).into())
    }
}

fn pointer(target: Value) -> Value {
    Value::Pointer(Box::new(target))
}

fn array(length: u64, element: Value) -> Value {
    Value::Array(length, Box::new(element))
}

fn program(threads: Vec<Vec<Call>>) -> Fake {
    Fake { threads, ..Fake::default() }
}

fn only_variable(value: Value) -> Fake {
    program(vec![vec![("main", vec![("v", value)])]])
}

fn filter(only: &[&str], skip: &[&str]) -> Filter {
    let owned = |patterns: &[&str]| patterns.iter().map(|pattern| pattern.to_string()).collect();
    Filter { only: owned(only), skip: owned(skip) }
}

fn with_bits(model: Model, bits: &[Bits]) -> Population {
    Population { model, bits: bits.to_vec(), ..Population::default() }
}

/// Leaves out the draws at which nothing qualified.
fn faults(program: &mut Fake, population: &Population, count: u64) -> Vec<Fault> {
    let selector = Selector::new(population).unwrap();
    let choose = |iteration| selector.choose(program, &mut Stream::new(1, "test", iteration).draw(0).1).unwrap();
    (0..count).filter_map(choose).map(|choice| choice.fault).collect()
}

fn expressions(program: &mut Fake, population: &Population, count: u64) -> Vec<String> {
    faults(program, population, count).into_iter().map(|fault| fault.expression.unwrap()).collect()
}

/// Asserts that exactly these turn up, each within four standard deviations of its weight's share.
#[track_caller]
fn assert_weights(seen: impl IntoIterator<Item = impl ToString>, weights: &[(impl ToString, u32)]) {
    let mut counts = BTreeMap::<_, f64>::new();
    seen.into_iter().for_each(|key| *counts.entry(key.to_string()).or_default() += 1.0);
    let weights: BTreeMap<_, _> = weights.iter().map(|(key, weight)| (key.to_string(), f64::from(*weight))).collect();
    assert!(counts.keys().eq(weights.keys()), "{counts:?}");
    let total = counts.values().sum::<f64>();
    let total_weight = weights.values().sum::<f64>();
    for (key, weight) in weights {
        let share = weight / total_weight;
        assert!(
            (counts[&key] - total * share).abs() <= 4.0 * (total * share * (1.0 - share)).sqrt(),
            "{key} in {counts:?}"
        );
    }
}

fn evenly(keys: impl IntoIterator<Item = u32>) -> Vec<(u32, u32)> {
    keys.into_iter().map(|key| (key, 1)).collect()
}

#[test]
fn each_step_is_uniform_over_what_qualifies() {
    let point = Value::Record(vec![("x", INT), ("gone", Value::OptimisedOut), ("y", array(2, INT))]);
    let mut program = program(vec![
        vec![
            ("_write", vec![("system", INT)]),
            ("hollow", vec![("gone", Value::OptimisedOut), ("none", array(0, INT))]),
            ("work", vec![("p", pointer(point)), ("gone", Value::OptimisedOut)]),
            ("main", vec![("null", Value::Null), ("wild", pointer(Value::Unreadable))]),
        ],
        vec![("_sleep", vec![("system", INT)])],
        vec![("worker", vec![("n", INT)])],
    ]);
    assert_weights(
        expressions(&mut program, &Population::default(), 8000),
        &[("n", 16), ("null", 4), ("wild", 4), ("p", 4), ("p->x", 2), ("p->y[0]", 1), ("p->y[1]", 1)],
    );
}

#[test]
fn a_long_array_is_covered_evenly() {
    let seen = expressions(&mut only_variable(array(1 << 40, INT)), &Population::default(), 1600);
    let eighth = |text: &String| text[2..text.len() - 1].parse::<u64>().unwrap() >> 37;
    assert_weights(seen.iter().map(eighth), &evenly(0..8));
}

#[test]
fn expressions_are_spelled_as_in_c() {
    let value = pointer(pointer(Value::Record(vec![("rows", pointer(array(1, INT)))])));
    let seen = expressions(&mut only_variable(value), &Population::default(), 800);
    assert_weights(seen, &[("v", 4), ("*v", 2), ("(*v)->rows", 1), ("(*(*v)->rows)[0]", 1)]);
}

#[test]
fn the_choice_ignores_order_and_entries_that_do_not_qualify() {
    let a = ("a", array(1000, INT));
    let b = ("b", pointer(DOUBLE));
    let mut plain = program(vec![vec![("work", vec![a.clone(), b.clone()]), ("main", vec![("c", INT)])]]);
    let work = ("work", vec![("gone", Value::OptimisedOut), b, a]);
    let mut cluttered =
        program(vec![vec![("_a", vec![]), work, ("_b", vec![]), ("main", vec![("c", INT)])], vec![("_c", vec![])]]);
    let picks =
        |program| faults(program, &Population::default(), 200).into_iter().map(|fault| (fault.expression, fault.bits));
    assert!(picks(&mut plain).eq(picks(&mut cluttered)));
}

#[test]
fn a_search_for_bits_that_a_cycle_lacks_ends_and_favours_nothing() {
    let exponent = with_bits(Model::Single, &[Bits::Exponent]);
    let value = Value::Record(vec![
        ("list", Value::Cycle),
        ("x", DOUBLE),
        ("ints", array(1 << 30, array(1 << 30, INT))),
        ("y", DOUBLE),
    ]);
    assert_weights(expressions(&mut only_variable(value), &exponent, 200), &[("v.x", 1), ("v.y", 1)]);
    assert!(faults(&mut only_variable(array(1 << 30, Value::Cycle)), &exponent, 3).is_empty());
}

#[test]
fn a_deep_recursion_is_not_listed_frame_by_frame() {
    let mut calls = vec![("recurse", vec![("depth", INT)]); 10_000];
    calls.push(("main", vec![("total", INT)]));
    let mut program = program(vec![calls]);
    let population = Population { variables: filter(&["total"], &[]), ..Population::default() };
    assert_eq!(expressions(&mut program, &population, 1), ["total"]);
    assert!(program.listings <= 3, "{}", program.listings);
}

#[test]
fn filters_keep_and_skip_by_pattern() {
    let mut program = program(vec![vec![
        ("_qsort", vec![("pivot", INT)]),
        ("grid::step<double>._omp_fn.0", vec![("i", INT), ("grid::heat", INT)]),
        ("main", vec![("index", INT)]),
    ]]);
    let all = Population::default;
    for (population, expected) in [
        (Population { variables: filter(&["i*"], &["index"]), ..all() }, "i"),
        (Population { variables: filter(&["heat"], &[]), ..all() }, "grid::heat"),
        (Population { functions: filter(&["step"], &[]), variables: filter(&[], &["i"]), ..all() }, "grid::heat"),
        (Population { functions: filter(&[], &["grid::*"]), ..all() }, "index"),
        (Population { files: filter(&["main.c"], &[]), ..all() }, "index"),
        (Population { files: filter(&[], &["src/[gm]*"]), system_libraries: true, ..all() }, "pivot"),
    ] {
        assert_weights(expressions(&mut program, &population, 30), &[(expected, 1)]);
    }
}

#[test]
fn models_flip_the_bits_that_they_promise() {
    let run = |model, bits: &[Bits]| faults(&mut only_variable(INT), &with_bits(model, bits), 1500);
    let flipped = |faults: &[Fault]| faults.iter().flat_map(|fault| fault.bits.clone()).collect::<Vec<_>>();
    assert_weights(flipped(&run(Model::Single, &[])), &evenly(0..32));
    assert_weights(flipped(&run(Model::Lsb, &[Bits::Range(4, 20)])), &evenly(4..8));
    let pairs =
        run(Model::Double, &[Bits::Range(7, 8), Bits::Sign]).into_iter().map(|fault| format!("{:?}", fault.bits));
    assert_weights(pairs, &[("[7, 8]", 1), ("[7, 31]", 1), ("[8, 31]", 1)]);
    let values = run(Model::Random, &[Bits::Range(0, 1)]).into_iter().map(|fault| fault.after);
    assert_weights(values, &[("585a5a5a", 1), ("595a5a5a", 1), ("5a5a5a5a", 1), ("5b5a5a5a", 1)]);
    assert_eq!(run(Model::Zero, &[])[0].after, "00000000");
    assert_eq!(run(Model::Zero, &[Bits::Range(8, 15)])[0].after, "5a005a5a");
}

#[test]
fn bit_numbers_follow_the_byte_order() {
    let population = with_bits(Model::Lsb, &[Bits::Range(0, 0)]);
    let after = |big_endian| faults(&mut Fake { big_endian, ..only_variable(INT) }, &population, 1).remove(0).after;
    assert_eq!([after(false), after(true)], ["5b5a5a5a", "5a5a5a5b"]);
}

#[test]
fn the_parts_of_a_float_follow_its_layout() {
    let layouts = [
        (FloatLayout::HALF, 16, 10..15),
        (FloatLayout { exponent_bits: 8, mantissa_bits: 7 }, 16, 7..15),
        (FloatLayout::SINGLE, 32, 23..31),
        (FloatLayout::DOUBLE, 64, 52..63),
        (FloatLayout::EXTENDED, 80, 64..79),
        (FloatLayout::QUADRUPLE, 128, 112..127),
    ];
    for (layout, width, exponent) in layouts {
        let mut program = only_variable(Value::Scalar(Kind::Float(layout), width));
        let mut flipped =
            |part| faults(&mut program, &with_bits(Model::Single, &[part]), 300).into_iter().map(|fault| fault.bits[0]);
        assert_weights(flipped(Bits::Exponent), &evenly(exponent.clone()));
        assert_weights(flipped(Bits::Sign), &evenly([width - 1]));
        assert!(flipped(Bits::Mantissa).all(|bit| bit < exponent.start));
    }
}

#[test]
fn registers_are_weighted_by_their_bits_which_count_once() {
    let mut program =
        program(vec![vec![("work", vec![]), ("main", vec![])], vec![("_sleep", vec![])], vec![("other", vec![])]]);
    let of = |registers, functions| Population { site: Site::Register, registers, functions, ..Population::default() };
    let general = faults(&mut program, &of(filter(&[], &[]), filter(&[], &[])), 1000);
    assert_weights(general.iter().map(|fault| fault.thread.unwrap()), &evenly([1, 3]));
    assert!(general.iter().all(|fault| fault.population_bits == Some(256)));

    let all = faults(&mut program, &of(filter(&["*"], &["RBX"]), filter(&["main"], &[])), 2000);
    assert_weights(
        all.iter().map(|fault| fault.register.clone().unwrap()),
        &[("rax", 64), ("eflags", 7), ("ymm0", 256)],
    );
    assert!(all.iter().all(|fault| fault.population_bits == Some(327) && fault.thread == Some(1)));
}

#[test]
fn keys_that_can_match_nothing_are_refused() {
    let refusal = |population: Population| Selector::new(&population).err().unwrap().to_string();
    assert!(refusal(with_bits(Model::Lsb, &[Bits::Range(8, 63)])).contains("lsb one of 0-7"));
    assert!(refusal(with_bits(Model::Double, &[Bits::Sign])).contains("double needs two"));
    assert!(
        refusal(Population { site: Site::Register, ..with_bits(Model::Single, &[Bits::Sign]) }).contains("as numbers")
    );
    assert!(
        refusal(Population { registers: filter(&["rax"], &[]), ..Population::default() })
            .contains("faultSite = register")
    );

    let names = Names { variables: Some(vec!["matrix".into(), "count".into()]), ..Names::default() };
    let check = |variables| Selector::new(&Population { variables, ..Population::default() }).unwrap().check(&names);
    assert!(check(filter(&["matirx"], &[])).unwrap_err().to_string().contains("the nearest is `matrix`"));
    assert!(check(filter(&["m*"], &["matrix"])).unwrap_err().to_string().contains("leaves nothing"));
    assert!(check(filter(&["matrix", "Count"], &[])).unwrap_err().to_string().contains("the nearest is `count`"));
    assert!(check(filter(&[], &["cuont"])).unwrap_err().to_string().contains("skipVariables: `cuont`"));
}

#[test]
fn the_few_live_elements_of_a_long_array_are_found_evenly() {
    let mut program = only_variable(Value::Sparse(3000, vec![7, 1500, 2999]));
    let seen = expressions(&mut program, &Population::default(), 150);
    assert_eq!(seen.len(), 150);
    assert_weights(seen, &[("v[7]", 1), ("v[1500]", 1), ("v[2999]", 1)]);

    let selector = Selector::new(&Population::default()).unwrap();
    let mut rng = Stream::new(1, "test", 0).draw(0).1;
    let chosen = selector.choose(&mut only_variable(Value::Sparse(1 << 40, vec![7])), &mut rng);
    assert!(chosen.err().unwrap().is::<OutOfSight>());
}
