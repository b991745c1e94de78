//! How text is spelt, so that readers of YAML 1.1 and 1.2 alike get it back.

const TYPED_WORDS: [&str; 9] = ["true", "false", "yes", "no", "on", "off", "y", "n", "null"];

/// Text on one line: bare if it is of a form that is known to be safe, and otherwise in double quotes.
pub fn one_line(text: &str, in_brackets: bool) -> String {
    let is_word = text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '/')
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_./=:".contains(letter))
        && !(text.ends_with(':') || in_brackets && text.contains(':'))
        && !TYPED_WORDS.iter().any(|word| text.eq_ignore_ascii_case(word));
    let is_version_or_address = text.starts_with(|first: char| first.is_ascii_digit())
        && text.chars().all(|letter| letter.is_ascii_digit() || "./".contains(letter))
        && text.matches('.').count() > 1;
    match is_word || is_version_or_address {
        true => text.to_owned(),
        false => format!("\"{}\"", printable(&text.replace('\\', "\\\\").replace('"', "\\\""))),
    }
}

/// Whether a literal block holds the text with no indicator of indentation or of kept lines.
pub fn suits_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && text.split('\n').all(|line| !line.ends_with(' ') && line.chars().all(is_printable))
}

/// Escapes whatever would end a line or a comment, or steer a terminal.
pub fn printable(text: &str) -> String {
    let escape = |letter| match letter {
        '\n' => "\\n".to_owned(),
        _ if is_printable(letter) => letter.to_string(),
        _ => format!("\\u{:04X}", u32::from(letter)),
    };
    text.chars().map(escape).collect()
}

fn is_printable(letter: char) -> bool {
    !letter.is_control() && !matches!(letter, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}
