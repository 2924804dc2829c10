//! Text to tokens.
//!
//! Java replaces `\uXXXX` escapes before it looks for tokens, so lexing has two steps: [`Unescaped`]
//! does the replacing, and remembers how to map offsets back to the file.

use std::borrow::Cow;

use logos::{Lexer, Logos};

use super::diagnostic::{Error, Result, bail};
use super::limits;
use super::source::Span;
use super::syntax::BinaryOp;

/// What a token is. The lexer runs over bytes, so that a name in any script is one simple loop.
#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(source = [u8])]
#[logos(skip br"[ \t\n\r\x0c]+")]
#[rustfmt::skip]
pub(super) enum Kind {
    #[regex(br"[a-zA-Z_$\x80-\xff][a-zA-Z0-9_$\x80-\xff]*")] Name,
    #[regex(br"\.?[0-9]", number)] Number,
    #[token(b"\"", |lexer| quoted(lexer, b'"'))] String,
    #[token(b"'", |lexer| quoted(lexer, b'\''))] Character,
    #[token(b"\"\"\"")] TextBlock,
    #[regex(br"//[^\r\n]*")] #[token(b"/*", block_comment)] Comment,

    #[token(b"abstract")] Abstract,
    #[token(b"assert")] Assert,
    #[token(b"boolean")] Boolean,
    #[token(b"break")] Break,
    #[token(b"case")] Case,
    #[token(b"catch")] Catch,
    #[token(b"char")] Char,
    #[token(b"class")] Class,
    #[token(b"continue")] Continue,
    #[token(b"default")] Default,
    #[token(b"do")] Do,
    #[token(b"double")] Double,
    #[token(b"else")] Else,
    #[token(b"enum")] Enum,
    #[token(b"extends")] Extends,
    #[token(b"false")] False,
    #[token(b"final")] Final,
    #[token(b"finally")] Finally,
    #[token(b"for")] For,
    #[token(b"if")] If,
    #[token(b"implements")] Implements,
    #[token(b"import")] Import,
    #[token(b"instanceof")] InstanceOf,
    #[token(b"int")] Int,
    #[token(b"interface")] Interface,
    #[token(b"long")] Long,
    #[token(b"native")] Native,
    #[token(b"new")] New,
    #[token(b"null")] Null,
    #[token(b"package")] Package,
    #[token(b"private")] Private,
    #[token(b"protected")] Protected,
    #[token(b"public")] Public,
    #[token(b"return")] Return,
    #[token(b"static")] Static,
    #[token(b"super")] Super,
    #[token(b"switch")] Switch,
    #[token(b"synchronized")] Synchronized,
    #[token(b"this")] This,
    #[token(b"throw")] Throw,
    #[token(b"throws")] Throws,
    #[token(b"true")] True,
    #[token(b"try")] Try,
    #[token(b"void")] Void,
    #[token(b"volatile")] Volatile,
    #[token(b"while")] While,
    #[token(b"byte")] #[token(b"short")] #[token(b"float")] UnsupportedType,
    #[token(b"strictfp")] #[token(b"transient")] UnsupportedModifier,
    #[token(b"const")] #[token(b"goto")] #[token(b"_", priority = 3)] Reserved,

    #[token(b"(")] OpenParen,
    #[token(b")")] CloseParen,
    #[token(b"{")] OpenBrace,
    #[token(b"}")] CloseBrace,
    #[token(b"[")] OpenBracket,
    #[token(b"]")] CloseBracket,
    #[token(b";")] Semicolon,
    #[token(b",")] Comma,
    #[token(b".")] Dot,
    #[token(b"...")] Ellipsis,
    #[token(b"@")] At,
    #[token(b"::")] DoubleColon,
    #[token(b"->")] Arrow,
    #[token(b"?")] Question,
    #[token(b":")] Colon,
    #[token(b"!")] Bang,
    #[token(b"~")] Tilde,
    #[token(b"++")] Increment,
    #[token(b"--")] Decrement,
    #[token(b"=")] Assign,

