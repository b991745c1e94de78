//! Makes cases: a few edits to a sample's tree, and now and then a slip in its text.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::corpus::{Corpus, Sample, Site, below, top_of};
use super::readers::PLANTED_SECRET;
use super::tree::{Syntax, Tree};

const MONSTER_BYTES: usize = 500_000;
const LARGEST_SAMPLE_BYTES: usize = 16_000;

#[rustfmt::skip]
const NUMBERS: &[&str] = &[
    "0", "1", "2", "3", "-1", "7", "30", "31", "32", "64", "100", "127", "128", "255", "256", "5000", "65535", "65536",
    "2147483648", "4294967295", "4294967296", "9223372036854775807", "18446744073709551615", "18446744073709551616",
];
#[rustfmt::skip]
const TEXTS: &[&str] = &[
    "", " ", "a", "cp", "general", "auto", "delete", "<<", "$patch", "*", "a.b", "a: b", "a\nb\n", "\ta", "é", "🦀", "\u{85}",
    "\u{a0}", "\u{2028}", "\u{feff}", "\0", "${a}", "%{", "0.0.0.0", "255.255.255.255", "0.0.0.0/0", "10.0.0.0/8",
    "10.0.1.0/30", "10.0.0.1/32", "255.255.255.0/24", "10.0.0.1-10.255.255.254", "::", "::/0", "fd00::/8", "fd00::/64",
    "fd00::1/128", "ffff::/16", "v1.12.0", "1.13.9", "1.14.0-alpha.1", "1.35.2", "100%", "1-65535", "99999999999h", "16EiB",
    "1e30GB", "2cpu-4gb", "https://[::1]:6443", "https://a:99999", "a=b:NoSchedule", PLANTED_SECRET,
];
const WORDS: &[&str] =
    &["null", "true", "false", "yes", "0644", "0x1F", "1_0", "1.0", "1e400", ".nan", "2001-01-01", "a.b"];
const SLIPS: &[&str] =
    &["", "\n", "\r", "\t", "\"", "\\", ":", ",", "[", "}", "#", "&a ", "*a", "!", "---\n", "é", "${", "<<A\n"];

pub struct Mutator<'a> {
    corpus: &'a Corpus,
    /// The corpus's, and the cases that were accepted.
    samples: Vec<Sample>,
    random: StdRng,
}

impl<'a> Mutator<'a> {
    pub fn new(corpus: &'a Corpus, seed: u64) -> Self {
        Self { corpus, samples: corpus.samples.clone(), random: StdRng::seed_from_u64(seed) }
    }

    /// Many edits at once nearly always make a mistake, so files get unusual by one accepted step after another.
    pub fn build_on(&mut self, sample: Sample) {
        if sample.text().len() <= LARGEST_SAMPLE_BYTES {
            self.samples.push(sample);
        }
    }

    pub fn case(&mut self) -> (String, Sample) {
        let mut sample = self.samples[self.random.random_range(0..self.samples.len())].clone();
        for _ in 0..self.random.random_range(1..=2) {
            if let Some(document) = self.one_of(&mut sample.documents) {
                let site = top_of(document);
                self.descend(document, &site);
            }
        }
        let mut text = sample.text();
        if self.random.random_ratio(1, 10) {
            let start = text.floor_char_boundary(self.random.random_range(0..=text.len()));
            let end = text.floor_char_boundary(start + self.random.random_range(0..4));
            text.replace_range(start..end, self.pick(SLIPS));
        }
        (text, sample)
    }

    fn descend(&mut self, tree: &mut Tree, site: &Site) {
        let child = match tree {
            _ if self.random.random_ratio(1, 3) => None,
            Tree::List(items) => self.one_of(items).map(|item| (item, site.clone())),
            Tree::Map(entries) => self.one_of(entries).map(|(key, value)| (value, below(site, key))),
            Tree::Bare(_) | Tree::Quoted(_) => None,
        };
        match child {
            Some((child, site)) => self.descend(child, &site),
            None if self.random.random_ratio(1, 25) => *tree = self.monster(tree),
            None => self.edit(tree, site),
        }
    }

