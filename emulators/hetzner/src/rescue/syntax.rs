//! Enough of the shell's grammar to split a command line into pipelines.

/// When a pipeline runs, given the status of the one before it.
#[derive(Clone, Copy, PartialEq)]
pub enum When {
    Always,
    AfterSuccess,
    AfterFailure,
}

pub struct Pipeline {
    pub when: When,
    /// The words of each command.
    pub commands: Vec<Vec<String>>,
}

/// `None` is a syntax error.
pub fn parse(script: &str) -> Option<Vec<Pipeline>> {
    let mut pipelines = Vec::new();
    let (mut when, mut commands) = (When::Always, Vec::new());
    let mut rest = script;
    loop {
        let (command, operator, tail) = split_at_operator(rest)?;
        let words = shlex::split(command)?;
        let blank = words.is_empty();
        if !blank {
            commands.push(words);
        }
        rest = tail;
        match operator {
            "\n" if blank => continue,
            "" if blank => return (when == When::Always && commands.is_empty()).then_some(pipelines),
            _ if blank => return None,
            "|" => continue,
            _ => pipelines.push(Pipeline { when, commands: std::mem::take(&mut commands) }),
        }
        when = match operator {
            "&&" => When::AfterSuccess,
            "||" => When::AfterFailure,
            _ => When::Always,
        };
    }
}

/// The text before the first unquoted operator, that operator (empty at the end), and the text after it.
fn split_at_operator(text: &str) -> Option<(&str, &'static str, &str)> {
    let mut quote = None;
    let mut characters = text.char_indices();
    while let Some((index, character)) = characters.next() {
        match (quote, character) {
            (None | Some('"'), '\\') => drop(characters.next()),
            (None, '\'' | '"') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (Some(_), _) => {}
            (None, _) => {
                let (before, after) = text.split_at(index);
                if let Some(operator) = ["&&", "||", "|", ";", "\n"].into_iter().find(|it| after.starts_with(it)) {
                    return Some((before, operator, &after[operator.len()..]));
                }
            }
        }
    }
    quote.is_none().then_some((text, "", ""))
}
