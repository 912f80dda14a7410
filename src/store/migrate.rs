//! Brings a header of an earlier format up to date. Records have only gained fields.

use serde_json::{Value, json};

use crate::doubt::Doubt;

/// Format 1 judged one output, knew one `detectExitCode`, and stored less of what weakens a result.
pub fn from_format_1(header: &mut Value) {
    for section in header["sections"].as_array_mut().into_iter().flatten().filter(|section| section.is_object()) {
        let Some(settings) = section["settings"].as_object_mut() else { continue };
        let [file, code] = ["output_file", "detect_exit_code"].map(|key| settings.remove(key).filter(|v| !v.is_null()));
        let redirect = settings.get("launch").and_then(|launch| launch["stdout"].as_object()?.values().next());
        // `> FILE` made FILE the `outputFile`.
        let file = file.filter(|file| Some(file) != redirect);
        settings.insert("outputs".into(), json!(file.as_slice()));
        settings.insert("detect_exit_codes".into(), json!(code.as_slice()));
        section["doubts"] = json!(doubts_of_format_1(section, file.is_none()));
        section["golds"] = json!([{"output": file.unwrap_or(json!("-")), "sha256": section["gold_sha256"]}]);
        if !section["doubt"].is_null() {
            section["counted_until"] = json!(0);
        }
    }
}

fn doubts_of_format_1(section: &Value, judged_stdout: bool) -> Vec<Doubt> {
    let notes = || section["notes"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let noted = |start| notes().any(|note| note.starts_with(start));
    let reused_watches = noted("checkpoints: on")
        && noted("early verdicts: on")
        && section["settings"]["population"]["site"] == "variable";
    [
        (
            judged_stdout && noted("discarded after each run"),
            "an earlier carolfi judged only standard output, though the program writes files; run the campaign again",
        ),
        (
            reused_watches,
            "an earlier carolfi called some faults masked on the evidence of other runs, which can hide SDCs; run the \
             campaign again",
        ),
    ]
    .into_iter()
    .filter(|(applies, _)| *applies)
    .map(|(_, text)| Doubt::new("earlier-version", text))
    .collect()
}
