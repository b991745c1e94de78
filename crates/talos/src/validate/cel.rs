//! Checks the CEL expressions that select disks and links: their syntax, their names, and the types of simple operations.
//! It evaluates nothing, and lets pass whatever it cannot give a type.

use super::Field;

/// The names that an expression may use, and the type that it must have.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    variable: fn(&str) -> Option<Ty>,
    result: Ty,
}

pub(super) const DISK: Scope = selector(|name| find(name, &[(Ty::Disk, "disk"), (Ty::Bool, "system_disk")]));
pub(super) const VOLUME: Scope = selector(|name| find(name, &[(Ty::Disk, "disk"), (Ty::Volume, "volume")]));
pub(super) const LINK: Scope = selector(|name| find(name, &[(Ty::Link, "link")]));
pub(super) const OOM_TRIGGER: Scope = selector(|name| {
    let is_metric = name.trim_start_matches("d_").trim_start_matches("qos_").starts_with("memory_");
    (is_metric || name == "time_since_trigger").then_some(Ty::Any).or_else(|| find(name, &[(Ty::Int, CLASSES)]))
});
pub(super) const OOM_RANKING: Scope = Scope {
    variable: |name| find(name, &[(Ty::Any, "memory_max memory_current memory_peak path class"), (Ty::Int, CLASSES)]),
    result: Ty::Double,
};

const CLASSES: &str = "Besteffort Burstable Guaranteed Podruntime System";
const CONSTANTS: &[(Ty, &str)] = &[
    (Ty::Uint, "KiB MiB GiB TiB PiB EiB kB MB GB TB PB EB"),
    (Ty::Bool, "true false"),
    (Ty::Any, "null optional int uint double bool string bytes list map type"),
];
const FUNCTIONS: &[(Ty, &str)] = &[
    (Ty::Bool, "glob has matches bool startsWith endsWith contains exists exists_one all"),
    (Ty::Text, "mac string"),
    (Ty::Int, "size int"),
    (Ty::Uint, "uint"),
    (Ty::Double, "double"),
    (Ty::Any, "bytes dyn type duration timestamp multiply_qos_vectors"),
];
/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 5] =
    [&["||"], &["&&"], &["==", "!=", "<=", ">=", "<", ">", "in"], &["+", "-"], &["*", "/", "%"]];
const MAX_DEPTH: usize = 32;

const fn selector(variable: fn(&str) -> Option<Ty>) -> Scope {
    Scope { variable, result: Ty::Bool }
}

fn find(name: &str, table: &[(Ty, &str)]) -> Option<Ty> {
    table.iter().find(|(_, names)| names.split(' ').any(|known| known == name)).map(|(ty, _)| *ty)
}

pub(super) fn check(field: &Field, scope: Scope) {
    let mut parser = Parser { rest: field.text(), scope, bound: Vec::new(), depth: 0 };
    let fault = match parser.expression() {
        _ if !field.is_set() => return,
        Ok(_) if !parser.skip_space().is_empty() => SYNTAX,
        Ok(ty) if ty.fits(scope.result) => return,
        Ok(_) => "its result is of the wrong type",
        Err(fault) => fault,
    };
    let position = field.text().len() - parser.rest.len();
    field.refuse(&format!("is not a CEL expression that Talos takes: {fault} (near character {position})"));
}

#[derive(Clone, Copy, PartialEq)]
enum Ty {
    Any,
    Bool,
    Int,
    Uint,
    Double,
    Text,
    List,
    Disk,
    Volume,
    Link,
}

impl Ty {
    fn fits(self, other: Self) -> bool {
        self == other || self == Self::Any || other == Self::Any
    }

    fn member(self, name: &str) -> Option<Self> {
        let members: &[_] = match self {
            Self::Any => return Some(Self::Any),
            Self::Disk => &[
                (Self::Uint, "size io_size sector_size"),
                (Self::Bool, "readonly rotational cdrom"),
                (Self::List, "secondary_disks symlinks"),
                (Self::Text, "model serial modalias wwid bus_path sub_system transport dev_path pretty_size uuid"),
                (Self::Text, "firmware_version"),
            ],
            Self::Volume => &[
                (Self::Uint, "size sector_size io_size block_size filesystem_block_size probed_size offset"),
                (Self::Uint, "partition_index"),
                (Self::Text, "name uuid label partition_uuid partition_type partition_label type device_path parent"),
                (Self::Text, "dev_path parent_dev_path pretty_size"),
            ],
            Self::Link => &[
                (Self::Uint, "index link_index flags mtu master_index"),
                (Self::Int, "type operational_state speed_megabits port duplex"),
                (Self::Bool, "link_state"),
                (Self::List, "alt_names"),
                (Self::Text, "queue_disc kind slave_kind bus_path pciid driver driver_version firmware_version"),
                (Self::Text, "product_id vendor_id product vendor alias"),
                (Self::Any, "hardware_addr broadcast_addr permanent_addr vlan bridge_master bond_master wireguard"),
                (Self::Any, "vrf_master veth"),
            ],
            _ => &[],
        };
        find(name, members)
    }
}

type Checked<T = Ty> = Result<T, &'static str>;
const SYNTAX: &str = "the syntax is wrong";
const MISMATCH: &str = "an operand is of the wrong type; sizes are unsigned, as in `100u * GB`";

