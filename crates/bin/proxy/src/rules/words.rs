//! What hosts files and lists have in common.

/// Several times the largest lists that people download.
pub(super) const MAX_FILE_BYTES: u64 = 256 << 20;

/// The words before any comment. A spreadsheet's separators and quotes do as well as blanks.
pub(super) fn words(line: &str) -> impl Iterator<Item = &str> {
    let content = line.split('#').next().unwrap_or_default();
    content
        .split(|c: char| c.is_whitespace() || c == ',' || c == ';')
        .map(|word| word.trim_matches('"'))
        .filter(|word| !word.is_empty())
}
