//! One bit of two types is never one group.

use serde_json::{Value, json};

use crate::support::{
    Lab,
    made_up::MadeUp,
    stats::{groups, stats},
};

fn fault(variable: &str, value_type: &str) -> Value {
    json!({"variable": variable, "value_type": value_type, "bits": [30]})
}

#[test]
fn bits_are_split_by_type_only_where_types_differ() {
    let lab = Lab::new();
    let floats = MadeUp::new('a', "net", "exposed")
        .with(3, "sdc", fault("w", "float32"))
        .with(1, "sdc", fault("b", "const float32"))
        .with(1, "failed", json!({}));
    floats.write(&lab, "one");
    assert_eq!(groups(&lab, "one --by bit"), ["30=4", "(none)=1"]);
    let group = stats(&lab, "one --by bit")["groups"][0].take();
    assert_eq!([&group["keys"], &group["type"]], [&json!({"bit": 30}), &json!("float32")]);
    lab.carolfi("stats one --by bit --format csv").exits(0).says(",bit,type\n").says(",30,float32\n");

    floats.with(2, "masked", fault("n", "int32")).write(&lab, "two");
    assert_eq!(groups(&lab, "two --by bit"), ["float32 / 30=4", "int32 / 30=2", "(none) / (none)=1"]);
    assert_eq!(stats(&lab, "two --by bit")["groups"][1]["keys"], json!({"type": "int32", "bit": 30}));
    assert_eq!(groups(&lab, "two --by variable,bit"), ["w / 30=3", "b / 30=1", "n / 30=2", "(none) / (none)=1"]);
    assert_eq!(groups(&lab, "two --by type"), ["float32=4", "int32=2", "(none)=1"]);
}
