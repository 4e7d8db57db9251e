//! What the numbers in a list mean: ranks, of which the least is best, or counts and scores, of which
//! the greatest is.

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

/// Each row's number, or NaN if it has none.
#[derive(Default)]
pub(super) struct Numbers {
    values: Vec<f64>,
    /// That of the last number: a title comes first, and may have a number too.
    style: Option<Style>,
    /// Rows before the first name with a dot, which may be titles.
    doubtful: usize,
}

impl Numbers {
    pub(super) fn push(&mut self, name: &str, number: Option<(f64, Style)>) {
        if self.doubtful == self.values.len() && !name.contains('.') {
            self.doubtful += 1;
        }
        self.values
            .push(number.map_or(f64::NAN, |(value, _)| value));
        self.style = number.map(|(_, style)| style).or(self.style);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.style.is_none()
    }

    /// Each row's rank.
    pub(super) fn into_ranks(self) -> (Vec<u32>, Meaning) {
        let (meaning, values) = (self.meaning(), self.values);
        if meaning != Meaning::Scores {
            let rank =
                |(value, place): (&f64, u32)| if value.is_nan() { place } else { *value as u32 };
            return (values.iter().zip(1..).map(rank).collect(), meaning);
        }
        // Equals keep the file's order, and rows with no score come last.
        let score = |row: &u32| values[*row as usize].max(f64::MIN);
        let mut rows = Vec::from_iter(0..values.len() as u32);
        rows.sort_by(|a, b| score(b).total_cmp(&score(a)));
        let mut ranks = vec![0; rows.len()];
        rows.into_iter()
            .zip(1..)
            .for_each(|(row, rank)| ranks[row as usize] = rank);
        (ranks, meaning)
    }

    fn meaning(&self) -> Meaning {
        let values = self.values[self.doubtful..].iter().copied();
        let values = values.filter(|value| !value.is_nan());
        let rises = values.clone().is_sorted();
        let falls = values.clone().rev().is_sorted() && !rises;
        let counts_off = values.clone().is_sorted_by(|a, b| a + 1.0 == *b);
        let could_be_ranks = values.clone().all(|it| it.fract() == 0.0 && it >= 0.0);
        match self.style {
            None => Meaning::Ranks,
            Some(Style::Rank) if could_be_ranks || !falls => Meaning::Ranks,
            Some(Style::Score) => Meaning::Scores,
            _ if !could_be_ranks => Meaning::Scores,
            _ if counts_off => Meaning::Ranks,
            Some(Style::Aligned) => Meaning::Scores,
            _ if rises => Meaning::Ranks,
            style if (style == Some(Style::Leading) || !falls) && are_places(values) => {
                Meaning::Ranks
            }
            _ if falls => Meaning::Scores,
            _ => Meaning::Unclear,
        }
    }
}

/// Whether the *n* numbers are 1 to *n*, in any order.
fn are_places(mut values: impl Iterator<Item = f64> + Clone) -> bool {
    let mut seen = vec![false; values.clone().count()];
    values.all(|value| {
        let place = seen.get_mut((value as usize).wrapping_sub(1));
        place.is_some_and(|seen| !std::mem::replace(seen, true))
    })
}
