//! The members of a struct, class or union, read from GDB's `ptype /o`.
//!
//! MI's variable objects would give names too, but not in their order, and not the widths of bit-fields.

use std::sync::LazyLock;

use regex::Regex;

use crate::dwarf::without_templates;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Member {
    /// By the name of its type.
    Base(String),
    /// The pointer to the virtual functions, which `ptype` hides.
    Table(String),
    Field {
        name: String,
        bits: Option<u32>,
    },
    Anonymous(Vec<Member>),
}

/// The name in a declarator such as `(*name)(int)` or `(Class::*name)[3]`, else the last one before any brackets.
static NAME: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"\([\w:]*[*&](?:[\s*&(]|const\b|volatile\b|restrict\b)*([\w$]+)\s*[\[)]|([\w$]+)\s*(?:\[[^\]]*\])*(?: __attribute__.*)?$").ok()
});

/// The type's name, and its members with its base classes first. `pointer_bytes` is the target's.
pub fn members(ptype: &str, pointer_bytes: u64) -> (String, Vec<Member>) {
    let mut lines = ptype.lines();
    let header = lines.find_map(|line| line.split_once("type = ")).map_or("", |(_, header)| header);
    let header = header.trim_end_matches(['{', ' ']);
    let keywords = ["const ", "volatile ", "struct ", "class ", "union "];
    let header = keywords.iter().fold(header, |header, keyword| header.trim_start_matches(keyword));
    let (name, bases) = header.split_once(" : ").unwrap_or((header, ""));
    let base = |text: &str| {
        let words = ["public ", "protected ", "private ", "virtual "];
        Member::Base(words.iter().fold(text.trim(), |text, word| text.trim_start_matches(word)).to_owned())
    };
    let mut members: Vec<_> = split_outside_brackets(bases).into_iter().map(base).collect();
    let start = lines.clone().find_map(|line| {
        let comment = line.trim().strip_prefix("/*")?;
        let size =
            || comment.trim().strip_prefix("total size (bytes):")?.trim_end_matches(['*', '/']).trim().parse().ok();
        comment.split_once('|').and_then(|(offset, _)| offset.split(':').next()?.trim().parse().ok()).or_else(size)
    });
    let is_union = ptype.lines().next().is_some_and(|line| line.contains("= union "));
    if members.is_empty() && !is_union && start.is_some_and(|offset: u64| offset >= pointer_bytes) {
        let short = name.split('<').next().and_then(|name| name.rsplit("::").next()).unwrap_or(name);
        members.push(Member::Table(format!("_vptr.{short}")));
    }
    members.extend(fields(&mut lines).0);
    (name.to_owned(), members)
}

/// Up to the closing brace, and what follows that.
fn fields<'a>(lines: &mut impl Iterator<Item = &'a str>) -> (Vec<Member>, &'a str) {
    let mut members = vec![];
    while let Some(line) = lines.next().map(str::trim) {
        if let Some(rest) = line.strip_prefix('}') {
            return (members, rest);
        }
        // Only what takes up room has a size in front.
        let sized = line.strip_prefix("/*").and_then(|line| line.split_once("*/")).map(|(_, text)| text.trim());
        if line.ends_with('{') {
            let (inner, declarator) = fields(lines);
            members.extend(sized.map(|_| field(declarator).unwrap_or(Member::Anonymous(inner))));
        } else {
            members.extend(sized.filter(|text| !text.starts_with("static ")).and_then(field));
        }
    }
    (members, "")
}

fn field(declaration: &str) -> Option<Member> {
    let text = declaration.strip_suffix(';')?;
    let width = text.rsplit_once(" : ").and_then(|(text, bits)| Some((text, bits.parse().ok()?)));
    let text = without_templates(width.map_or(text, |(text, _)| text));
    let name = NAME.as_ref()?.captures(&text)?.iter().skip(1).flatten().next()?.as_str().to_owned();
    Some(Member::Field { name, bits: width.map(|(_, bits)| bits) })
}

/// At the commas of a list of types.
pub fn split_outside_brackets(list: &str) -> Vec<&str> {
    let mut depth = 0;
    let mut previous = ' ';
    let items = list.split(|c| {
        depth += i32::from("<([".contains(c)) - i32::from(">)]".contains(c) && !(previous == '-' && c == '>'));
        previous = c;
        c == ',' && depth == 0
    });
    items.filter(|item| !item.trim().is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_come_in_order_with_their_widths() {
        let ptype = "/* offset | size */  type = struct D : public B<int, char>, private virtual E {
              private:
            /* 12 | 8 */ std::function<void (*(int))(long)> call;
                static int shared;
            /* 16 | 4 */ union {
            /*      4 */     int u;

                             /* total size (bytes):    4 */
                         };
            /* 20 | 4 */ struct {
            /* 20 | 4 */     int q;
                         } größe;
            /* 24: 0 | 4 */ unsigned int flag : 3;
            /* XXX  3-byte hole */
            /* 32 | 8 */ int (*(*table)[3])(void *other);
            /* 40 | 8 */ const char *names[2][4];
            }";
        let field = |name: &str, bits| Member::Field { name: name.to_owned(), bits };
        let expected = vec![
            Member::Base("B<int, char>".into()),
            Member::Base("E".into()),
            field("call", None),
            Member::Anonymous(vec![field("u", None)]),
            field("größe", None),
            field("flag", Some(3)),
            field("table", None),
            field("names", None),
        ];
        assert_eq!(members(ptype, 8), ("D".to_owned(), expected));
    }
}
