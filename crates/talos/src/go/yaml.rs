use talos_cloud_core::yaml::Scalar;

use super::{is_digits, parse_digits};

/// What Go's YAML reader takes a scalar for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Resolved {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Timestamp,
    Text,
}

impl Resolved {
    pub fn of_scalar(scalar: &Scalar) -> Self {
        if scalar.plain { Self::of(&scalar.text) } else { Self::Text }
    }

    /// For text written without quotes.
    pub fn of(text: &str) -> Self {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "true" | "True" | "TRUE" => Self::Bool(true),
            "false" | "False" | "FALSE" => Self::Bool(false),
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Self::Float(f64::INFINITY),
            "-.inf" | "-.Inf" | "-.INF" => Self::Float(f64::NEG_INFINITY),
            "-0" => Self::Float(-0.0),
            _ if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) => Self::Text,
            _ if is_timestamp(text) => Self::Timestamp,
            _ if text.starts_with('.') && !text.split('_').all(|part| is_digit_bound(text, part)) => Self::Text,
            _ => {
                let number = text.replace('_', "");
                parse_int(&number)
                    .map(Self::Int)
                    .or_else(|| parse_float(&number).map(Self::Float))
                    .unwrap_or(Self::Text)
            }
        }
    }
}

/// In a number that starts with a point, `_` may only stand between digits.
fn is_digit_bound(number: &str, part: &str) -> bool {
    let is_digit = |letter: char| letter.is_ascii_digit();
    part.ends_with(is_digit) && (part.starts_with(is_digit) || number.starts_with(part))
}

fn parse_int(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.get(..2) {
        Some("0x" | "0X") => (16, &unsigned[2..]),
        Some("0o" | "0O") => (8, &unsigned[2..]),
        Some("0b" | "0B") => (2, &unsigned[2..]),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    let number = if text.starts_with('-') { -magnitude } else { magnitude };
    (unsigned == text || i64::try_from(number).is_ok()).then_some(number)
}

fn parse_float(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

pub(crate) fn format_float(number: f64) -> String {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((_, -4..6)) => number.to_string(),
        Some((digits, power)) => format!("{digits}e{power:+03}"),
        None if number.is_nan() => ".nan".to_owned(),
        None => if number < 0.0 { "-.inf" } else { ".inf" }.to_owned(),
    }
}

fn is_timestamp(text: &str) -> bool {
    let (date, clock) = text.split_at(text.find(['T', 't', ' ']).unwrap_or(text.len()));
    let is_clock = match clock.strip_prefix(['T', 't']) {
        Some(zoned) => without_zone(zoned).is_some_and(is_time_of_day),
        None => clock.is_empty() || is_time_of_day(clock.trim_start_matches(' ')),
    };
    is_clock && parse_date(date).is_some()
}

fn parse_date(text: &str) -> Option<time::Date> {
    let (year, rest) = text.split_once('-').filter(|(year, _)| year.len() == 4)?;
    let (month, day) = rest.split_once('-')?;
    time::Date::from_calendar_date(parse_digits(year)?, two_digits(month)?.try_into().ok()?, two_digits(day)?).ok()
}

fn without_zone(text: &str) -> Option<&str> {
    text.strip_suffix('Z').or_else(|| {
        let (clock, zone) = text.rsplit_once(['+', '-']).filter(|(_, zone)| zone.len() == 5)?;
        let (hours, minutes) = zone.split_once(':')?;
        (two_digits(hours)? <= 24 && two_digits(minutes)? <= 60).then_some(clock)
    })
}

fn is_time_of_day(text: &str) -> bool {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, "0"));
    let parts: Vec<_> = whole.split(':').map(two_digits).collect();
    is_digits(fraction) && matches!(parts[..], [Some(..24), Some(..60), Some(..60)])
}

fn two_digits(text: &str) -> Option<u8> {
    parse_digits(text).filter(|_| text.len() <= 2)
}

/// The booleans of YAML 1.1. Only a boolean field takes them, and it does so even in quotes.
pub(crate) fn old_bool(text: &str) -> Option<bool> {
    match text {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(false),
        _ => None,
    }
}

/// A base 60 number of YAML 1.1, such as `12:30`. Go reads it as text but writes it in quotes.
pub(crate) fn is_sexagesimal(text: &str) -> bool {
    let is_grouped = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_');
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    whole.split_once(':').is_some_and(|(first, rest)| {
        first.starts_with(|letter: char| letter.is_ascii_digit())
            && is_grouped(first)
            && is_grouped(fraction)
            && rest.split(':').all(|part| matches!(two_digits(part), Some(..60)))
    })
}
