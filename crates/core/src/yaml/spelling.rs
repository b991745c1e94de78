//! Hints for a word that is none of the known ones.

const LONGEST_WORD: usize = 100;

/// The known word that a misspelt one is nearest to, if any is near.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Comparing takes the product of two lengths.
    let word = word[..word.floor_char_boundary(LONGEST_WORD)].to_lowercase();
    let scored = known.into_iter().map(|candidate| (strsim::jaro_winkler(&word, &candidate.to_lowercase()), candidate));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// Names the nearest word, or else lists them all after `lead`.
pub fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>, lead: &str) -> String {
    let known = Vec::from_iter(known);
    match nearest(word, known.iter().copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("{lead}: {}", known.join(", ")),
    }
}
