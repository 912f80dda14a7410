//! Judging an output against the gold.

use carolfi::{compare::Comparer, config, outcome::Severity};
use proptest::{prelude::*, test_runner::RngSeed};

use crate::support::Lab;

const TEXT: &str = "compare = text";

/// The configured `out.txt` is a stale copy of the gold; the run's own output has an awkward name.
fn try_judge(keys: &str, gold: impl AsRef<[u8]>, output: impl AsRef<[u8]>) -> anyhow::Result<Option<Severity>> {
    const OUTPUT: &str = "a run's $(output)";
    let lab = Lab::new();
    lab.write("gold.txt", &gold).write("out.txt", &gold).write(OUTPUT, output);
    let text = format!("[s]\ncommand = p\noutputFile = out.txt\ngoldFile = gold.txt\n{keys}");
    let loaded = config::parse(text.as_bytes(), "x.conf", &lab.path(""), &Default::default())?;
    Comparer::new(&loaded.sections[0])?.difference(&lab.path("gold.txt"), &lab.path(OUTPUT))
}

fn judge(keys: &str, gold: impl AsRef<[u8]>, output: impl AsRef<[u8]>) -> Option<Severity> {
    try_judge(keys, gold, output).unwrap()
}

fn figures(severity: Option<Severity>) -> Option<(u64, Option<f64>)> {
    severity.map(|severity| (severity.differences, severity.max_relative_error))
}

fn doubles(numbers: &[f64]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}

#[test]
fn bytes_that_differ_are_counted_and_the_first_is_shown() {
    let severity = judge("", "one\nsum 15\nend\n", "one\nsum 17\nEnd\n!").unwrap();
    assert_eq!((severity.unit.as_str(), severity.differences, severity.max_relative_error), ("bytes", 3, None));
    assert_eq!(severity.first, "line 2, byte 10: expected `sum 15`, found `sum 17`");
    assert_eq!(judge("", "ab", "").unwrap().first, "line 1, byte 1: expected `ab`, found the end of the file");
    assert_eq!(judge("", [0, 1], [0, 255]).unwrap().first, "line 1, byte 2: expected 0x01, found 0xff");
    assert_eq!((judge("", "", ""), judge("", "same", "same")), (None, None));
}

#[test]
fn a_difference_is_found_far_into_a_file() {
    let gold = "123456789\n".repeat(30_000);
    let output = format!("{}X{}", &gold[..200_003], &gold[200_004..]);
    for keys in ["", "ignoreLines = ^time", TEXT] {
        assert!(judge(keys, &gold, &output).unwrap().first.starts_with("line 20001, "), "{keys}");
    }
}

#[test]
fn ignored_lines_are_dropped_from_both_files_but_keep_their_numbers() {
    for keys in ["ignoreLines = ^time.*s$", "ignoreLines = ^time.*s$\ncompare = text"] {
        assert_eq!(judge(keys, "time 1 s\r\na\nb\n", "a\ntime 22 s\ntime 3 s\nb\ntimes"), None);
        assert!(judge(keys, "a\n", "time 1 s\nb\n").unwrap().first.starts_with("line 2, "));
        assert!(judge(keys, "a\n", format!("a\ntime{}\n", "s".repeat(1 << 20))).is_some());
    }
}

#[test]
fn ignored_text_leaves_the_rest_of_its_line_to_be_judged() {
    for keys in [r"ignoreText = in \d+ us", "ignoreText = in \\d+ us\ncompare = text"] {
        assert_eq!(judge(keys, "sum 15 in 7 us, in 8 us\n", "sum 15 in 1200 us, in 9 us\n"), None);
        assert!(judge(keys, "a\nsum 15 in 7 us\n", "a\nsum 16 in 7 us\n").unwrap().first.starts_with("line 2, "));
        assert!(judge(keys, "a\nin 7 us\n", "a\n").is_some(), "the line's end is still judged");
    }
}

#[test]
fn numbers_in_text_are_compared_by_value() {
    for (gold, output, expected) in [
        ("t=1.50ms, -0.0 1.0D+02\r\n", "t= 15e-1ms,\t 0 +100.\n", None),
        ("2 4 8", "2 5 12", Some((2, Some(0.5)))),
        ("1.5", "-1.5", Some((1, Some(2.0)))),
        ("x1 2", "x2 2", Some((1, None))),
        ("1 2", "12", Some((2, None))),
        ("1 2\n3 4\n", "1\n3 4\n", Some((1, None))),
        ("1\n2\n", "1\n", Some((2, None))),
        ("1 2", "-nan 2", Some((1, None))),
        ("1", "1e999", Some((1, None))),
        ("0", "1e-30", Some((1, None))),
        ("nan inf 1", "nan inf 1.0", None),
        ("18446744073709551615", "18446744073709551614", Some((1, Some(f64::EPSILON)))),
    ] {
        assert_eq!(figures(judge(TEXT, gold, output)), expected, "{gold:?} and {output:?}");
    }
}

#[test]
fn a_number_is_right_within_either_tolerance() {
    let keys = "compare = text\ntolerance = 0.25\nabsTolerance = 0.5";
    assert_eq!(judge(keys, "0 100", "-0.5 125"), None);
    assert_eq!(figures(judge(keys, "0.001 100", "0.1 150")), Some((1, Some(0.5))));
    assert_eq!(figures(judge(keys, "0", "0.6")), Some((1, None)));
}

#[test]
fn numbers_are_read_whole_in_a_line_longer_than_the_window() {
    let padding = " ".repeat((1 << 20) - 20);
    let keys = "compare = text\ntolerance = 0.01";
    let gold = format!("{padding}{}", "123456.5 ".repeat(300));
    assert_eq!(judge(keys, &gold, format!("{padding}   {}", "123457 ".repeat(300))), None);
    assert!(judge(keys, &gold, "9".repeat(100_000)).is_some());
}

