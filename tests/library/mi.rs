//! The GDB/MI parser, against real output and generated lines.

use carolfi::mi::{Record, Value, parse, quote};
use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};

fn fields_of(line: &str) -> Value {
    match parse(line.as_bytes()) {
        Some(Record::Answer { fields, .. } | Record::Event { fields, .. }) => fields,
        other => panic!("{other:?} from {line}"),
    }
}

#[test]
fn octal_escapes_join_into_non_ascii_names() {
    let fields = fields_of(r#"7^done,variables=[{name="gr\303\266\303\237e"},{name="größe",arg="1"}]"#);
    let names: Vec<_> = fields.list("variables").iter().map(|variable| variable.text("name")).collect();
    assert_eq!(names, [Some("größe"); 2]);
}

#[test]
fn lists_may_name_their_items_and_tuples_may_repeat_or_omit_names() {
    let stack = fields_of(r#"^done,stack=[frame={level="0",addr="0x10"},frame={level="1",addr="0x2f"}]"#);
    let addresses: Vec<_> = stack.list("stack").iter().map(|frame| frame.number("addr")).collect();
    assert_eq!(addresses, [Some(16), Some(47)]);
    let threads = fields_of(r#"^done,thread-ids={thread-id="1",thread-id="2"}"#);
    assert_eq!(threads.get("thread-ids").unwrap().number("thread-id"), Some(1));
    let locations = fields_of("=breakpoint-modified,bkpt={number=\"1\"},{number=\"1.1\"}\r\n");
    assert_eq!(locations.get("bkpt").unwrap().text("number"), Some("1"));
}

#[test]
fn what_is_not_mi_is_refused() {
    let deep = format!("^done,a={}", "[".repeat(100_000));
    for line in ["", "hello", "^", "^done,a", "^done,a=\"x", "^done,a=[\"x\"", "~\"\\777\"", "~\"a\"b", &deep] {
        assert_eq!(parse(line.as_bytes()), None, "{line:.40}");
    }
}

fn values() -> impl Strategy<Value = Value> {
    any::<String>().prop_map(Value::Text).prop_recursive(4, 24, 4, |inner| {
        let named = ("[a-z][a-z_-]{0,6}", inner.clone());
        prop_oneof![vec(inner, 0..4).prop_map(Value::List), vec(named, 0..4).prop_map(Value::Tuple)]
    })
}

/// As GDB writes it, with every unusual byte in octal.
fn written(value: &Value) -> String {
    let byte = |byte: u8| match byte {
        b'"' | b'\\' => format!("\\{}", byte as char),
        b' '..=b'~' => (byte as char).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    match value {
        Value::Text(text) => format!("\"{}\"", text.bytes().map(byte).collect::<String>()),
        Value::List(items) => format!("[{}]", items.iter().map(written).collect::<Vec<_>>().join(",")),
        Value::Tuple(fields) => {
            let fields: Vec<_> = fields.iter().map(|(name, value)| format!("{name}={}", written(value))).collect();
            format!("{{{}}}", fields.join(","))
        }
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::with_cases(128) })]

    #[test]
    fn any_answer_is_read_back(token: u64, value in values()) {
        let line = format!("{token}^done,x={}", written(&value));
        let fields = Value::Tuple(vec![("x".into(), value)]);
        prop_assert_eq!(parse(line.as_bytes()), Some(Record::Answer { token: Some(token), class: "done".into(), fields }));
    }

    #[test]
    fn an_answer_cut_short_inside_a_value_is_refused(value in values(), cut: prop::sample::Index) {
        let text = written(&value);
        let line = format!("^done,x={}", &text[..cut.index(text.len())]);
        prop_assert_eq!(parse(line.as_bytes()), None);
    }

    #[test]
    fn quoted_text_stays_one_line_and_one_argument(text in "(?s).{0,40}") {
        let quoted = quote(&text);
        prop_assert!(!quoted.contains(['\n', '\r']));
        prop_assert_eq!(parse(format!("~{quoted}").as_bytes()), Some(Record::Console(text)));
    }
}
