//! Tokens to a syntax tree, by recursive descent.
//!
//! The parser knows enough of the Java outside the subset to name it. It never backtracks, and no
//! look-ahead passes an opening parenthesis or the end of a statement, so it takes linear time.

mod declarations;
mod expressions;
mod literals;
mod statements;
mod types;

use super::diagnostic::{Error, Result, bail};
use super::lexer::{Kind, Token, Unescaped};
use super::limits;
use super::source::Span;
use super::syntax::{Expr, Ident, Unit};

/// Parses a file. Only the class library may declare `native` methods.
pub(super) fn parse_unit(file: u32, text: &str, is_library: bool) -> Result<Unit> {
    let text = Unescaped::new(file, text)?;
    Parser::new(&text, is_library).unit()
}

/// Parses text that is one expression and nothing else.
pub(super) fn parse_expression(file: u32, text: &str) -> Result<Box<Expr>> {
    let text = Unescaped::new(file, text)?;
    let mut parser = Parser::new(&text, false);
    let expression = parser.expression()?;
    parser.expect(Kind::End, "the end of the expression")?;
    Ok(expression)
}

struct Parser<'a> {
    /// Never empty. The last token is never consumed.
    tokens: Vec<Token<'a>>,
    position: usize,
    /// Why the last token is [`Kind::Invalid`], if it is.
    lexer_error: Option<Error>,
    is_library: bool,
    depth: u32,
    /// In a `case` label, `x ->` starts an arrow case and not a lambda.
    in_case_label: bool,
}

impl<'a> Parser<'a> {
    fn new(text: &'a Unescaped<'_>, is_library: bool) -> Self {
        let (tokens, lexer_error) = text.tokens();
        Self { tokens, position: 0, lexer_error, is_library, depth: 0, in_case_label: false }
    }

    fn token_at(&self, ahead: usize) -> Token<'a> {
        self.tokens[(self.position + ahead).min(self.tokens.len() - 1)]
    }

    fn kind_at(&self, ahead: usize) -> Kind {
        self.token_at(ahead).kind
    }

    fn kind(&self) -> Kind {
        self.tokens[self.position].kind
    }

    fn span(&self) -> Span {
        self.tokens[self.position].span
    }

    fn previous_span(&self) -> Span {
        self.tokens[self.position.saturating_sub(1)].span
    }

    fn at(&self, kind: Kind) -> bool {
        self.kind() == kind
    }

    /// Whether the next token is a word that is a keyword only in some places, such as `record`.
    fn at_word(&self, word: &str) -> bool {
        self.at(Kind::Name) && self.token_at(0).text == word
    }

    fn advance(&mut self) -> Token<'a> {
        let token = self.tokens[self.position];
        self.position = (self.position + 1).min(self.tokens.len() - 1);
        token
    }

    fn eat(&mut self, kind: Kind) -> bool {
        let found = self.at(kind);
        if found {
            self.advance();
        }
        found
    }

    fn expect(&mut self, kind: Kind, expected: &str) -> Result<Span> {
        if self.at(kind) { Ok(self.advance().span) } else { Err(self.unexpected(expected)) }
    }

    /// A missing `;` is reported where it belongs, which may be lines before the next token.
    fn semicolon(&mut self) -> Result<()> {
        if self.eat(Kind::Semicolon) {
            return Ok(());
        }
        let last = self.previous_span();
        Err(self.unexpected_at(Span { start: last.end, ..last }, "`;`"))
    }

    fn ident(&mut self) -> Result<Ident> {
        let name = self.token_at(0).text;
        let span = self.expect(Kind::Name, "a name")?;
        Ok(Ident { name: name.into(), span })
    }

    /// One or more items with commas between them.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(Kind::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of items with commas between them, in parentheses.
    fn parenthesized_list<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect(Kind::OpenParen, "`(`")?;
        let items = if self.at(Kind::CloseParen) { Vec::new() } else { self.list(item)? };
        self.expect(Kind::CloseParen, "`,` or `)`")?;
        Ok(items)
    }

    /// Parses something one level deeper. Every cycle of calls in the parser passes through here.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.check_depth(1, self.span())?;
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn check_depth(&self, height: u32, span: Span) -> Result<()> {
        if self.depth + height > limits::NESTING {
            let limit = limits::NESTING;
            bail!(span, "this code is nested or chained too deeply: the limit is {limit} levels");
        }
        Ok(())
    }

    /// Refuses `constructs` if the next token is of this kind.
    fn refuse(&self, kind: Kind, constructs: &str) -> Result<()> {
        if self.at(kind) { Err(self.unsupported(constructs)) } else { Ok(()) }
    }

    fn unsupported(&self, constructs: &str) -> Error {
        Error::unsupported(self.span(), constructs)
    }

    fn unexpected(&self, expected: &str) -> Error {
        self.unexpected_at(self.span(), expected)
    }

    /// Explains the next token, which does not fit. Some tokens say more than what was expected.
    fn unexpected_at(&self, span: Span, expected: &str) -> Error {
        let token = self.token_at(0);
        let found = match (token.kind, &self.lexer_error) {
            (Kind::Invalid, Some(error)) => return error.clone(),
            (Kind::TextBlock, _) => return self.unsupported("text blocks"),
            (Kind::DoubleColon, _) => return self.unsupported("method references"),
            (Kind::Ellipsis, _) => return self.unsupported("varargs"),
            (Kind::End, _) => "the end of the input".to_owned(),
            (Kind::String, _) => "a string".to_owned(),
            (Kind::Character, _) => "a character".to_owned(),
            (Kind::Number, _) => "a number".to_owned(),
            _ => format!("`{}`", token.text),
        };
        Error::new(span, format!("expected {expected}, found {found}"))
    }
}