#[test]
fn arrays_forgive_small_errors_but_not_nan_infinity_or_another_length() {
    let keys = "compare = f64\ntolerance = 0.1";
    let gold = doubles(&[1.0, 2.0, 0.0, f64::NAN]);
    assert_eq!(judge(keys, &gold, doubles(&[1.05, 2.0, -0.0, f64::NAN])), None);
    let severity = judge(keys, &gold, doubles(&[1.05, 3.0, 0.0, f64::NAN])).unwrap();
    assert_eq!(
        (severity.first.as_str(), severity.max_relative_error),
        ("element 1: expected 2.0, found 3.0", Some(0.5))
    );
    for wrong in [f64::NAN, f64::INFINITY] {
        assert_eq!(figures(judge(keys, &gold, doubles(&[wrong, 2.0, 0.0, f64::NAN]))), Some((1, None)));
    }
    assert_eq!(figures(judge(keys, &gold, &gold[..19])), Some((2, None)));
    let singles = judge("compare = f32", 0.1_f32.to_le_bytes(), 0.2_f32.to_le_bytes());
    assert_eq!(singles.unwrap().first, "element 0: expected 0.1, found 0.2");
    assert!(try_judge(keys, "text", "text").unwrap_err().to_string().contains("no array of 8-byte numbers"));
}

#[test]
fn the_users_check_sees_this_runs_output_however_it_asks() {
    for command in [
        "cmp",
        "cmp # a comment",
        "cmp gold.txt",
        r#"cmp "$1" "$2""#,
        r#"cat "$CAROLFI_OUTPUT" | cmp - "$CAROLFI_GOLD""#,
        "cmp ./out.txt 'gold.txt'",
        "cmp gold.txt <out.txt",
        "diff --to-file=out.txt gold.txt",
        r#"[ "$(cat out.txt)" = right ]"#,
        "sh -c 'cmp gold.txt out.txt'",
    ] {
        let keys = format!("compareCmd = {command}");
        assert_eq!(judge(&keys, "right", "right"), None, "{command}");
        assert_eq!(figures(judge(&keys, "right", "night")), Some((1, None)), "{command}");
    }
}

#[test]
fn the_users_check_has_the_last_word_while_it_accepts_the_gold() {
    assert_eq!(judge("compareCmd = diff -i", "a\n", "A\n"), None);
    assert!(judge("compareCmd = echo too far; exit 1", "a", "b").unwrap().first.ends_with("said: too far"));
    for breaks in ["exit 3", "kill -ABRT $$"] {
        let first = judge(&format!(r#"compareCmd = cmp -s "$1" "$2" || {breaks}"#), "a", "b").unwrap().first;
        assert!(first.contains("compareCmd broke on it"), "{first}");
    }
    let error = try_judge("compareCmd = echo broken; exit 3", "a", "b").unwrap_err().to_string();
    assert!(error.contains("exit status: 3") && error.contains("broken"), "{error}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(150) })]

    #[test]
    fn the_largest_relative_error_is_the_least_tolerance_that_forgives(
        gold in prop::collection::vec(prop_oneof![9 => -1e3..1e3_f64, 1 => Just(0.0)], 4),
        (index, bit) in (0..4_usize, 0..64),
    ) {
        let mut output = gold.clone();
        output[index] = f64::from_bits(gold[index].to_bits() ^ (1_u64 << bit));
        let as_text = |numbers: &[f64]| format!("{numbers:?}").into_bytes();
        for (format, encode) in [("f64", doubles as fn(&[f64]) -> Vec<u8>), ("text", as_text)] {
            let with = |tolerance: f64| {
                judge(&format!("compare = {format}\ntolerance = {tolerance:e}"), encode(&gold), encode(&output))
            };
            match with(0.0).map(|severity| severity.max_relative_error) {
                None => prop_assert_eq!(&gold, &output),
                Some(None) => prop_assert!(with(f64::MAX).is_some()),
                Some(Some(error)) => prop_assert!(with(error).is_none() && with(error.next_down()).is_some()),
            }
        }
    }

    #[test]
    fn text_with_other_blanks_between_its_lines_is_the_same(text in "[-+.0-9eDx,é \n]{0,30}") {
        prop_assert_eq!(judge(TEXT, &text, format!(" {}", text.replace('\n', " \r\n\t"))), None);
    }
}

#[test]
fn critical_lines_go_by_their_text_whatever_their_ends_and_lengths() {
    let lab = Lab::new();
    let long = |start: &str, end: &str| format!("{start} {}{end}\nlabel 1\n", "0 ".repeat(1 << 20));
    for format in ["exact", "text"] {
        let text = format!("[s]\ncommand = p\ncompare = {format}\ncriticalLines = ^label|^$");
        let loaded = config::parse(text.as_bytes(), "x.conf", &lab.path(""), &Default::default()).unwrap();
        let comparer = Comparer::new(&loaded.sections[0]).unwrap();
        for (gold, output, is_critical) in [
            ("label 1", "label 1\r\nmore", false),
            ("label 1\nscore\n", "label 1", false),
            ("label 12\n", "label 1", true),
            ("label 1\nlabel 2\n", "label 2\nlabel 1\n", true),
            ("label 1\n", "", true),
            (&long("scores", "1"), &long("scores", "2"), false),
            (&long("labels", "1"), &long("labels", "2"), true),
        ] {
            lab.write("gold", gold).write("output", output);
            let found = comparer.differs_critically(&lab.path("gold"), &lab.path("output")).unwrap();
            assert_eq!(found, is_critical, "{format}: {gold:.20} and {output:.20}");
        }
    }
}
