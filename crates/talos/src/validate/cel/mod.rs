//! Checks the CEL expressions that select disks and links: their syntax, their names, and the types of simple operations.
//! It evaluates nothing, and lets pass whatever it cannot give a type.

mod names;

use self::names::{CONSTANTS, FUNCTIONS, Scope, Ty, find};
pub(super) use self::names::{DISK, LINK, OOM_RANKING, OOM_TRIGGER, VOLUME};
use super::Field;

/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 5] =
    [&["||"], &["&&"], &["==", "!=", "<=", ">=", "<", ">", "in"], &["+", "-"], &["*", "/", "%"]];
const MAX_DEPTH: usize = 250;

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

type Checked<T = Ty> = Result<T, &'static str>;
const SYNTAX: &str = "the syntax is wrong";
const NO_FUNCTION: &str = "there is no such function";
const MISMATCH: &str =
    "an operand is of the wrong type; write sizes as `100u * GB`, pressures as `12.0` and addresses inside `mac()`";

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
        find(name, FUNCTIONS).or((owner != Ty::Text).then_some(Ty::Any)).ok_or(NO_FUNCTION)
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
        self.eat(".");
        let name = self.word()?;
        if self.eat("(") {
            let result = find(name, FUNCTIONS).or_else(|| find(name, self.scope.functions)).ok_or(NO_FUNCTION)?;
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
        Ok(if prefix.contains('b') { Ty::Bytes } else { Ty::Text })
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