    #[token(b"+", |_| BinaryOp::Add)]
    #[token(b"-", |_| BinaryOp::Sub)]
    #[token(b"*", |_| BinaryOp::Mul)]
    #[token(b"/", |_| BinaryOp::Div)]
    #[token(b"%", |_| BinaryOp::Rem)]
    #[token(b"&", |_| BinaryOp::And)]
    #[token(b"|", |_| BinaryOp::Or)]
    #[token(b"^", |_| BinaryOp::Xor)]
    #[token(b"<<", |_| BinaryOp::Shl)]
    #[token(b">>", |_| BinaryOp::Shr)]
    #[token(b">>>", |_| BinaryOp::Ushr)]
    #[token(b"==", |_| BinaryOp::Eq)]
    #[token(b"!=", |_| BinaryOp::Ne)]
    #[token(b"<", |_| BinaryOp::Lt)]
    #[token(b"<=", |_| BinaryOp::Le)]
    #[token(b">", |_| BinaryOp::Gt)]
    #[token(b">=", |_| BinaryOp::Ge)]
    #[token(b"&&", |_| BinaryOp::AndAlso)]
    #[token(b"||", |_| BinaryOp::OrElse)]
    Binary(BinaryOp),

    #[token(b"+=", |_| BinaryOp::Add)]
    #[token(b"-=", |_| BinaryOp::Sub)]
    #[token(b"*=", |_| BinaryOp::Mul)]
    #[token(b"/=", |_| BinaryOp::Div)]
    #[token(b"%=", |_| BinaryOp::Rem)]
    #[token(b"&=", |_| BinaryOp::And)]
    #[token(b"|=", |_| BinaryOp::Or)]
    #[token(b"^=", |_| BinaryOp::Xor)]
    #[token(b"<<=", |_| BinaryOp::Shl)]
    #[token(b">>=", |_| BinaryOp::Shr)]
    #[token(b">>>=", |_| BinaryOp::Ushr)]
    CompoundAssign(BinaryOp),

    /// Stands where the lexer gave up, so that an earlier syntax error is still reported first.
    Invalid,
    End,
}

/// Takes everything that could belong to a number. The parser judges it.
fn number(lexer: &mut Lexer<Kind>) {
    let rest = lexer.remainder();
    let exponent = if matches!(rest.first(), Some(b'x' | b'X')) { b'p' } else { b'e' };
    let mut previous = 0u8;
    let length = rest.iter().take_while(|&&byte| {
        let signs_exponent = matches!(byte, b'+' | b'-') && previous == exponent;
        previous = byte.to_ascii_lowercase();
        signs_exponent || byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.')
    });
    lexer.bump(length.count());
}

fn quoted(lexer: &mut Lexer<Kind>, quote: u8) -> bool {
    let mut escaped = false;
    let line = lexer.remainder().iter().take_while(|byte| !matches!(byte, b'\n' | b'\r'));
    for (at, &byte) in line.enumerate() {
        if byte == quote && !escaped {
            lexer.bump(at + 1);
            return true;
        }
        escaped = byte == b'\\' && !escaped;
    }
    false
}

fn block_comment(lexer: &mut Lexer<Kind>) -> bool {
    let end = lexer.remainder().windows(2).position(|pair| pair == b"*/");
    end.map(|end| lexer.bump(end + 2)).is_some()
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub span: Span,
}

/// A file's text with its Unicode escapes replaced. Half of a surrogate pair is not a `char`, so it
/// stays an escape, which only string and character literals accept.
pub(super) struct Unescaped<'a> {
    file: u32,
    text: Cow<'a, str>,
    /// For the end of each replaced escape, its offset here and its offset in the file.
    shifts: Vec<(usize, usize)>,
}

