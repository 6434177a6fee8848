//! A parser for the KQL subset that filters and projects one table. Other syntax is an error.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use serde_json::Map;

use super::expression::Expression;
use super::tables::Table;
use super::tokens::{ParseResult, Token, TokenStream, format_syntax_error};
use super::value::Value;

/// A named expression and its Kusto type.
#[derive(Clone)]
pub struct Binding {
    pub name: String,
    pub kind: &'static str,
    pub expression: Expression,
}

pub struct Query {
    pub table: Table,
    pub filter: Expression,
    pub columns: Vec<Binding>,
    pub row_limit: usize,
    /// The datetime key of a final `top 1 by ... desc`.
    pub top_by: Option<Expression>,
}

type TypedExpression = (Expression, &'static str);

struct Parser<'a> {
    tokens: TokenStream<'a>,
    parameters: Vec<Binding>,
    columns: Vec<Binding>,
}

/// Parses a query over one of `tables`. `parameter_values` is the request's `Parameters`.
pub fn parse_query(
    text: &str,
    parameter_values: &Map<String, serde_json::Value>,
    tables: &[Table],
) -> ParseResult<Query> {
    let mut parser =
        Parser { tokens: TokenStream::new(text)?, parameters: Vec::new(), columns: Vec::new() };
    if parser.tokens.consume_if_equal("declare") {
        parser.tokens.expect_token("query_parameters")?;
        parser.parameters =
            parser.parse_parenthesized(|parser| parser.parse_parameter(parameter_values))?;
        parser.tokens.expect_token(";")?;
    }
    let table = parser.parse_table(tables)?;
    let (mut filters, mut row_limit, mut top_by) = (Vec::new(), None, None);
    while row_limit.is_none() && parser.tokens.consume_if_equal("|") {
        match parser.tokens.pop_bare_token()? {
            "where" => filters.push(parser.parse_disjunction().and_then(require_boolean)?),
            "project" => parser.columns = parser.parse_separated(",", Parser::parse_binding)?,
            "extend" => {
                let added_columns = parser.parse_separated(",", Parser::parse_binding)?;
                parser.columns.retain(|column| {
                    added_columns.iter().all(|added_column| added_column.name != column.name)
                });
                parser.columns.extend(added_columns);
            }
            "top" => {
                parser.tokens.expect_token("1")?;
                parser.tokens.expect_token("by")?;
                match parser.parse_term()? {
                    (key, "datetime") => (row_limit, top_by) = (Some(1), Some(key)),
                    term => return Err(format_syntax_error(&term)),
                }
                parser.tokens.expect_token("desc")?;
            }
            "take" | "limit" => match parser.parse_term()? {
                (Expression::Constant(Value::Long(row_count)), _) => {
                    row_limit = Some(row_count.max(0) as usize)
                }
                term => return Err(format_syntax_error(&term)),
            },
            operator => return Err(format_syntax_error(&operator)),
        }
    }
    parser.tokens.expect_end()?;
    let (filter, row_limit) = (Expression::All(filters), row_limit.unwrap_or(usize::MAX));
    Ok(Query { table, filter, columns: parser.columns, row_limit, top_by })
}

