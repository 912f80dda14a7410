//! What must not leave in a pack, and what `--add` takes from a folder.

use serde_json::json;

use super::*;

const TOKEN: &str = "sk-Zq81\"hushXw93Lm";

fn pack_with_token(lab: &Lab, options: &str) -> Ran {
    Ran::of(carolfi(lab, "a/study", &format!("pack {options}")).env("API_TOKEN", TOKEN))
}

fn unpack(lab: &Lab) {
    shell(lab, "mkdir far; tar -xzf a/study/x.tar.gz -C far");
}

#[test]
fn records_that_quote_a_secret_are_redacted_and_count_the_same() {
    let lab = with_campaign();
    let part = crate::support::study::parts(&lab, "a/study/logs").remove(0);
    let lines = fs::read_to_string(part.runs()).unwrap();
    let mut runs = Vec::from_iter(lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    runs[0]["severity"]["first"] = json!(format!("line 1, byte 1: expected `ok`, found `bad {TOKEN}`"));
    runs[1]["severity"]["first"] = json!(format!("line 2, byte 1: expected `ok`, found `bad {}`", &TOKEN[..5]));
    (runs[1]["before"], runs[1]["after"]) = (json!(hex::encode(&TOKEN[8..16])), json!("00".repeat(8)));
    runs[1]["bits"] = json!([3, 5, 6, 8, 10]);
    fs::write(part.runs(), format!("{}\n{}\n", runs[0], runs[1])).unwrap();
    let words = [0, 8].map(|at| u32::from_le_bytes(TOKEN.as_bytes()[at..at + 4].try_into().unwrap()));
    let aside = json!({"reason": format!("it said {}", &TOKEN[3..14]), "faults": [{"point": format!("{words:?}")}]});
    fs::write(part.set_aside(), format!("{aside}\n{{\"torn {TOKEN}\n")).unwrap();
    lab.write(&format!("a/study/logs/{}", runs[0]["output"].as_str().unwrap()), &TOKEN[4..]);

    let said = pack_with_token(&lab, "-o x.tar.gz").exits(0).says("parts of 2 records in").says("set-aside.jsonl");
    said.says("it holds the value of a secret variable");
    unpack(&lab);
    assert_eq!(shell(&lab, &format!("grep -rl -e hush -e sk-Z -e {} far || true", hex::encode("hush"))), "");
    let aside = shell(&lab, "cat far/logs/_records/*/*/set-aside.jsonl");
    assert_eq!(aside, "{\"faults\":[{}],\"reason\":\"redacted\"}\nredacted\n");
    assert!(shell(&lab, "cat far/logs/_records/*/*/runs.jsonl").contains("line 2, byte 1: redacted"));
    for command in ["stats --format json", "stats --by bit --format json"] {
        assert_eq!(ran(&lab, "far", command).exits(0).stdout, ran(&lab, "a/study", command).exits(0).stdout);
    }
    ran(&lab, "far", "report -o report.html").exits(0);
    ran(&lab, "far", &format!("replay {}", runs[1]["id"])).says("approximate");
}

#[test]
fn piped_input_and_golds_are_listed_and_what_cannot_be_redacted_is_refused() {
    let lab = study();
    lab.script("a/study/start", "echo \"$SHOWN\"; exec ./settled /dev/stdin out/result");
    let options = "--set onlyVariables=salt --set onlyFunctions=mix -- ./start";
    shell(
        &lab,
        &format!(
            "cd a/study; echo 7 piped-hush | SHOWN=printed-hush '{CAROLFI}' run -i 1 {options}; echo added-hush > notes"
        ),
    );
    change_header(&lab, "a/study", |header| {
        let text = "line 1: expected `a`, found `clipped-hu`";
        header["sections"][0]["doubts"] = json!([{"kind": "failed-control", "text": text}]);
    });
    let pack = |value: &str, options: &str| {
        Ran::of(carolfi(&lab, "a/study", &format!("pack -o x.tar.gz --force {options}")).env("MY_TOKEN", value))
    };
    for (value, holder) in [
        ("piped-hush", "(piped input)"),
        ("printed-hush", "(gold outputs)"),
        ("clipped-hush", "header.json"),
        ("added-hush", "notes (added)"),
    ] {
        let refused = pack(value, "--add .").exits(2).says(holder).says("env -u MY_TOKEN");
        assert!(!refused.stderr.contains(value) && !lab.path("a/study/x.tar.gz").exists());
    }
    pack("added-hush", "--add . --add notes").exits(0).says("stdin-* (1 file)").says("piped input").says("gold-* (");
    pack(lab.path("a/study").to_str().unwrap(), "").exits(0);
}

#[test]
fn a_file_is_judged_by_the_links_that_lead_to_it() {
    let lab = study();
    shell(
        &lab,
        "cd a; mkdir -p home/dotfiles/aws; for name in home/dotfiles/netrc home/dotfiles/aws/config home/far prod; do echo hush > $name; done
         ln -s dotfiles/netrc home/.netrc; ln -s dotfiles/aws home/.aws; ln -s ../../far home/dotfiles/aws/more
         ln -s ../prod study/.env",
    );
    let script = "preExecScript = cat ~/.netrc ~/.aws/config ~/.aws/more .env > /dev/null";
    lab.write("a/study/a.conf", format!("{CONF}{script}\n"));
    Ran::of(carolfi(&lab, "a/study", "run -c a.conf -i 1").env("HOME", lab.path("a/home"))).exits(0);
    let said = ran(&lab, "a/study", "pack -o x.tar.gz").exits(0).stdout;
    assert_eq!(said.matches("may hold a secret").count(), 4, "{said}");
    unpack(&lab);
    assert_eq!(shell(&lab, "grep -rl hush far || true"), "");
    ran(&lab, "a/study", "pack -o x.tar.gz --force --add .env").exits(0);
    assert_eq!(shell(&lab, "tar -xzOf a/study/x.tar.gz | grep -ac hush"), "1\n");
}

#[test]
fn an_added_folder_comes_without_logs_secrets_and_the_archive_and_with_its_links() {
    let lab = with_campaign();
    shell(
        &lab,
        "cd a/study; cp -r logs older; mkdir -p src .git/objects; echo old > x.tar.gz
         for name in src/.env src/settings .git/config .git/objects/1; do echo hush > $name; done
         ln -s settings src/db.key; ln -s ../source.c src/l.c; ln -s /no/such src/broken",
    );
    let said = ran(&lab, "a/study", "pack --add . -o x.tar.gz --force").exits(0).stdout;
    for (name, why) in [
        ("/older ", "skips logs"),
        ("/x.tar.gz ", "the archive itself"),
        ("/src/.env ", "may hold a secret"),
        ("/src/settings ", "may hold a secret"),
        ("/.git ", "may hold a secret"),
        ("/src/broken ", "a link to what is not packed"),
        ("src/l.c ", "link"),
    ] {
        assert!(said.lines().any(|row| row.contains(name) && row.contains(why)), "{name}: {said}");
    }
    unpack(&lab);
    assert_eq!(shell(&lab, "cmp far/src/l.c a/study/source.c; ls -A far/src; grep -rl hush far || true"), "l.c\n");
    assert_replays(&lab, "far");
    ran(&lab, "a/study", "pack --add logs -o y.tar.gz").exits(2).says("only logs");
}