impl<'a> Unescaped<'a> {
    pub fn new(file: u32, original: &'a str) -> Result<Self> {
        let mut text = String::new();
        let mut shifts = Vec::new();
        let (mut copied, mut at) = (0, 0);
        while let Some(distance) = original[at..].find('\\') {
            let start = at + distance;
            let rest = &original[start..];
            if !rest.starts_with("\\u") {
                at = start + if rest.starts_with("\\\\") { 2 } else { 1 };
                continue;
            }
            let Some((unit, length)) = unicode_escape(rest) else {
                let span = Span { file, start: start as u32, end: start as u32 + 2 };
                bail!(span, "`\\u` must be followed by four hexadecimal digits");
            };
            at = start + length;
            let next = unicode_escape(&original[at..]);
            let units = std::iter::once(unit).chain(next.map(|(unit, _)| unit));
            if let Some(Ok(character)) = char::decode_utf16(units).next() {
                if let (2, Some((_, length))) = (character.len_utf16(), next) {
                    at += length;
                }
                text += &original[copied..start];
                text.push(character);
                copied = at;
                shifts.push((text.len(), at));
            }
        }
        let text = if copied == 0 { original.into() } else { (text + &original[copied..]).into() };
        Ok(Self { file, text, shifts })
    }

    /// The tokens, ending with [`Kind::End`], or with [`Kind::Invalid`] and its reason.
    pub fn tokens(&self) -> (Vec<Token<'_>>, Option<Error>) {
        let mut tokens = Vec::with_capacity(self.text.len() / 6);
        let mut lexer = Kind::lexer(self.text.as_bytes());
        while let Some(kind) = lexer.next() {
            let range = lexer.span();
            let checked = match kind {
                Ok(Kind::Comment) => continue,
                Ok(Kind::Name) => self.check_name(range.start, range.end).map(|()| Kind::Name),
                Ok(kind) => Ok(kind),
                Err(()) => Err(self.unexpected_text(range.start)),
            };
            let span = self.span(range.start, range.end);
            match checked {
                Ok(kind) => tokens.push(Token { kind, text: &self.text[range], span }),
                Err(error) => {
                    tokens.push(Token { kind: Kind::Invalid, text: "", span });
                    return (tokens, Some(error));
                }
            }
        }
        let span = tokens.last().map_or(self.span(0, 0), |last: &Token| last.span);
        tokens.push(Token { kind: Kind::End, text: "", span: Span { start: span.end, ..span } });
        (tokens, None)
    }

    fn check_name(&self, start: usize, end: usize) -> Result<()> {
        let name = &self.text[start..end];
        if !name.is_ascii() {
            let is_currency = |c| matches!(c, '$' | '¢'..='¥' | '\u{20a0}'..='\u{20cf}');
            for (at, c) in name.char_indices() {
                let is_letter = c == '_' || is_currency(c) || unicode_ident::is_xid_start(c);
                if !(is_letter || at > 0 && unicode_ident::is_xid_continue(c)) {
                    return Err(self.unexpected_text(start + at));
                }
            }
        }
        if name.len() > limits::NAME_LENGTH && name.chars().count() > limits::NAME_LENGTH {
            let limit = limits::NAME_LENGTH;
            bail!(self.span(start, end), "this name is too long: the limit is {limit} characters");
        }
        Ok(())
    }

    fn unexpected_text(&self, start: usize) -> Error {
        let first = self.text[start..].chars().next().unwrap_or_default();
        let message = match first {
            '"' => "this string is not closed on its line".to_owned(),
            '\'' => "this character literal is not closed".to_owned(),
            '/' => "this comment is not closed".to_owned(),
            other if other.is_ascii_graphic() => format!("unexpected character `{other}`"),
            other => format!("unexpected character U+{:04X}", u32::from(other)),
        };
        Error::new(self.span(start, start + first.len_utf8()), message)
    }

    fn span(&self, start: usize, end: usize) -> Span {
        let original = |offset: usize| {
            let earlier = &self.shifts[..self.shifts.partition_point(|&(here, _)| here <= offset)];
            earlier.last().map_or(offset, |&(here, there)| there + (offset - here)) as u32
        };
        Span { file: self.file, start: original(start), end: original(end) }
    }
}

/// The value and the length of the `\uXXXX` at the start of `text`. The `u` may be repeated.
pub(super) fn unicode_escape(text: &str) -> Option<(u16, usize)> {
    let rest = text.strip_prefix("\\u")?.trim_start_matches('u');
    let digits = rest.get(..4).filter(|digits| !digits.starts_with('+'))?;
    Some((u16::from_str_radix(digits, 16).ok()?, text.len() - rest.len() + 4))
}
