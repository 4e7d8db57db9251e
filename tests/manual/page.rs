//! A page of the manual, as prose and blocks of code.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

const FENCE: &str = "```";

pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub(crate) struct Page {
    /// From the project's root.
    pub(crate) path: PathBuf,
    /// All that is outside the blocks.
    pub(crate) prose: String,
    pub(crate) blocks: Vec<Block>,
}

pub(crate) struct Block {
    /// The page and the line.
    pub(crate) place: String,
    pub(crate) language: String,
    /// The words after the language.
    pub(crate) marks: Vec<String>,
    pub(crate) text: String,
}

impl Page {
    /// Every page in the project's root and in `docs`.
    pub(crate) fn all() -> Result<Vec<Self>> {
        let mut paths = Vec::new();
        for folder in ["", "docs"].map(Path::new) {
            for entry in root().join(folder).read_dir()? {
                paths.push(folder.join(entry?.file_name()));
            }
        }
        paths.retain(|path| path.extension().is_some_and(|it| it == "md"));
        paths.sort();
        paths.iter().map(Self::read).collect()
    }

    /// All but the changelog, which also names what is gone.
    pub(crate) fn current() -> Result<Vec<Self>> {
        let mut pages = Self::all()?;
        pages.retain(|page| !page.path.ends_with("CHANGELOG.md"));
        Ok(pages)
    }

    pub(crate) fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::parse(path, &std::fs::read_to_string(root().join(path))?)
    }

    pub(crate) fn parse(path: impl Into<PathBuf>, text: &str) -> Result<Self> {
        let (path, mut prose, mut blocks) = (path.into(), String::new(), Vec::new());
        let mut open: Option<(usize, Block)> = None;
        for (line, number) in text.lines().zip(1..) {
            match (&mut open, line.trim_start().strip_prefix(FENCE)) {
                (None, None) => prose.extend([line, "\n"]),
                (None, Some(label)) => {
                    let mut words = label.split_whitespace().map(String::from);
                    let block = Block {
                        place: format!("{}:{number}", path.display()),
                        language: words.next().unwrap_or_default(),
                        marks: words.collect(),
                        text: String::new(),
                    };
                    open = Some((line.len() - line.trim_start().len(), block));
                }
                (Some((indent, block)), None) => {
                    block.text.extend([line.get(*indent..).unwrap_or(""), "\n"]);
                }
                (Some(_), Some(_)) => blocks.extend(open.take().map(|(_, block)| block)),
            }
        }
        ensure!(open.is_none(), "{}: a block has no end", path.display());
        Ok(Self {
            path,
            prose,
            blocks,
        })
    }

    /// What stands between backticks in the prose.
    pub(crate) fn spans(&self) -> impl Iterator<Item = &str> {
        self.prose.split('`').skip(1).step_by(2)
    }

    /// The target of every link and image.
    pub(crate) fn links(&self) -> impl Iterator<Item = &str> {
        let starts = self.prose.split("](").skip(1);
        starts.filter_map(|rest| rest.split([')', ' ']).next())
    }

    /// The anchor that GitHub gives each heading.
    pub(crate) fn anchors(&self) -> impl Iterator<Item = String> {
        let headings = self.prose.lines().filter(|line| line.starts_with('#'));
        headings.map(|heading| {
            let words = heading.trim_start_matches('#').trim().to_lowercase();
            let kept = |it: &char| it.is_alphanumeric() || "-_".contains(*it);
            words.replace(' ', "-").chars().filter(kept).collect()
        })
    }
}

impl Block {
    pub(crate) fn is_shell(&self) -> bool {
        ["sh", "console"].contains(&self.language.as_str())
    }

    pub(crate) fn has(&self, mark: &str) -> bool {
        self.marks.iter().any(|it| it == mark)
    }

    /// The file that it is written to, and whether it goes after what that holds.
    pub(crate) fn file(&self) -> Option<(&str, bool)> {
        match self.marks.first()?.split_once('=')? {
            ("file", path) => Some((path, false)),
            ("append", path) => Some((path, true)),
            _ => None,
        }
    }

    /// Whether it is a step for the page's walk.
    pub(crate) fn is_step(&self) -> bool {
        self.file().is_some() || (self.is_shell() && self.has("run"))
    }
}
