//! `.tfvars` and `.tf` files. The parser limits their nesting, and so the recursion here.

use hcl_edit::Span;
use hcl_edit::expr::{Expression, FuncCall, Object, ObjectKey, UnaryOperator};
use hcl_edit::structure::Body;
use hcl_edit::template::Template;
use indexmap::IndexMap;
use talos_cloud_core::{Error, Place, Result};

use super::{Inputs, Value};
use crate::import::secrets::quoted;

/// Each encoding inside another doubles the backslashes, so a few lines could otherwise fill the memory.
const MAX_GROWTH: usize = 8;

pub fn parse(file: &str, text: &str) -> Result<Vec<Inputs>> {
    let text = &without_blanks_after_heredoc_starts(text);
    let source = Source { file, text };
    // The error's own `Display` quotes the line, which may hold a secret.
    let body = hcl_edit::parser::parse_body(text).map_err(|error| {
        let place = Place::new(file, error.location().line(), error.location().column());
        let letter = error.line().chars().nth(place.column.saturating_sub(1));
        let error = Error::input(format!("not valid HCL: {}", error.message())).at(&place);
        match letter.filter(|letter| !letter.is_ascii_graphic() && !letter.is_ascii_whitespace()) {
            Some(odd) => {
                error.with_hint(format!("U+{:04X} stands there, as in pasted text: retype it", u32::from(odd)))
            }
            None => error,
        }
    })?;
    let Some(first) = body.blocks().next() else {
        return Ok(vec![Inputs { module: None, variables: source.arguments(&body)? }]);
    };
    if body.attributes().next().is_some() {
        let error = Error::input("a file has variables or blocks, not both").at(&source.place(first));
        return Err(error.with_hint("an object needs `=` before its brace"));
    }
    let modules = body.blocks().filter(|block| block.has_ident("module")).map(|block| {
        let name = block.labels.first().map_or("", |label| label.as_str());
        Ok(Inputs { module: Some(name.to_owned()), variables: source.arguments(&block.body)? })
    });
    modules.collect()
}

/// Nobody can see them, and the parser takes them for a mistake.
fn without_blanks_after_heredoc_starts(text: &str) -> String {
    let is_marker = |(_, name): (_, &str)| name.chars().all(|letter| letter.is_alphanumeric() || "-_".contains(letter));
    let lines = text.split('\n').map(|line| match line.trim_end() {
        bare if bare.rsplit_once("<<").is_some_and(is_marker) => bare,
        _ => line,
    });
    Vec::from_iter(lines).join("\n")
}

struct Source<'a> {
    file: &'a str,
    text: &'a str,
}

impl Source<'_> {
    fn arguments(&self, body: &Body) -> Result<Value> {
        let blocks = body.blocks().map(|block| Ok((block.ident.to_string(), Value::Expression("a block".into()))));
        let attributes = body.attributes().map(|it| Ok((it.key.as_str().to_owned(), self.value(&it.value)?)));
        blocks.chain(attributes).collect::<Result<_>>().map(Value::Object)
    }

    fn value(&self, expression: &Expression) -> Result<Value> {
        let unknown = |sort: &str| Value::Expression(sort.to_owned());
        let number = |spelling: String| spelling.parse().map_or_else(|_| unknown("a calculation"), Value::Number);
        Ok(match expression {
            Expression::Null(_) => Value::Null,
            Expression::Bool(flag) => Value::Bool(*flag.value()),
            Expression::Number(written) => number(written.value().to_string()),
            Expression::UnaryOp(operation) => match (operation.operator.value(), &operation.expr) {
                (UnaryOperator::Neg, Expression::Number(written)) => number(format!("-{}", written.value())),
                _ => unknown("a calculation"),
            },
            Expression::String(text) => Value::Text(text.value().clone()),
            Expression::StringTemplate(template) => {
                literal(template).map_or_else(|| unknown("a template"), Value::Text)
            }
            Expression::HeredocTemplate(heredoc) => match literal(&heredoc.template) {
                // The parser lets a line of blanks limit what `<<-` strips, and Terraform does not.
                Some(text) if heredoc.indent().is_some() && text.starts_with([' ', '\t', '\n']) => {
                    Value::Text(textwrap::dedent(&text))
                }
                Some(text) => Value::Text(text),
                None => unknown("a template"),
            },
            Expression::Array(items) => Value::List(items.iter().map(|item| self.value(item)).collect::<Result<_>>()?),
            Expression::Object(object) => self.object(object)?,
            Expression::Parenthesis(inner) => self.value(inner.inner())?,
            Expression::FuncCall(call) => self.call(call, expression.span().unwrap_or_default().len())?,
            Expression::Variable(_) | Expression::Traversal(_) => unknown("a reference"),
            Expression::Conditional(_) => unknown("a condition"),
            Expression::BinaryOp(_) => unknown("a calculation"),
            Expression::ForExpr(_) => unknown("a `for`"),
        })
    }

    fn object(&self, object: &Object) -> Result<Value> {
        let mut entries = IndexMap::new();
        for (key, value) in object {
            let name = match key {
                ObjectKey::Ident(name) => Some(name.as_str().to_owned()),
                ObjectKey::Expression(expression) => self.value(expression)?.spelling(),
            };
            let (name, value) = match name {
                Some(name) => (name, self.value(value.expr())?),
                None => (format!("entry {}", entries.len() + 1), Value::Expression("a computed key".into())),
            };
            if entries.contains_key(&name) {
                return Err(Error::input(format!("the key {} is given twice", quoted(&name))).at(&self.place(key)));
            }
            entries.insert(name, value);
        }
        Ok(Value::Object(entries))
    }

    fn call(&self, call: &FuncCall, length: usize) -> Result<Value> {
        let name = call.name.name.as_str();
        let is_plain = call.args.len() == 1 && !call.args.expand_final() && !call.name.is_namespaced();
        Ok(match (name, call.args.get(0)) {
            // JSON is YAML too.
            ("yamlencode" | "jsonencode", Some(argument)) if is_plain => {
                match self.value(argument)?.to_json().map(|json| json.to_string()) {
                    Ok(text) if text.len() <= length * MAX_GROWTH => Value::Text(text),
                    Ok(_) => Value::Expression(format!("calls of {name}() nested too deeply")),
                    Err(sort) => Value::Expression(format!("{sort} inside {name}()")),
                }
            }
            _ => Value::Expression(format!("a call of {name}()")),
        })
    }

    fn place(&self, part: &impl Span) -> Place {
        let before = part.span().and_then(|span| self.text.get(..span.start)).unwrap_or_default();
        let column = before.chars().rev().take_while(|letter| *letter != '\n').count() + 1;
        Place::new(self.file, before.matches('\n').count() + 1, column)
    }
}

/// A string of a `.tf.json` file, which is a template.
pub fn template(text: String) -> Value {
    if !text.contains("${") && !text.contains("%{") {
        return Value::Text(text);
    }
    let literal = hcl_edit::parser::parse_template(&text).ok().as_ref().and_then(literal);
    literal.map_or_else(|| Value::Expression("a template".to_owned()), Value::Text)
}

fn literal(template: &Template) -> Option<String> {
    template.iter().map(|element| element.as_literal().map(|text| text.as_str())).collect()
}
