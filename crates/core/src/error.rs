use std::fmt;
use std::sync::Arc;

use serde::Serialize;

/// A result that fails with an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with what a caller needs to react to it and what a person needs to mend it.
///
/// It prints each problem with its place and its hint, also through `?` in `main`. `{:#?}` shows its fields.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, Serialize)]
struct Details {
    class: ErrorClass,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    place: Option<Place>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    others: Vec<Error>,
}

/// What kind of failure an [`Error`] is, which decides whether and how to try again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum ErrorClass {
    /// A mistake in a file, an argument or the credentials.
    Input,
    /// The request is understood, but carrying it out would be unsafe or is not supported.
    Refused,
    /// The request had no effect and may succeed later.
    Transient,
    /// The service asks us to slow down.
    Throttled,
    /// Something else is using the resource, or has made it already.
    Conflict,
    /// The request may have taken effect: look before sending it again.
    Ambiguous,
    /// The cloud has no such machine to sell at present.
    OutOfCapacity,
    /// Trying again will not help.
    Permanent,
    /// A wait reached its deadline.
    TimedOut,
    /// The caller stopped the run.
    Cancelled,
}

impl ErrorClass {
    /// Whether looking again, and then trying again, may succeed.
    pub fn may_pass(self) -> bool {
        matches!(self, Self::Transient | Self::Throttled | Self::Conflict | Self::Ambiguous)
    }
}

/// A position in a file. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Place {
    /// The file's path. For a definition that was built in code, it is the key's path.
    pub file: Arc<str>,
    /// It is 0 for a definition that was built in code.
    pub line: usize,
    /// It is 0 where the line is.
    pub column: usize,
}

impl Place {
    /// A position in a file of any kind.
    pub fn new(file: impl Into<Arc<str>>, line: usize, column: usize) -> Self {
        Self { file: file.into(), line, column }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.file),
            line => write!(f, "{}:{line}:{}", self.file, self.column),
        }
    }
}

impl Error {
    /// The message starts in lower case, has no full stop, and holds no secret.
    pub fn new(class: ErrorClass, message: impl Into<String>) -> Self {
        Self(Box::new(Details { class, message: message.into(), place: None, hint: None, others: Vec::new() }))
    }

    /// An error of the class [`ErrorClass::Input`].
    pub fn input(message: impl Into<String>) -> Self {
        Self::new(ErrorClass::Input, message)
    }

    /// An error of the class [`ErrorClass::Refused`].
    pub fn refused(message: impl Into<String>) -> Self {
        Self::new(ErrorClass::Refused, message)
    }

    /// An error of the class [`ErrorClass::Transient`].
    pub fn transient(message: impl Into<String>) -> Self {
        Self::new(ErrorClass::Transient, message)
    }

    /// An error of the class [`ErrorClass::Permanent`].
    pub fn permanent(message: impl Into<String>) -> Self {
        Self::new(ErrorClass::Permanent, message)
    }

    /// Describes another library's error with its chain of causes.
    pub fn from_cause(class: ErrorClass, cause: &(dyn std::error::Error + 'static)) -> Self {
        let mut message = cause.to_string();
        for source in std::iter::successors(cause.source(), |cause| cause.source()) {
            let text = source.to_string();
            // Many errors repeat their source in their own text.
            if !message.contains(&text) {
                message = format!("{message}: {text}");
            }
        }
        Self::new(class, message)
    }

    /// Says where the mistake is, and each that was found with it, unless a nearer place is already known.
    #[must_use]
    pub fn at(mut self, place: &Place) -> Self {
        self.0.place.get_or_insert_with(|| place.clone());
        self.0.others = std::mem::take(&mut self.0.others).into_iter().map(|other| other.at(place)).collect();
        self
    }

    /// Says what to do about it.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Replaces its class.
    #[must_use]
    pub fn with_class(mut self, class: ErrorClass) -> Self {
        self.0.class = class;
        self
    }

    /// Puts what was being done in front of the message.
    #[must_use]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// Adds lines of evidence after the message.
    #[must_use]
    pub fn followed_by(mut self, lines: impl fmt::Display) -> Self {
        self.0.message = format!("{}\n{lines}", self.0.message);
        self
    }

    /// What kind of failure it is. Programs go by this, since messages may be reworded.
    pub fn class(&self) -> ErrorClass {
        self.0.class
    }

    /// What went wrong, without place, hint or further problems.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Where the mistake is, if it is in a file.
    pub fn place(&self) -> Option<&Place> {
        self.0.place.as_ref()
    }

    /// What a person can do about it.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// This problem, then any others that were found with it.
    pub fn problems(&self) -> impl Iterator<Item = &Error> {
        std::iter::once(self).chain(&self.0.others)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = self.place() {
            write!(f, "{place}: ")?;
        }
        f.write_str(self.message())?;
        if let Some(hint) = self.hint() {
            write!(f, " (hint: {hint})")?;
        }
        self.0.others.iter().try_for_each(|other| write!(f, "\n{other}"))
    }
}

/// It is what a `main` that fails prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() { fmt::Debug::fmt(&self.0, f) } else { fmt::Display::fmt(self, f) }
    }
}

impl std::error::Error for Error {}

/// Collects errors so that all of them can be reported at once.
#[derive(Debug, Default)]
pub struct Problems(Vec<Error>);

impl Problems {
    /// Nobody reads more, and a generated file can have a mistake on each of 100,000 lines.
    #[doc(hidden)]
    pub const MOST: usize = 200;

    /// Adds an error and those found with it, less any that were added before. The first 200 are kept.
    pub fn add(&mut self, mut error: Error) {
        let others = std::mem::take(&mut error.0.others);
        let is_same = |known: &Error| known.place() == error.place() && known.message() == error.message();
        if self.0.len() < Self::MOST && !self.0.iter().any(is_same) {
            self.0.push(error);
        }
        others.into_iter().for_each(|other| self.add(other));
    }

    /// Returns the value, or keeps the error.
    pub fn check<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.add(error)).ok()
    }

    /// Whether nothing was wrong so far.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One error that holds every problem, in the order of their places.
    pub fn finish(mut self) -> Result<()> {
        self.0.sort_by(|a, b| a.place().cmp(&b.place()));
        let mut problems = self.0.into_iter();
        let Some(mut first) = problems.next() else { return Ok(()) };
        first.0.others = problems.collect();
        Err(first)
    }

    /// The value, if there is one and nothing was wrong.
    pub fn finish_with<T>(self, value: Option<T>) -> Result<T> {
        self.finish()?;
        value.ok_or_else(|| Error::input("the input could not be read"))
    }
}