    fn edit(&mut self, tree: &mut Tree, site: &Site) {
        match (tree, self.random.random_range(0..10)) {
            (Tree::Map(entries), 0..7) => self.graft(entries, site),
            (Tree::Map(entries), 7) => entries.retain(|_| self.random.random_ratio(4, 5)),
            (Tree::Map(entries), 8) => {
                self.one_of(entries).into_iter().for_each(|(key, _)| *key = self.pick(TEXTS).into())
            }
            (Tree::List(items), 0..5) => items.extend(self.one_of(&mut items.clone()).cloned()),
            (Tree::List(items), 5..8) => items.retain(|_| self.random.random()),
            (Tree::Bare(text) | Tree::Quoted(text), 0..4) if text.contains(|it: char| it.is_ascii_digit()) => {
                self.renumber(text)
            }
            (Tree::Quoted(text), 4..6) => {
                let at = text.floor_char_boundary(self.random.random_range(0..=text.len()));
                text.insert_str(at, self.pick(TEXTS));
            }
            (tree, _) => *tree = self.scalar(),
        }
    }

    fn graft(&mut self, entries: &mut Vec<(String, Tree)>, site: &Site) {
        let known = self.corpus.grafts.get(site).and_then(|known| known.choose(&mut self.random)).cloned();
        let (key, mut value) = known.unwrap_or_else(|| (self.pick(TEXTS).to_owned(), self.scalar()));
        if let Tree::Map(inner) = &mut value {
            // One from the schema has each key in several shapes, and so many mistakes that they hide each other.
            inner.retain(|_| self.random.random_ratio(3, 4));
            inner.dedup_by(|(one, _), (other, _)| one == other);
            inner.truncate(self.random.random_range(1..8));
        }
        if self.random.random() {
            self.descend(&mut value, &below(site, &key));
        }
        entries.retain(|(known, _)| *known != key);
        entries.push((key, value));
    }

    /// Changes one number inside an address, a version or a size, which keeps its form.
    fn renumber(&mut self, text: &mut String) {
        let mut numbers = Vec::from_iter(text.match_indices(|it: char| it.is_ascii_digit()).map(|(at, _)| at));
        let Some(&mut at) = self.one_of(&mut numbers) else { return };
        let start = text[..at].trim_end_matches(|it: char| it.is_ascii_digit()).len();
        let end = text.len() - text[at..].trim_start_matches(|it: char| it.is_ascii_digit()).len();
        text.replace_range(start..end, self.pick(NUMBERS));
    }

    fn scalar(&mut self) -> Tree {
        match self.random.random_range(0..10) {
            0..3 => Tree::Bare(self.pick(NUMBERS).to_owned()),
            3..5 => Tree::Bare(self.pick(WORDS).to_owned()),
            _ => Tree::Quoted(self.pick(TEXTS).to_owned()),
        }
    }

    /// Something deep, wide or long, made of the value.
    fn monster(&mut self, tree: &Tree) -> Tree {
        let size = 1_usize << self.random.random_range(1..=16);
        let copies = |part: &Tree| size.min(MONSTER_BYTES / part.file(Syntax::Json).len());
        let numbered = |key: &str, value: &Tree| {
            Tree::Map((0..copies(value)).map(|number| (format!("{key}{number}"), value.clone())).collect())
        };
        match (tree, self.random.random_range(0..7)) {
            (Tree::Map(entries), 0..3) => {
                entries.last().map_or_else(|| numbered("a", tree), |(key, it)| numbered(key, it))
            }
            (Tree::List(items), 0..3) => {
                let item = items.first().unwrap_or(tree);
                Tree::List(vec![item.clone(); copies(item)])
            }
            (Tree::Bare(text) | Tree::Quoted(text), 0..3) => Tree::Quoted(text.repeat(copies(tree))),
            (_, 0..4) => Tree::Map(vec![("k".repeat(size), tree.clone())]),
            (_, 4) => Tree::Map(vec![("<<".to_owned(), tree.clone())]),
            (_, 5) => Tree::Bare(format!("{}1{}", "[".repeat(size), "]".repeat(size))),
            _ => {
                let levels = (1..size.ilog2() * 2).map(|level| format!(", &a{level} [*a{0}, *a{0}]", level - 1));
                Tree::Bare(format!("[&a0 a{}]", String::from_iter(levels)))
            }
        }
    }

    fn pick(&mut self, words: &[&'static str]) -> &'static str {
        words.choose(&mut self.random).copied().unwrap_or_default()
    }

    fn one_of<'b, T>(&mut self, items: &'b mut [T]) -> Option<&'b mut T> {
        let index = self.random.random_range(0..items.len().max(1));
        items.get_mut(index)
    }
}
