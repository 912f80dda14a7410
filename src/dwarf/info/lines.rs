//! A unit's line table.

use std::{collections::HashSet, ops::Range, path::PathBuf, sync::OnceLock};

use gimli::{DebugLineOffset, Dwarf, FileEntry, LineProgramHeader};

use crate::dwarf::elf::{
    file::File,
    sections::{Reader, as_path},
};

#[derive(Clone, Copy)]
pub struct LineProgram {
    pub dwarf: &'static Dwarf<Reader>,
    pub offset: DebugLineOffset,
    /// Where the compiler ran.
    pub folder: Option<Reader>,
    pub unit_name: Option<Reader>,
    pub address_size: u8,
}

pub struct Lines {
    file: &'static File,
    program: Option<LineProgram>,
    pub files: Vec<Option<SourceFile>>,
    rows: OnceLock<Rows>,
}

#[derive(Default)]
struct Rows {
    by_address: Vec<Row>,
    /// Those of functions that a linker has folded into an earlier one.
    folded: Vec<Row>,
}

pub struct SourceFile {
    /// As it was given to the compiler, which is how GDB shows it.
    pub name: String,
    pub path: PathBuf,
}

#[derive(Clone, Copy)]
pub struct Row {
    pub address: u64,
    pub file: u32,
    /// 0 after the end of a run of code.
    pub line: u32,
    pub is_statement: bool,
    pub ends_prologue: bool,
}

impl LineProgram {
    fn open(&self) -> Option<gimli::IncompleteLineProgram<Reader>> {
        self.dwarf.debug_line.program(self.offset, self.address_size, self.folder, self.unit_name).ok()
    }

    fn file(&self, header: &LineProgramHeader<Reader>, entry: &FileEntry<Reader>) -> Option<SourceFile> {
        let path = |value| Some(as_path(self.dwarf.attr_line_string(value).ok()?.slice()));
        let folder = entry.directory(header).filter(|_| entry.directory_index() != 0).and_then(path);
        let name = folder.unwrap_or(as_path(b"")).join(path(entry.path_name())?);
        let compiled_in = as_path(self.folder.unwrap_or_default().slice());
        let path = compiled_in.join(&name);
        let unit_name = as_path(self.unit_name.unwrap_or_default().slice());
        let name = if path == compiled_in.join(unit_name) { unit_name } else { &name };
        Some(SourceFile { name: name.to_string_lossy().into_owned(), path })
    }

    fn files(&self) -> Option<Vec<Option<SourceFile>>> {
        let program = self.open()?;
        let header = program.header();
        let indexes = 0..=header.file_names().len() as u64;
        Some(indexes.map(|index| self.file(header, header.file(index)?)).collect())
    }

    fn rows(&self, file: &File) -> Option<Rows> {
        let mut program = self.open()?.rows();
        let mut rows = Rows::default();
        let mut starts = HashSet::new();
        let mut run = Vec::<Row>::new();
        while let Ok(Some((_, row))) = program.next_row() {
            let line = row.line().and_then(|line| u32::try_from(line.get()).ok()).filter(|_| !row.end_sequence());
            let parsed = Row {
                address: row.address(),
                file: row.file_index() as u32,
                line: line.unwrap_or(0),
                is_statement: row.is_stmt(),
                ends_prologue: row.prologue_end(),
            };
            if row.end_sequence() {
                run.retain(|row| row.address < parsed.address);
                if let Some(first) = run.first().filter(|first| file.holds_code(first.address)) {
                    let list = if starts.insert(first.address) { &mut rows.by_address } else { &mut rows.folded };
                    list.extend(run.iter().chain([&parsed]));
                }
                run.clear();
            } else if line.is_some() {
                run.push(parsed);
            } else if let Some(&last) = run.last().filter(|_| parsed.ends_prologue) {
                // Code of no line counts as the line before it, as in GDB.
                run.push(Row { line: last.line, file: last.file, is_statement: false, ..parsed });
            }
        }
        rows.by_address.sort_by_key(|row: &Row| (row.address, row.line != 0));
        Some(rows)
    }
}

impl Lines {
    pub fn new(file: &'static File, program: Option<LineProgram>) -> Self {
        Self {
            file,
            program,
            files: program.and_then(|program| program.files()).unwrap_or_default(),
            rows: OnceLock::new(),
        }
    }

    pub fn file(&self, index: u64) -> Option<&SourceFile> {
        self.files.get(usize::try_from(index).ok()?)?.as_ref()
    }

    /// By address.
    pub fn rows(&self) -> &[Row] {
        &self.parsed().by_address
    }

    /// Also those of code that another function's rows describe as well.
    pub fn all_rows(&self) -> impl Iterator<Item = &Row> {
        self.rows().iter().chain(&self.parsed().folded)
    }

    fn parsed(&self) -> &Rows {
        self.rows.get_or_init(|| self.program.and_then(|program| program.rows(self.file)).unwrap_or_default())
    }

    pub fn rows_in(&self, code: &Range<u64>) -> impl Iterator<Item = &Row> {
        let rows = self.rows();
        let end = code.end;
        let from_start = &rows[rows.partition_point(|row| row.address < code.start)..];
        from_start.iter().take_while(move |row| row.address < end).filter(|row| row.line != 0)
    }

    pub fn source_at(&self, address: u64) -> Option<(&str, u32)> {
        let rows = self.rows();
        let before = &rows[..rows.partition_point(|row| row.address <= address)];
        let last = before.last().filter(|row| row.line != 0)?;
        let mut same_address = before.iter().rev().take_while(|row| row.address == last.address && row.line != 0);
        let row = same_address.find(|row| row.is_statement).unwrap_or(last);
        Some((&self.file(row.file.into())?.name, row.line))
    }
}
