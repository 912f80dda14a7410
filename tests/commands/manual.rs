//! The command line describes itself.

use crate::support::Lab;

#[test]
fn every_command_has_an_example_a_man_page_and_completions() {
    let lab = Lab::new();
    let help = lab.carolfi("--help").exits(0).says("Examples:").stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let named = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let commands: Vec<_> = named.filter(|name| *name != "help").collect();
    assert!(commands.contains(&"run") && commands.contains(&"fscheck"), "{commands:?}");
    lab.carolfi("man pages").exits(0);
    let completions = lab.carolfi("completions zsh").exits(0).stdout;
    for command in commands {
        lab.carolfi(&format!("{command} --help")).exits(0).says("Example").says(&format!("\n  carolfi {command}"));
        assert!(lab.read(&format!("pages/carolfi-{command}.1")).contains(".SH"));
        assert!(completions.contains(&format!("({command})")), "{command}");
    }
}
