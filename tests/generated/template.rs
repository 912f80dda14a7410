//! Expands the directives in a fragment, which look like calls of C macros.

use rand::{RngExt, rngs::ChaCha8Rng};

/// Makes the random choices. `PICKS` draws the same whatever `most_picks` is, so a lower one changes nothing else.
pub fn choose(text: &str, rng: &mut ChaCha8Rng, most_picks: usize) -> String {
    replace(text, &["PICK", "PICKS", "BETWEEN", "RANDOM"], |name, arguments| {
        let number = |index: usize| arguments[index].parse::<usize>().unwrap();
        let mut pick = |options: &[&str]| choose(options[rng.random_range(0..options.len())], rng, most_picks);
        match name {
            "PICK" => pick(arguments),
            "PICKS" => {
                let picks: Vec<_> = (0..number(0)).map(|_| pick(&arguments[1..])).collect();
                picks[..picks.len().min(most_picks)].join("\n    ")
            }
            "BETWEEN" => rng.random_range(number(0)..=number(1)).to_string(),
            _ => format!("{:#x}ul", rng.random::<u64>()),
        }
    })
}

/// Replaces each outermost call of one of `names`, from left to right.
pub fn replace(text: &str, names: &[&str], mut expand: impl FnMut(&str, &[&str]) -> String) -> String {
    let mut result = String::new();
    let mut copied = 0;
    for (open, _) in text.match_indices('(') {
        let start = text[..open].trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len();
        if start >= copied && names.contains(&&text[start..open]) {
            let (arguments, length) = arguments(&text[open + 1..]);
            result += &text[copied..start];
            result += &expand(&text[start..open], &arguments);
            copied = open + 1 + length;
        }
    }
    result + &text[copied..]
}

/// `text` follows an opening parenthesis. Gives the arguments, and their length with the closing one.
fn arguments(text: &str) -> (Vec<&str>, usize) {
    let mut found = vec![];
    let mut start = 0;
    let mut depth = 0;
    let mut in_string = false;
    for (index, character) in text.char_indices() {
        match character {
            '"' => in_string = !in_string,
            _ if in_string => {}
            ',' | ')' if depth == 0 => {
                found.push(text[start..index].trim());
                start = index + 1;
                if character == ')' {
                    return (found, start);
                }
            }
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            _ => {}
        }
    }
    panic!("a directive is not closed: {text}")
}

#[test]
fn arguments_end_only_at_the_outermost_commas() {
    let text = r#"A(f(1, 2), "x,)", {3, 4}, ) BA(5) A(A(6))"#;
    let replaced = replace(text, &["A"], |_, arguments| arguments.join("|"));
    assert_eq!(replaced, r#"f(1, 2)|"x,)"|{3, 4}| BA(5) A(6)"#);
}

#[test]
fn fewer_picks_leave_the_other_choices_alone() {
    use rand::SeedableRng;
    let words = |most_picks| {
        let text = choose("PICKS(3, RANDOM(), BETWEEN(1, 99)) RANDOM()", &mut ChaCha8Rng::seed_from_u64(1), most_picks);
        text.split_whitespace().map(str::to_owned).collect::<Vec<_>>()
    };
    let all = words(3);
    assert_eq!(words(1), [all[0].as_str(), all[3].as_str()]);
}
