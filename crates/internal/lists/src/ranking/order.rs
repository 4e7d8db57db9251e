//! What the numbers in a list mean: ranks, of which the least is best, or counts and scores, of which
//! the greatest is.
//!
//! The first row that applies decides.
//!
//! | if the numbers | they are taken for |
//! |---|---|
//! | stand under the heading `rank` or `position` | ranks, unless they are fractions in falling order |
//! | stand under `score`, `count`, `hits`, `queries`, `visits` or the like, or have fractions | scores |
//! | go up by one | ranks |
//! | are aligned as `uniq -c` prints them | counts |
//! | never fall | ranks |
//! | never rise | counts, unless they run from *n* down to 1 in a table's first column |
//! | are in no order | ranks; unless they are the numbers 1 to *n*, the log asks for a header |

/// How a row's number is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Style {
    /// Under a heading such as "rank".
    Rank,
    /// Under a heading such as "count".
    Score,
    /// Right-aligned, with a space before the name, as `uniq -c` prints it.
    Aligned,
    /// In the first cell.
    Leading,
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Meaning {
    #[default]
    Ranks,
    Scores,
    /// They could be either, and are taken for ranks.
    Unclear,
}

/// More than a list has lines.
const MAX_PLACES: usize = 1 << 27;

/// What the numbers have been like so far. It keeps none of them.
#[derive(Default)]
pub(super) struct Trend {
    /// That of the last number: a title comes first, and may have a number too.
    style: Option<Style>,
    /// Rows before the first name with a dot may be titles.
    has_begun: bool,
    last: Option<f64>,
    count: usize,
    has_risen: bool,
    has_fallen: bool,
    has_leapt: bool,
    has_other_than_ranks: bool,
    /// A bit for each whole number that has come, while none has come twice.
    places: Vec<u64>,
    has_other_than_places: bool,
    greatest: usize,
}

impl Trend {
    pub(super) fn push(&mut self, name: &str, number: Option<(f64, Style)>) {
        self.style = number.map(|(_, style)| style).or(self.style);
        self.has_begun |= name.contains('.');
        let Some((value, _)) = number.filter(|_| self.has_begun) else {
            return;
        };
        if let Some(last) = self.last.replace(value) {
            self.has_risen |= value > last;
            self.has_fallen |= value < last;
            self.has_leapt |= value != last + 1.0;
        }
        self.has_other_than_ranks |= value.fract() != 0.0 || value < 0.0;
        let place = value as usize;
        (self.count, self.greatest) = (self.count + 1, self.greatest.max(place));
        self.has_other_than_places |= !(1..MAX_PLACES).contains(&place);
        if !self.has_other_than_places {
            self.places.resize(self.greatest / 64 + 1, 0);
            let (word, bit) = (&mut self.places[place / 64], 1 << (place % 64));
            self.has_other_than_places = *word & bit != 0;
            *word |= bit;
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.style.is_none()
    }

    pub(super) fn meaning(&self) -> Meaning {
        let (rises, falls) = (!self.has_fallen, self.has_fallen && !self.has_risen);
        let are_places = !self.has_other_than_places && self.greatest == self.count;
        match self.style {
            None => Meaning::Ranks,
            Some(Style::Rank) if !self.has_other_than_ranks || !falls => Meaning::Ranks,
            Some(Style::Score) => Meaning::Scores,
            _ if self.has_other_than_ranks => Meaning::Scores,
            _ if !self.has_leapt => Meaning::Ranks,
            Some(Style::Aligned) => Meaning::Scores,
            _ if rises => Meaning::Ranks,
            style if (style == Some(Style::Leading) || !falls) && are_places => Meaning::Ranks,
            _ if falls => Meaning::Scores,
            _ => Meaning::Unclear,
        }
    }
}
