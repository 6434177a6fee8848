//! The KQL tokenizer.

use std::collections::VecDeque;

/// The error is a message in Kusto's format.
pub type ParseResult<T> = Result<T, String>;

const SYMBOLS: [&str; 16] =
    ["==", "!=", "=~", "!~", "<=", ">=", "..", "<", ">", "=", "(", ")", "|", ",", ";", ":"];

#[derive(Debug, PartialEq)]
pub enum Token<'a> {
    /// A name, a keyword, a number or a symbol.
    Bare(&'a str),
    Quoted(&'a str),
    /// The argument of `datetime(...)`.
    Datetime(&'a str),
}

pub struct TokenStream<'a>(VecDeque<Token<'a>>);

impl<'a> TokenStream<'a> {
    pub fn new(text: &'a str) -> ParseResult<Self> {
        let (mut tokens, mut rest) = (VecDeque::new(), text.trim_start());
        while !rest.is_empty() {
            let (token, remainder) =
                split_first_token(rest).ok_or_else(|| format_syntax_error(&rest))?;
            tokens.push_back(token);
            rest = remainder.trim_start();
        }
        Ok(Self(tokens))
    }

    pub fn pop_token(&mut self) -> ParseResult<Token<'a>> {
        self.0.pop_front().ok_or_else(|| format_syntax_error(&"the end"))
    }

    pub fn pop_bare_token(&mut self) -> ParseResult<&'a str> {
        match self.pop_token()? {
            Token::Bare(word) => Ok(word),
            token => Err(format_syntax_error(&token)),
        }
    }

    /// Consumes the next token if it equals `expected`, and returns whether it did.
    pub fn consume_if_equal(&mut self, expected: &str) -> bool {
        self.0.pop_front_if(|token| *token == Token::Bare(expected)).is_some()
    }

    pub fn expect_token(&mut self, expected: &str) -> ParseResult<()> {
        if self.consume_if_equal(expected) {
            Ok(())
        } else {
            Err(format_syntax_error(&self.0.front()))
        }
    }

    pub fn expect_end(self) -> ParseResult<()> {
        self.0.front().map_or(Ok(()), |token| Err(format_syntax_error(token)))
    }
}

pub fn format_syntax_error(location: &dyn std::fmt::Debug) -> String {
    format!("Syntax error: SYN0002: A recognition error occurred at {location:?}")
}

fn split_first_token(text: &str) -> Option<(Token<'_>, &str)> {
    if let Some(content) = text.strip_prefix("datetime(") {
        return content.split_once(')').map(|(time, rest)| (Token::Datetime(time), rest));
    }
    if let Some(quote) =
        text.chars().next().filter(|&character| character == '"' || character == '\'')
    {
        return text[1..].split_once(quote).map(|(content, rest)| (Token::Quoted(content), rest));
    }
    let is_word_character = |character: char| character.is_ascii_alphanumeric() || character == '_';
    let length = match SYMBOLS.iter().chain(&["in~"]).find(|&symbol| text.starts_with(symbol)) {
        Some(symbol) => symbol.len(),
        None => text.find(|character| !is_word_character(character)).unwrap_or(text.len()),
    };
    (length > 0).then(|| (Token::Bare(&text[..length]), &text[length..]))
}
