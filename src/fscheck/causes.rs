//! Folds failures into findings: one for each likely cause.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::RegexSet;
use serde::Serialize;

use super::{
    check::{FINISHES, TIMED_OUT},
    options::Suite,
};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Failure {
    pub suite: Suite,
    pub step: String,
    pub check: String,
    pub detail: String,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub cause: String,
    pub title: String,
    pub failures: Vec<Failure>,
}

struct Cause {
    name: &'static str,
    title: &'static str,
    /// The cause explains nothing unless one of these checks of the probe failed. Empty if it needs no probe.
    probes: &'static [&'static str],
    /// Matches `STEP CHECK: DETAIL` of the failures that would follow from it.
    signs: &'static str,
}

const fn cause(name: &'static str, title: &'static str, probes: &'static [&'static str], signs: &'static str) -> Cause {
    Cause { name, title, probes, signs }
}

/// The first that fits wins, so the grave and the specific come first. Rows that share a name share the first title.
#[rustfmt::skip]
const CAUSES: &[Cause] = &[
    cause("wrong-data", "Data read back is not what was written", &[], r"wrong data: "),
    cause("allocation", "Sparse files, fallocate or hole punching are missing", &["sparse-files"], r"interact_2gb"),
    cause("no-space", "The file system ran out of space", &[], r"ENOSPC|No space left|EDQUOT|quota exceeded"),
    cause("disconnected", "The mount lost its daemon or server", &[], r"ENOTCONN|not connected|ECONNABORTED|connection abort"),
    cause("special-files", "FIFOs, sockets or device nodes cannot be made", &["fifos"], r"::fifo: | mkfifo::| mknod::|fifo\w*: "),
    cause("special-files", "", &["sockets"], r"socket\w*: "),
    cause("special-files", "", &["device-nodes"], r"::(block|char): | mknod::"),
    cause("symbolic-links", "Symbolic links do not work", &["symbolic-links"], r"symlink|eloop|nofollow|symbolic link"),
    cause("hard-links", "Hard links do not work", &["hard-links"], r"[ -]link(::|:| )|multiply_linked|hard link|[ _]nlink|preserve_metadata"),
    cause("xattrs", "Extended attributes (xattrs) do not work", &["xattrs"], r"xattr"),
    cause("other-users", "Other users have no access", &["other-users"], r"^pjdfstest .*EACCES"),
    cause("chmod", "chmod does not set the permission bits", &["chmod"], r" chmod::|permission|perm\b|eacces|sticky|etxtbsy|EACCES|unchanged_ctime_failed|^tar .*modes"),
    cause("permissions", "Permission bits are not enforced", &["permissions"], r"permission|perm\b|eacces|sticky"),
    cause("chown", "Owners cannot be changed", &["chown"], r" chown::|uid|gid|owner|sticky|perm\b"),
    cause("timestamps", "Timestamps are coarse or not updated", &["timestamp-granularity", "change-times"], r"^pjdfstest (\S*time|.*Timestamps)"),
    cause("timestamps", "", &["set-mtime-alone"], r" utimensat::|^tar .*times differ"),
    cause("stale-attributes", "stat shows cached, stale attributes", &["fresh-attributes"], r"^pjdfstest (\S*(time|link|metadata)|.*Timestamps)|changed as we read"),
    cause("locks", "Locks do not work", &["flock", "range-locks"], r"lockf|^sqlite "),
    cause("rename", "rename does not replace as POSIX says", &["rename-over-file", "rename-over-folder"], r"rename"),
    cause("rename-flags", "renameat2 lacks RENAME_NOREPLACE or RENAME_EXCHANGE", &["rename-noreplace", "rename-exchange"], r"renameat2"),
    cause("unlink-while-open", "A file that is unlinked while open misbehaves", &["unlink-while-open"], r"open_file_not_freed|fuse_hidden|\.nfs"),
    cause("allocation", "", &["fallocate", "punch-hole"], r"fallocate|^fsx-holes "),
    cause("names", "Names are restricted in case, length or characters", &["letter-case", "name-length", "name-characters"], r"enametoolong|ENAMETOOLONG"),
    cause("fsync", "fsync fails on a file or a directory", &["fsync-file", "fsync-directory"], r"fsync"),
];

static SIGNS: LazyLock<RegexSet> =
    LazyLock::new(|| RegexSet::new(CAUSES.iter().map(|cause| cause.signs)).expect("valid patterns"));

/// `lacking` names the checks of the probe that failed on the same side. Every failure ends up in exactly one finding.
pub fn group(failures: Vec<Failure>, lacking: &[&str]) -> Vec<Finding> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for failure in failures {
        groups.entry(explain(&failure, lacking)).or_default().push(failure);
    }
    let findings = groups.into_iter().map(|((cause, title), failures)| Finding { cause, title, failures });
    let mut findings: Vec<_> = findings.collect();
    let is_grave = |finding: &Finding| ["wrong-data", "timed-out", "disconnected"].contains(&finding.cause.as_str());
    findings.sort_by_key(|finding| std::cmp::Reverse((is_grave(finding), finding.failures.len())));
    findings
}

/// The name and title of a failure's finding.
fn explain(Failure { suite, step, check, detail }: &Failure, lacking: &[&str]) -> (String, String) {
    if check == FINISHES && detail.starts_with(TIMED_OUT) {
        return ("timed-out".to_owned(), "Steps timed out: the mount hangs, or is too slow for --timeout".to_owned());
    }
    let matches = SIGNS.matches(&format!("{step} {check}: {detail}"));
    let fits = |&(index, cause): &(usize, &Cause)| match cause.probes {
        [] => matches.matched(index),
        probes if *suite == Suite::Probe => probes.contains(&check.as_str()),
        probes => matches.matched(index) && probes.iter().any(|probe| lacking.contains(probe)),
    };
    let name = CAUSES.iter().enumerate().find(fits).map(|(_, cause)| cause.name);
    match (CAUSES.iter().find(|cause| Some(cause.name) == name), check.split_once("::")) {
        (Some(cause), _) => (cause.name.to_owned(), cause.title.to_owned()),
        (None, Some((group, _))) => (format!("{suite}-{group}"), format!("{group} departs from POSIX, cause unknown")),
        (None, None) => (suite.to_string(), format!("{suite} fails, cause unknown")),
    }
}
