const SECOND: u64 = 1_000_000_000;
const DURATION_UNITS: [(&str, u64); 8] = [
    ("h", 3600 * SECOND),
    ("m", 60 * SECOND),
    ("s", SECOND),
    ("ms", 1_000_000),
    ("\u{b5}s", 1000),
    ("\u{3bc}s", 1000),
    ("us", 1000),
    ("ns", 1),
];

/// Reads text such as `1h30m` as nanoseconds.
pub(crate) fn parse_duration(text: &str) -> Option<i64> {
    let is_numeric = |letter: char| letter.is_ascii_digit() || letter == '.';
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let mut total: i64 = 0;
    loop {
        let (number, after) = rest.split_at(rest.find(|letter| !is_numeric(letter))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let (_, scale) = DURATION_UNITS.into_iter().find(|(name, _)| *name == unit)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        number.parse::<f64>().ok()?;
        let whole = format!("0{whole}").parse::<i64>().ok()?.checked_mul(scale as i64)?;
        let fraction = &fraction[..fraction.len().min(18)];
        let part = format!("0{fraction}").parse::<f64>().ok()? * (scale as f64 / 10f64.powi(fraction.len() as i32));
        total = total.checked_add(whole)?.checked_add(part as i64)?;
        rest = after;
        if rest.is_empty() {
            return Some(if text.starts_with('-') { -total } else { total });
        }
    }
}

pub(crate) fn format_duration(nanoseconds: i64) -> String {
    let sign = if nanoseconds < 0 { "-" } else { "" };
    let length = nanoseconds.unsigned_abs();
    let decimal = |amount: u64, unit: u64| {
        let fraction = format!(".{:0width$}", amount % unit, width = unit.ilog10() as usize);
        format!("{}{}", amount / unit, fraction.trim_end_matches('0').trim_end_matches('.'))
    };
    let (minutes, seconds) = (length / (60 * SECOND), decimal(length % (60 * SECOND), SECOND));
    match (length, minutes) {
        (1..1000, _) => format!("{sign}{length}ns"),
        (1000..1_000_000, _) => format!("{sign}{}\u{b5}s", decimal(length, 1000)),
        (1_000_000..SECOND, _) => format!("{sign}{}ms", decimal(length, 1_000_000)),
        (_, 0) => format!("{sign}{seconds}s"),
        (_, 1..60) => format!("{sign}{minutes}m{seconds}s"),
        _ => format!("{sign}{}h{}m{seconds}s", minutes / 60, minutes % 60),
    }
}

const BYTE_PREFIXES: [&str; 7] = ["", "k", "M", "G", "T", "P", "E"];

/// Reads text such as `1,000 MB` or `2.5GiB`.
pub(crate) fn parse_bytes(text: &str) -> Option<u64> {
    let end = text.find(|letter: char| !letter.is_ascii_digit() && !".,".contains(letter)).unwrap_or(text.len());
    let number: f64 = text[..end].replace(',', "").parse().ok()?;
    let unit = text[end..].trim().to_ascii_lowercase();
    let unit = unit.strip_suffix('b').unwrap_or(&unit);
    let binary = unit.strip_suffix('i').filter(|prefix| !prefix.is_empty());
    let power = BYTE_PREFIXES.iter().position(|prefix| prefix.eq_ignore_ascii_case(binary.unwrap_or(unit)))?;
    let bytes = number * if binary.is_some() { 1024f64 } else { 1000f64 }.powi(power as i32);
    (bytes < u64::MAX as f64).then_some(bytes as u64)
}

/// A round number of bytes as text such as `1.5 GB`, if that loses nothing.
pub(crate) fn format_bytes(bytes: u64) -> Option<String> {
    let power = bytes.checked_ilog(1000).filter(|_| bytes.is_multiple_of(1000))?;
    let amount = (bytes as f64 / 1000f64.powi(power as i32) * 10.0).round() / 10.0;
    let decimals = usize::from(amount < 10.0);
    let text = format!("{amount:.decimals$} {}B", BYTE_PREFIXES.get(power as usize)?);
    (parse_bytes(&text) == Some(bytes)).then_some(text)
}