impl Parser<'_> {
    fn parse_parameter(
        &mut self,
        parameter_values: &Map<String, serde_json::Value>,
    ) -> ParseResult<Binding> {
        let name = self.tokens.pop_bare_token()?;
        self.tokens.expect_token(":")?;
        let build_missing_error =
            || format!("Semantic error: query parameter '{name}' has no valid value");
        let value = parameter_values.get(name).ok_or_else(build_missing_error)?;
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let (expression, kind) = match self.tokens.pop_bare_token()? {
            "string" => (Expression::Constant(Value::Text(text.into())), "string"),
            "long" => (
                Expression::Constant(Value::Long(text.parse().map_err(|_| build_missing_error())?)),
                "long",
            ),
            "datetime" => match TokenStream::new(&text)?.pop_token()? {
                Token::Datetime(time) => parse_datetime(time)?,
                _ => return Err(build_missing_error()),
            },
            type_name => return Err(format_syntax_error(&type_name)),
        };
        Ok(Binding { name: name.to_owned(), kind, expression })
    }

    fn parse_table(&mut self, tables: &[Table]) -> ParseResult<Table> {
        let name = match self.tokens.pop_bare_token()? {
            "table" => match &self.parse_parenthesized(Self::parse_term)?[..] {
                [(Expression::Constant(Value::Text(name)), _)] => name.to_string(),
                arguments => return Err(format_syntax_error(&arguments)),
            },
            name => name.to_owned(),
        };
        let table = *tables.iter().find(|table| table.name() == name).ok_or_else(|| {
            format!("Semantic error: SEM0100: Failed to resolve table or column expression named '{name}'")
        })?;
        let bind_column = |(name, kind): (&'static str, _)| Binding {
            name: name.to_owned(),
            kind,
            expression: Expression::Column(name),
        };
        self.columns = table.list_columns().map(bind_column).collect();
        Ok(table)
    }

    fn parse_binding(&mut self) -> ParseResult<Binding> {
        let name = self.tokens.pop_bare_token()?;
        let (expression, kind) = if self.tokens.consume_if_equal("=") {
            self.parse_disjunction()?
        } else {
            self.resolve_name(name)?
        };
        Ok(Binding { name: name.to_owned(), kind, expression })
    }

    fn parse_disjunction(&mut self) -> ParseResult<TypedExpression> {
        combine_operands(self.parse_separated("or", Self::parse_conjunction)?, Expression::Any)
    }

    fn parse_conjunction(&mut self) -> ParseResult<TypedExpression> {
        combine_operands(self.parse_separated("and", Self::parse_comparison)?, Expression::All)
    }

    fn parse_comparison(&mut self) -> ParseResult<TypedExpression> {
        let left = self.parse_term()?;
        let operators = ["==", "!=", "<", "<=", ">", ">=", "=~", "in", "in~", "between"];
        let Some(operator) =
            operators.into_iter().find(|operator| self.tokens.consume_if_equal(operator))
        else {
            return Ok(left);
        };
        let predicate = match operator {
            "in" | "in~" => {
                let equality_operator = if operator == "in" { "==" } else { "=~" };
                let alternatives = self.parse_parenthesized(|parser| {
                    build_comparison(&left, equality_operator, parser.parse_term()?)
                })?;
                Expression::Any(alternatives)
            }
            "between" => {
                self.tokens.expect_token("(")?;
                let lower_bound = build_comparison(&left, ">=", self.parse_term()?)?;
                self.tokens.expect_token("..")?;
                let upper_bound = build_comparison(&left, "<=", self.parse_term()?)?;
                self.tokens.expect_token(")")?;
                Expression::All(vec![lower_bound, upper_bound])
            }
            _ => build_comparison(&left, operator, self.parse_term()?)?,
        };
        Ok((predicate, "bool"))
    }

    fn parse_term(&mut self) -> ParseResult<TypedExpression> {
        let word = match self.tokens.pop_token()? {
            Token::Quoted(text) => {
                return Ok((Expression::Constant(Value::Text(text.to_owned().into())), "string"));
            }
            Token::Datetime(time) => return parse_datetime(time),
            Token::Bare(word) => word,
        };
        if let Ok(number) = word.parse() {
            return Ok((Expression::Constant(Value::Long(number)), "long"));
        }
        if word != "(" && !self.tokens.consume_if_equal("(") {
            return self.resolve_name(word);
        }
        let build_is_null = |(operand, _): TypedExpression| Expression::IsNull(Box::new(operand));
        let term = match word {
            "(" => self.parse_disjunction()?,
            "ingestion_time" => (Expression::IngestionTime, "datetime"),
            "isnull" => (build_is_null(self.parse_disjunction()?), "bool"),
            "isnotnull" => {
                (Expression::Not(Box::new(build_is_null(self.parse_disjunction()?))), "bool")
            }
            "not" => (
                Expression::Not(Box::new(self.parse_disjunction().and_then(require_boolean)?)),
                "bool",
            ),
            _ => return Err(format!("Semantic error: SEM0260: Unknown function: '{word}'")),
        };
        self.tokens.expect_token(")")?;
        Ok(term)
    }

    /// As in Kusto, a column shadows a parameter of the same name.
    fn resolve_name(&self, name: &str) -> ParseResult<TypedExpression> {
        let binding =
            self.columns.iter().chain(&self.parameters).find(|binding| binding.name == name);
        binding.map(|binding| (binding.expression.clone(), binding.kind)).ok_or_else(|| {
            format!("Semantic error: SEM0100: Failed to resolve scalar expression named '{name}'")
        })
    }

    fn parse_separated<T>(
        &mut self,
        separator: &str,
        mut parse_element: impl FnMut(&mut Self) -> ParseResult<T>,
    ) -> ParseResult<Vec<T>> {
        let mut elements = vec![parse_element(self)?];
        while self.tokens.consume_if_equal(separator) {
            elements.push(parse_element(self)?);
        }
        Ok(elements)
    }

    fn parse_parenthesized<T>(
        &mut self,
        parse_element: impl FnMut(&mut Self) -> ParseResult<T>,
    ) -> ParseResult<Vec<T>> {
        self.tokens.expect_token("(")?;
        let elements = self.parse_separated(",", parse_element)?;
        self.tokens.expect_token(")")?;
        Ok(elements)
    }
}

fn parse_datetime(text: &str) -> ParseResult<TypedExpression> {
    let time = text.trim().parse().map_err(|_| format_syntax_error(&text))?;
    Ok((Expression::Constant(Value::Time(time)), "datetime"))
}

fn require_boolean((expression, kind): TypedExpression) -> ParseResult<Expression> {
    let build_mismatch_error =
        || format!("Semantic error: SEM0002: A bool was expected, not a {kind}");
    (kind == "bool").then_some(expression).ok_or_else(build_mismatch_error)
}

fn combine_operands(
    mut operands: Vec<TypedExpression>,
    combine: fn(Vec<Expression>) -> Expression,
) -> ParseResult<TypedExpression> {
    if operands.len() == 1 {
        return Ok(operands.remove(0));
    }
    Ok((combine(operands.into_iter().map(require_boolean).collect::<ParseResult<_>>()?), "bool"))
}

fn build_comparison(
    (left, left_kind): &TypedExpression,
    operator: &str,
    (right, right_kind): TypedExpression,
) -> ParseResult<Expression> {
    let normalize_type = |kind| match kind {
        "int" | "long" => "real",
        "guid" => "string",
        type_name => type_name,
    };
    if normalize_type(left_kind) != normalize_type(right_kind) {
        return Err(format!(
            "Semantic error: SEM0064: Cannot compare values of types {left_kind} and {right_kind}"
        ));
    }
    let operands = Box::new([left.clone(), right]);
    let orderings: &[Ordering] = match operator {
        "=~" => return Ok(Expression::EqualIgnoreCase(operands)),
        "==" => &[Equal],
        "!=" => &[Less, Greater],
        "<" => &[Less],
        "<=" => &[Less, Equal],
        ">" => &[Greater],
        _ => &[Greater, Equal],
    };
    Ok(Expression::Compare(operands, orderings))
}