struct Parser<'a> {
    rest: &'a str,
    scope: Scope,
    /// The variables of macros such as `exists`.
    bound: Vec<&'a str>,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn expression(&mut self) -> Checked {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err("it is nested too deeply");
        }
        let mut ty = self.binary(0)?;
        if self.eat("?") {
            ty = self.expression()?;
            self.expect(":")?;
            self.expression()?;
        }
        self.depth -= 1;
        Ok(ty)
    }

    fn binary(&mut self, level: usize) -> Checked {
        let Some(operators) = OPERATORS.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.eat(operator)) {
            let right = self.binary(level + 1)?;
            left = match *operator {
                "||" | "&&" if left.fits(Ty::Bool) && right.fits(Ty::Bool) => Ty::Bool,
                "in" if right.fits(Ty::List) => Ty::Bool,
                "==" | "!=" | "<=" | ">=" | "<" | ">" if left.fits(right) => Ty::Bool,
                "+" | "-" | "*" | "/" | "%" if left.fits(right) => left,
                _ => return Err(MISMATCH),
            };
        }
        Ok(left)
    }

    fn unary(&mut self) -> Checked {
        let mut is_negated = false;
        while self.eat("!") {
            is_negated = true;
        }
        while self.eat("-") {}
        let mut ty = self.primary()?;
        loop {
            if self.eat("[") {
                self.eat("?");
                ty = self.list("]").map(|()| Ty::Any)?;
            } else if self.eat(".") {
                let is_optional = self.eat("?");
                ty = self.member(ty).map(|ty| if is_optional { Ty::Any } else { ty })?;
            } else {
                return if is_negated && !ty.fits(Ty::Bool) { Err(MISMATCH) } else { Ok(ty) };
            }
        }
    }

    fn member(&mut self, owner: Ty) -> Checked {
        let name = self.word()?;
        if !self.eat("(") {
            return owner.member(name).ok_or("there is no such field");
        }
        if matches!(name, "exists" | "exists_one" | "all" | "filter" | "map" | "optMap" | "optFlatMap") {
            let variable = self.word()?;
            self.bound.push(variable);
            self.expect(",")?;
        }
        self.list(")")?;
        Ok(find(name, FUNCTIONS).unwrap_or(Ty::Any))
    }

    fn primary(&mut self) -> Checked {
        if self.eat("(") {
            return self.expression().and_then(|ty| self.expect(")").map(|()| ty));
        }
        if let Some((_, close, ty)) =
            [("[", "]", Ty::List), ("{", "}", Ty::Any)].into_iter().find(|row| self.eat(row.0))
        {
            return self.list(close).map(|()| ty);
        }
        if self.rest.trim_start_matches(['r', 'R', 'b', 'B']).starts_with(['"', '\'']) {
            return self.quoted();
        }
        if self.rest.trim_start_matches('.').starts_with(|first: char| first.is_ascii_digit()) {
            return self.number();
        }
        let name = self.word()?;
        if self.eat("(") {
            let result = find(name, FUNCTIONS).ok_or("there is no such function")?;
            return self.list(")").map(|()| result);
        }
        let bound = self.bound.contains(&name).then_some(Ty::Any);
        bound
            .or_else(|| (self.scope.variable)(name))
            .or_else(|| find(name, CONSTANTS))
            .ok_or("there is no such variable")
    }

    /// Arguments, items or entries, up to the closing bracket.
    fn list(&mut self, close: &str) -> Checked<()> {
        while !self.eat(close) {
            self.expression()?;
            if !(self.eat(",") || (close == "}" && self.eat(":"))) {
                return self.expect(close);
            }
        }
        Ok(())
    }

    fn quoted(&mut self) -> Checked {
        let prefix = self.take(|letter| letter.is_ascii_alphabetic()).to_ascii_lowercase();
        let quote =
            ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| self.rest.starts_with(quote)).ok_or(SYNTAX)?;
        let mut letters = self.rest[quote.len()..].chars();
        while !letters.as_str().starts_with(quote) {
            if letters.next().ok_or("a string does not end")? == '\\' && !prefix.contains('r') {
                letters.next();
            }
        }
        self.rest = &letters.as_str()[quote.len()..];
        Ok(if prefix.contains('b') { Ty::Any } else { Ty::Text })
    }

    fn number(&mut self) -> Checked {
        let number = self.take(|letter| letter.is_ascii_alphanumeric() || letter == '.');
        let digits = number.trim_end_matches(['u', 'U']);
        let whole = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
        match whole {
            Ok(_) => Ok(if digits == number { Ty::Int } else { Ty::Uint }),
            // The signed exponent of `1e-3`.
            _ if number.ends_with(['e', 'E']) && (self.eat("-") || self.eat("+")) => {
                self.take(|letter| letter.is_ascii_digit());
                Ok(Ty::Double)
            }
            _ => number.parse::<f64>().map(|_| Ty::Double).map_err(|_| "a unit needs `*`, as in `100u * GB`"),
        }
    }

    fn word(&mut self) -> Checked<&'a str> {
        self.skip_space();
        Some(self.take(|letter| letter.is_ascii_alphanumeric() || letter == '_'))
            .filter(|word| !word.is_empty())
            .ok_or(SYNTAX)
    }

    fn take(&mut self, wanted: fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|letter| !wanted(letter)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn eat(&mut self, token: &str) -> bool {
        self.skip_space().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Checked<()> {
        self.eat(token).then_some(()).ok_or(SYNTAX)
    }

    fn skip_space(&mut self) -> &'a str {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with("//") {
            self.take(|letter| letter != '\n');
            self.rest = self.rest.trim_start();
        }
        self.rest
    }
}
